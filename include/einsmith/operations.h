#pragma once

// Five operations on labelled tensors, with cuTENSOR's meaning. Each operand's unary operator comes
// before its scalar. A zero scalar makes its term exactly 0, whatever the operand holds. The
// destination may overlap any operand. A repeated call finds its plan in a cache.

#include <einsmith/dims.h>
#include <einsmith/export.h>
#include <einsmith/tensor.h>

#include <complex>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace einsmith {

/// The values are cuTENSOR's. `add`, `mul`, `max` and `min` are binary, and the rest unary.
enum class Operator : std::uint8_t {
  identity = 1,
  sqrt = 2,
  add = 3,
  mul = 5,
  max = 6,
  min = 7,
  relu = 8,
  conj = 9,
  rcp = 10,
  sigmoid = 11,
  tanh = 12,
  exp = 22,
  log = 23,
  abs = 24,
  neg = 25,
  sin = 26,
  cos = 27,
  tan = 28,
  sinh = 29,
  cosh = 30,
  asin = 31,
  acos = 32,
  atan = 33,
  asinh = 34,
  acosh = 35,
  atanh = 36,
  ceil = 37,
  floor = 38,
  mish = 39,
  swish = 40,
  soft_plus = 41,
  soft_sign = 42,
  unknown = 126,  // reserved, and refused
};

/// The least precision of the arithmetic. It is the widest operand's, but for TF32 on CUDA.
enum class ComputeDesc : std::uint8_t {
  f32,
  f64,
  min_f32,  // the same as `f32`
  min_f64,  // the same as `f64`
  min_f16,
  min_bf16,
  tf32,
  c32f,  // the same as `f32`
  tf32x3,
};

/// A label for each axis: `{'m', 'k'}`.
using Modes = std::vector<std::int32_t>;

/// A buffer, and how an operation sees it.
struct OperandSpec {
  /// A tensor with its own shape and strides, whatever they are.
  OperandSpec(const Tensor& tensor, Modes labels)
      : OperandSpec(tensor, tensor.shape(), tensor.strides(), std::move(labels)) {}

  /// Another layout of the elements of `buffer`, which must be dense and hold all that the layout
  /// reaches. Extents and strides are positive; no strides means packed, the first mode fastest.
  OperandSpec(Tensor buffer, Dims extents, Dims strides, Modes labels)
      : buf(std::move(buffer)),
        extent(std::move(extents)),
        stride(std::move(strides)),
        modes(std::move(labels)) {}

  Tensor buf;
  Dims extent;
  Dims stride;  // in elements
  Modes modes;
  /// A promise, which is checked, that the buffer's address is a multiple of this power of two.
  std::uint32_t alignment = 1;
};

struct OperationOptions {
  // An operation refuses an operator for an input that it does not have.
  Operator op_a = Operator::identity;
  Operator op_b = Operator::identity;
  Operator op_c = Operator::identity;
  /// By default `min_f64` if an operand is f64 or c128, and else `min_f32`.
  std::optional<ComputeDesc> compute = std::nullopt;
  /// As `OperandSpec::alignment`, for every operand.
  std::uint32_t alignment = 1;
};

/// It is rounded to the type of the arithmetic, and must be real if that is.
using Scalar = std::complex<double>;

/// `D = op_abc(op_ab(alpha * op_a(A), beta * op_b(B)), gamma * op_c(C))`
EINSMITH_EXPORT void elementwise_trinary(const OperandSpec& a, const OperandSpec& b,
                                         const OperandSpec& c, const OperandSpec& d,
                                         Scalar alpha = 1, Scalar beta = 1, Scalar gamma = 1,
                                         Operator op_ab = Operator::add,
                                         Operator op_abc = Operator::add,
                                         const OperationOptions& options = {});

/// `D = op_ac(alpha * op_a(A), gamma * op_c(C))`
EINSMITH_EXPORT void elementwise_binary(const OperandSpec& a, const OperandSpec& c,
                                        const OperandSpec& d, Scalar alpha = 1, Scalar gamma = 1,
                                        Operator op_ac = Operator::add,
                                        const OperationOptions& options = {});

/// `B = alpha * op_a(A)`
EINSMITH_EXPORT void permute(const OperandSpec& a, const OperandSpec& b, Scalar alpha = 1,
                             const OperationOptions& options = {});

/// `D = alpha * op_reduce(op_a(A)) + beta * op_c(C)`, over the modes of A that C lacks.
EINSMITH_EXPORT void reduce(const OperandSpec& a, const OperandSpec& c, const OperandSpec& d,
                            Scalar alpha = 1, Scalar beta = 0, Operator op_reduce = Operator::add,
                            const OperationOptions& options = {});

/// `D = alpha * sum(op_a(A) * op_b(B)) + beta * op_c(C)`, over the modes of A and B that C lacks.
EINSMITH_EXPORT void contract(const OperandSpec& a, const OperandSpec& b, const OperandSpec& c,
                              const OperandSpec& d, Scalar alpha = 1, Scalar beta = 0,
                              const OperationOptions& options = {});

/// These two write to C.
inline void reduce(const OperandSpec& a, const OperandSpec& c, Scalar alpha = 1, Scalar beta = 0,
                   Operator op_reduce = Operator::add, const OperationOptions& options = {}) {
  einsmith::reduce(a, c, c, alpha, beta, op_reduce, options);
}
inline void contract(const OperandSpec& a, const OperandSpec& b, const OperandSpec& c,
                     Scalar alpha = 1, Scalar beta = 0, const OperationOptions& options = {}) {
  contract(a, b, c, c, alpha, beta, options);
}

}  // namespace einsmith
