#pragma once

#include <einsmith/export.h>
#include <einsmith/options.h>
#include <einsmith/sublists.h>
#include <einsmith/tensor.h>

#include <array>
#include <concepts>
#include <initializer_list>
#include <span>
#include <string_view>

namespace einsmith {

/// NumPy's einsum; `subscripts` is UTF-8. Returns `options.out` if that is given. A pure transpose
/// or diagonal of one operand is a view of it, unless `out`, `dtype`, `Order::C` or `Order::F` is
/// given. Anything else is a new tensor. A repeated call finds its plan in a cache.
EINSMITH_EXPORT Tensor einsum(std::string_view subscripts, std::span<const Tensor> operands,
                              const Options& options = {});
EINSMITH_EXPORT Tensor einsum(const Sublists& subscripts, std::span<const Tensor> operands,
                              const Options& options = {});

/// `einsum("ij,jk->ik", {a, b}, {.out = c})`
inline Tensor einsum(std::string_view subscripts, std::initializer_list<Tensor> operands,
                     const Options& options = {}) {
  return einsum(subscripts, std::span(operands.begin(), operands.size()), options);
}
inline Tensor einsum(const Sublists& subscripts, std::initializer_list<Tensor> operands,
                     const Options& options = {}) {
  return einsum(subscripts, std::span(operands.begin(), operands.size()), options);
}

/// `einsum("ij,jk->ik", a, b)`
template <std::same_as<Tensor>... Rest>
Tensor einsum(std::string_view subscripts, const Tensor& first, const Rest&... rest) {
  return einsum(subscripts, std::array{first, rest...});
}

/// Sums over the last `axes` axes of `a` and the first `axes` of `b`. The result is row-major.
EINSMITH_EXPORT Tensor tensordot(const Tensor& a, const Tensor& b, int axes = 2,
                                 const TypeRules& types = {});

/// Sums over pairs of axes; negative ones count from the end.
EINSMITH_EXPORT Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& axes_a,
                                 const Dims& axes_b, const TypeRules& types = {});

/// NumPy's matmul: leading axes broadcast, and an operand of one axis is a vector. Unlike in
/// `einsum`, `out` takes no part in promotion.
EINSMITH_EXPORT Tensor matmul(const Tensor& a, const Tensor& b, const Options& options = {});

/// A view with the axes reversed.
EINSMITH_EXPORT Tensor transpose(const Tensor& tensor);

/// A view whose axis n is the tensor's axis `axes[n]`; negative ones count from the end.
EINSMITH_EXPORT Tensor transpose(const Tensor& tensor, const Dims& axes);

}  // namespace einsmith
