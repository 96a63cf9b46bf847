#pragma once

#include <einsmith/error.h>
#include <einsmith/options.h>
#include <einsmith/tensor.h>

#include <new>
#include <span>
#include <string_view>

#include "core/message.h"

namespace einsmith::api {

inline bool lacks_memory(const Tensor& tensor) {
  return tensor.data() == nullptr && tensor.size() > 0;
}

template <class... Name>
void check_device(const Tensor& tensor, const Name&... name) {
  if (tensor.device().kind == Device::Kind::cpu) return;
  core::fail(ErrorCode::unsupported, name..., " is not on the CPU, and there is no other back end");
}

/// The tensors of one einsum.
struct Call {
  Call(std::span<const Tensor> inputs, const Tensor* destination);
  Call(std::span<const Tensor> inputs, const Options& options)
      : Call(inputs, options.out ? &*options.out : nullptr) {}

  /// Throws unless all of them can be read or written now; planning needs less.
  void check_memory() const;

  std::span<const Tensor> operands;
  const Tensor* out;  // may be null
  bool out_overlaps = false;
};

/// Runs an entry point's body, and puts its name before any error's message.
template <class Body>
auto named(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    core::fail(error.code(), name, ": ", error.what());
  } catch (const std::bad_alloc&) {
    core::fail(ErrorCode::out_of_memory, name, ": out of memory");
  }
}

}  // namespace einsmith::api
