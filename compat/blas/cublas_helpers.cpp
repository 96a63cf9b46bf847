// The handles, streams, copies and statuses of <einsmith/blas.h>.

#include <einsmith/queue.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "cublas_status.h"

namespace einsmith::blas {
namespace {

// Not a string, so that running out of memory can be reported.
constinit thread_local std::array<char, 256> last_error = {};

esblasStatus_t failed(esblasStatus_t status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

esblasStatus_t status_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::out_of_memory:
      return ESBLAS_STATUS_ALLOC_FAILED;
    case ErrorCode::unsupported:
      return ESBLAS_STATUS_NOT_SUPPORTED;
    case ErrorCode::interrupted:
    case ErrorCode::device:
      return ESBLAS_STATUS_EXECUTION_FAILED;
    case ErrorCode::internal:
      return ESBLAS_STATUS_INTERNAL_ERROR;
    default:
      return ESBLAS_STATUS_INVALID_VALUE;
  }
}

Device present_device(const char* name) {
  if (name == nullptr) refuse_value("the device's name is a null pointer");
  return create(device_named(name)).device;
}

/// The streams that were created here and are not yet destroyed.
class Streams {
 public:
  esblasStream_t add(const QueueOptions& options) {
    const auto stream = std::make_shared<Queue>(options);
    const std::lock_guard lock(mutex_);
    live_.emplace(stream.get(), stream);
    return stream.get();
  }

  /// Null for any other.
  std::shared_ptr<Queue> find(esblasStream_t stream) {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(stream);
    return found == live_.end() ? nullptr : found->second;
  }

  std::shared_ptr<Queue> take(esblasStream_t stream) {
    const std::lock_guard lock(mutex_);
    const auto taken = live_.extract(stream);
    if (taken.empty()) refuse_value("the stream is not from esblasStreamCreate, or is destroyed");
    return taken.mapped();
  }

 private:
  std::mutex mutex_;
  std::map<esblasStream_t, std::shared_ptr<Queue>> live_;
};

Streams& streams() {
  static auto& kept = *new Streams;  // never destroyed, since streams may still be busy at exit
  return kept;
}

}  // namespace

void refuse_value(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

esblasStatus_t status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return failed(status_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return failed(ESBLAS_STATUS_ALLOC_FAILED, "out of memory");
  } catch (const std::exception& error) {
    return failed(ESBLAS_STATUS_INTERNAL_ERROR, error.what());
  }
}

esblasStatus_t status_of_null_handle() noexcept {
  return failed(ESBLAS_STATUS_NOT_INITIALIZED, "the handle is a null pointer");
}

