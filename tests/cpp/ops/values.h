#pragma once

#include <einsmith/einsum.h>
#include <einsmith/tensor.h>

#include <algorithm>
#include <vector>

namespace einsmith::testing {

/// Row-major, and by default a vector.
template <class T>
Tensor tensor_of(const std::vector<T>& values, const Dims& shape = {}) {
  Tensor tensor = Tensor::empty(shape.empty() ? Dims{std::ssize(values)} : shape, dtype_of<T>());
  std::ranges::copy(values, static_cast<T*>(tensor.data()));
  return tensor;
}

/// In row-major order.
template <class T>
std::vector<T> values_of(const Tensor& tensor) {
  const Tensor copy = einsum("...->...", {tensor},
                             {.dtype = dtype_of<T>(), .order = Order::C, .casting = Casting::no});
  return {static_cast<T*>(copy.data()), static_cast<T*>(copy.data()) + copy.size()};
}

}  // namespace einsmith::testing
