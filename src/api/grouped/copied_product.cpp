#include "api/grouped/copied_product.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <memory>
#include <utility>

#include "api/cache/tuning.h"
#include "api/grouped/small_copy.h"
#include "core/rounding.h"
#include "runtime/memory.h"

namespace einsmith::api {
namespace {

/// One of a matrix's two groups of axes, and which of the group's tensors the matrix is.
struct MatrixSide {
  const ProductAxes::Group& group;
  int tensor;
};

/// For the left factor, the right one or the result.
std::array<MatrixSide, 2> sides_of(const ProductAxes& axes, std::size_t role) {
  if (role == 0) return {{{axes.rows, 0}, {axes.terms, 0}}};
  if (role == 1) return {{{axes.terms, 1}, {axes.columns, 0}}};
  return {{{axes.rows, 1}, {axes.columns, 1}}};
}

/// The tensor's shape as a dense matrix at `data`. The side with its least stride stays innermost.
Tensor matrix_like(const Tensor& tensor, const std::array<MatrixSide, 2>& sides, void* data,
                   DType dtype) {
  const auto least_stride = [&](const MatrixSide& side) {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (int n = 0; n < side.group.size; ++n) {
      const int axis = side.group.axes[n][side.tensor];
      if (tensor.shape()[axis] > 1) least = std::min(least, std::abs(tensor.strides()[axis]));
    }
    return least;
  };
  const int inner = least_stride(sides[0]) < least_stride(sides[1]) ? 0 : 1;
  Dims strides = tensor.shape();
  std::int64_t stride = 1;
  for (const MatrixSide& side : {sides[inner], sides[1 - inner]}) {
    for (int n = side.group.size; n-- > 0;)
      stride *= std::exchange(strides[side.group.axes[n][side.tensor]], stride);
  }
  return Tensor::borrow(data, dtype, tensor.shape(), strides);
}

}  // namespace

std::optional<CopiedProduct> CopiedProduct::of(const ProductAxes& axes, const Tensor& left,
                                               const Tensor& right, const Tensor& result) {
  const std::array tensors = {&left, &right, &result};
  for (std::size_t role = 0; role < tensors.size(); ++role) {
    const auto [first, second] = sides_of(axes, role);
    if (tensors[role]->rank() != first.group.size + second.group.size) return std::nullopt;
  }
  const auto stand_in = [&](std::size_t role) {
    return matrix_like(*tensors[role], sides_of(axes, role), result.data(), result.dtype());
  };
  const std::array copies = {stand_in(0), stand_in(1), stand_in(2)};
  const std::optional<Dims> shape =
      DirectProduct::shape_of(axes, copies[0], copies[1], tuning::kMostGroupedOrder);
  const std::optional<DirectProduct> direct =
      DirectProduct::of(axes, copies[0], copies[1], copies[2]);
  if (!shape || !(*shape == result.shape()) || !direct) return std::nullopt;

  CopiedProduct product;
  product.axes_ = &axes;
  product.factors_ = {&left, &right};
  product.terms_ = direct->terms();
  for (std::size_t role = 0; role < tensors.size(); ++role) {
    const auto pick = [&](std::size_t n) -> const Tensor& {
      return n == role ? *tensors[n] : copies[n];
    };
    product.is_copied_[role] =
        !DirectProduct::shape_of(axes, pick(0), pick(1), tuning::kMostGroupedOrder) ||
        !DirectProduct::of(axes, pick(0), pick(1), pick(2));
    const bool is_small =
        role == 2 ? is_small_copy(result, copies[2]) : is_small_copy(copies[role], pick(role));
    if (product.is_copied_[role] && !is_small) return std::nullopt;
  }
  return product;
}

void CopiedProduct::run(const Tensor& result, bool adds) const {
  constexpr std::int64_t kLineBytes = 64;
  std::array tensors = {factors_[0], factors_[1], &result};
  std::array<std::int64_t, 4> starts = {};
  for (std::size_t role = 0; role < tensors.size(); ++role) {
    const std::int64_t size = is_copied_[role] ? tensors[role]->size() : 0;
    starts[role + 1] = starts[role] + core::round_up(size * size_of(result.dtype()), kLineBytes);
  }
  const std::shared_ptr<std::byte> memory = runtime::allocate_temporary(starts.back());
  std::array<std::optional<Tensor>, 3> copies;
  for (std::size_t role = 0; role < tensors.size(); ++role) {
    if (!is_copied_[role]) continue;
    const Tensor& copy = copies[role].emplace(matrix_like(
        *tensors[role], sides_of(*axes_, role), memory.get() + starts[role], result.dtype()));
    if (role < 2) copy_small(copy, *tensors[role], /*adds=*/false);
    tensors[role] = &copy;
  }
  DirectProduct::of(*axes_, *tensors[0], *tensors[1], *tensors[2])
      .value()
      .run(adds && !is_copied_[2]);
  if (is_copied_[2]) copy_small(result, *tensors[2], adds);
}

}  // namespace einsmith::api
