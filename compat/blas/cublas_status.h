#pragma once

#include <einsmith/blas.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>

struct esblasContext {
  einsmith::blas::Handle handle;
  /// The handle's stream, if `esblasStreamCreate` made it. The caller may destroy that first.
  std::shared_ptr<einsmith::Queue> kept_stream;
  std::mutex mutex;
  std::map<void*, std::shared_ptr<void>> blocks;  // from `esblasMalloc`
};

namespace einsmith::blas {

[[noreturn]] void refuse_value(const std::string& message);

template <class T>
T& not_null(T* result) {
  if (result == nullptr) refuse_value("the place for the result is a null pointer");
  return *result;
}

/// Each keeps the message for `esblasGetLastError`.
esblasStatus_t status_of_current_exception() noexcept;
esblasStatus_t status_of_null_handle() noexcept;

template <class Work>
esblasStatus_t status_of(const Work& work) {
  try {
    work();
    return ESBLAS_STATUS_SUCCESS;
  } catch (const std::exception&) {
    return status_of_current_exception();
  }
}

template <class Work>
esblasStatus_t with_handle(esblasHandle_t context, const Work& work) {
  if (context == nullptr) return status_of_null_handle();
  return status_of([&] { work(context->handle); });
}

}  // namespace einsmith::blas