extern "C" {

const char* esblasGetLastError() { return last_error.data(); }

void esblasXerbla(const char* routine, int position) {
  xerbla(routine != nullptr ? routine : "a routine", position);
}

esblasStatus_t esblasCreate(esblasHandle_t* handle) {
  return status_of([&] {
    esblasHandle_t& result = not_null(handle);
    result = new esblasContext;
  });
}

esblasStatus_t esblasCreateOnDevice(esblasHandle_t* handle, const char* device) {
  return status_of([&] {
    esblasHandle_t& result = not_null(handle);
    result = new esblasContext{{.device = present_device(device)}};
  });
}

esblasStatus_t esblasMalloc(esblasHandle_t handle, void** memory, size_t bytes) {
  return with_handle(handle, [&](const Handle& own) {
    void*& result = not_null(memory);
    const auto size = static_cast<std::int64_t>(std::min<size_t>(bytes, INT64_MAX));
    const Tensor block = Tensor::empty({size}, DType::u8, own.device);
    const std::lock_guard lock(handle->mutex);
    handle->blocks[block.data()] = block.owner();
    result = block.data();
  });
}

esblasStatus_t esblasFree(esblasHandle_t handle, void* memory) {
  return with_handle(handle, [&](const Handle& own) {
    if (memory == nullptr) return;
    if (own.stream != nullptr) own.stream->synchronize();
    const std::lock_guard lock(handle->mutex);
    if (handle->blocks.erase(memory) == 0) refuse_value("the memory is not from this handle");
  });
}

esblasStatus_t esblasDestroy(esblasHandle_t handle) {
  const std::unique_ptr<esblasContext> owner(handle);
  return with_handle(handle, [&](const Handle& /*own*/) {
    // Calls that wait in the stream may use the memory that goes with the handle.
    if (handle->kept_stream && !handle->blocks.empty()) handle->kept_stream->synchronize();
  });
}

esblasStatus_t esblasGetVersion(esblasHandle_t /*handle*/, int* version) {
  return status_of([&] { not_null(version) = get_version(); });
}

esblasStatus_t esblasSetStream(esblasHandle_t handle, esblasStream_t stream) {
  return with_handle(handle, [&](Handle& own) {
    set_stream(own, stream);
    // A destroyed stream that `esblasGetStream` gave back has no other owner.
    if (stream != handle->kept_stream.get()) handle->kept_stream = streams().find(stream);
  });
}

esblasStatus_t esblasGetStream(esblasHandle_t handle, esblasStream_t* stream) {
  return with_handle(handle, [&](Handle& own) { not_null(stream) = get_stream(own); });
}

esblasStatus_t esblasSetPointerMode(esblasHandle_t handle, esblasPointerMode_t mode) {
  return with_handle(handle, [&](Handle& own) { set_pointer_mode(own, PointerMode{mode}); });
}

esblasStatus_t esblasGetPointerMode(esblasHandle_t handle, esblasPointerMode_t* mode) {
  return with_handle(handle, [&](Handle& own) {
    not_null(mode) = static_cast<esblasPointerMode_t>(get_pointer_mode(own));
  });
}

esblasStatus_t esblasSetAtomicsMode(esblasHandle_t handle, esblasAtomicsMode_t mode) {
  return with_handle(handle, [&](Handle& own) { set_atomics_mode(own, AtomicsMode{mode}); });
}

esblasStatus_t esblasGetAtomicsMode(esblasHandle_t handle, esblasAtomicsMode_t* mode) {
  return with_handle(handle, [&](Handle& own) {
    not_null(mode) = static_cast<esblasAtomicsMode_t>(get_atomics_mode(own));
  });
}

esblasStatus_t esblasCreate_v2(esblasHandle_t* handle) { return esblasCreate(handle); }
esblasStatus_t esblasDestroy_v2(esblasHandle_t handle) { return esblasDestroy(handle); }

#define ESBLAS_V2(name, Type, argument)                                    \
  esblasStatus_t esblas##name##_v2(esblasHandle_t handle, Type argument) { \
    return esblas##name(handle, argument);                                 \
  }
ESBLAS_V2(GetVersion, int*, version)
ESBLAS_V2(SetStream, esblasStream_t, stream)
ESBLAS_V2(GetStream, esblasStream_t*, stream)
ESBLAS_V2(SetPointerMode, esblasPointerMode_t, mode)
ESBLAS_V2(GetPointerMode, esblasPointerMode_t*, mode)

esblasStatus_t esblasStreamCreate(esblasStream_t* stream) {
  return status_of([&] {
    esblasStream_t& result = not_null(stream);
    result = streams().add({});
  });
}

esblasStatus_t esblasStreamCreateOnDevice(esblasStream_t* stream, const char* device) {
  return status_of([&] {
    esblasStream_t& result = not_null(stream);
    result = streams().add({.device = present_device(device)});
  });
}

esblasStatus_t esblasStreamSynchronize(esblasStream_t stream) {
  return status_of([&] {
    if (stream != nullptr) stream->synchronize();
  });
}

esblasStatus_t esblasStreamDestroy(esblasStream_t stream) {
  return status_of([&] {
    if (stream != nullptr) streams().take(stream)->synchronize();
  });
}

#define ESBLAS_COPIES(way)                                                                     \
  esblasStatus_t esblas##way##VectorAsync(int n, int bytes, const void* x, int incx, void* y,  \
                                          int incy, esblasStream_t stream) {                   \
    return status_of([&] { set_vector_async(n, bytes, x, incx, y, incy, stream); });           \
  }                                                                                            \
  esblasStatus_t esblas##way##MatrixAsync(int rows, int columns, int bytes, const void* a,     \
                                          int lda, void* b, int ldb, esblasStream_t stream) {  \
    return status_of([&] { set_matrix_async(rows, columns, bytes, a, lda, b, ldb, stream); }); \
  }                                                                                            \
  esblasStatus_t esblas##way##Vector(int n, int bytes, const void* x, int incx, void* y,       \
                                     int incy) {                                               \
    return esblas##way##VectorAsync(n, bytes, x, incx, y, incy, nullptr);                      \
  }                                                                                            \
  esblasStatus_t esblas##way##Matrix(int rows, int columns, int bytes, const void* a, int lda, \
                                     void* b, int ldb) {                                       \
    return esblas##way##MatrixAsync(rows, columns, bytes, a, lda, b, ldb, nullptr);            \
  }
ESBLAS_COPIES(Set)
ESBLAS_COPIES(Get)

}  // extern "C"
}  // namespace einsmith::blas
