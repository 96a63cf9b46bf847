// The members of Tensor that need the allocator, which core may not use.

#include <einsmith/tensor.h>

#include <cstring>

#include "runtime/memory.h"

namespace einsmith {

Tensor Tensor::empty(const Dims& shape, DType dtype) {
  Tensor tensor = placeholder(shape, dtype);
  tensor.owner_ = runtime::allocate(tensor.size() * size_of(dtype));
  tensor.data_ = tensor.owner_.get();
  return tensor;
}

Tensor Tensor::zeros(const Dims& shape, DType dtype) {
  Tensor tensor = empty(shape, dtype);
  std::memset(tensor.data(), 0, tensor.size() * size_of(dtype));
  return tensor;
}

}  // namespace einsmith
