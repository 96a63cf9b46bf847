#pragma once

#include <einsmith/tensor.h>

#include <cstddef>

#include "blas/device/on_device.h"

namespace einsmith::blas {

/// Reads a call's arguments in their order, as the tensors that programs take.
class Operands {
 public:
  /// `member` picks a matrix from each list.
  Operands(const DeviceCall& call, std::size_t member) : call_(call), member_(member) {}

  [[nodiscard]] std::string_view routine() const { return call_.routine; }
  [[nodiscard]] DType dtype() const { return call_.dtype; }

  Index size() { return next().number; }
  template <class Option>
  Option option() {
    return static_cast<Option>(next().number);
  }
  /// On the host, and of the call's type even if it is given as a real number.
  Tensor scalar();
  /// From a pointer and an increment.
  Tensor vector(Index length);
  /// op(A) with these rows and columns, from a pointer or a list, and a leading dimension.
  Tensor matrix(Index rows, Index columns, Op op = Op::none);

 private:
  const Given& next() { return call_.arguments.at(next_++); }

  const DeviceCall& call_;
  std::size_t member_;
  std::size_t next_ = 0;
};

bool equals(const Tensor& scalar, float value);

/// A matrix, transposed or adjoint.
Tensor with(Op op, const Tensor& matrix);

}  // namespace einsmith::blas
