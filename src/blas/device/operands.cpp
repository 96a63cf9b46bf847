#include "blas/device/operands.h"

#include <cstring>

#include "blas/interface/call.h"
#include "core/dtype_traits.h"

namespace einsmith::blas {

Tensor Operands::scalar() {
  Tensor value = Tensor::empty({}, dtype());
  std::memcpy(value.data(), next().scalar.data(), size_of(dtype()));  // zeros follow a real part
  return value;
}

Tensor Operands::vector(Index length) {
  auto* const given = static_cast<std::byte*>(next().pointer);
  const Index inc = size();
  const VectorView<std::byte> bytes = vector_at(given, length, inc * size_of(dtype()));
  return Tensor::borrow(bytes.data, dtype(), {bytes.size}, {inc}, nullptr, call_.handle.device);
}

Tensor Operands::matrix(Index rows, Index columns, Op op) {
  const Given& given = next();
  void* const data =
      given.kind == Given::Kind::list ? const_cast<void*>(given.list[member_]) : given.pointer;
  const Index ld = size();
  return with(
      op, Tensor::borrow(data, dtype(), op == Op::none ? Dims{rows, columns} : Dims{columns, rows},
                         call_.handle.layout == Layout::row_major ? Dims{ld, 1} : Dims{1, ld},
                         nullptr, call_.handle.device));
}

bool equals(const Tensor& scalar, float value) {
  const auto matches = [&]<class T>(const T* parts) {
    return parts[0] == value && (!core::is_complex(scalar.dtype()) || parts[1] == 0);
  };
  return core::real_part(scalar.dtype()) == DType::f32
             ? matches(static_cast<float*>(scalar.data()))
             : matches(static_cast<double*>(scalar.data()));
}

Tensor with(Op op, const Tensor& matrix) {
  if (op == Op::none) return matrix;
  Tensor turned = matrix.view({matrix.shape()[1], matrix.shape()[0]},
                              {matrix.strides()[1], matrix.strides()[0]});
  turned.set_conjugated(matrix.conjugated() != (op == Op::adjoint));
  return turned;
}

}  // namespace einsmith::blas
