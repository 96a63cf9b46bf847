#include "ops/virtual/product_axes.h"

#include <algorithm>

#include "core/message.h"

namespace einsmith::virtuals {
namespace {

/// 1 where the shape has no such axis.
std::int64_t from_end(const Dims& shape, std::size_t count) {
  return count <= shape.size() ? shape[shape.size() - count] : 1;
}

bool fit_a_product(const Dims& lhs, const Dims& rhs, const Dims& out) {
  if (lhs.size() < 2 || rhs.size() < 2 || out.size() != std::max(lhs.size(), rhs.size())) {
    return false;
  }
  for (std::size_t count = 3; count <= out.size(); ++count) {
    const std::int64_t left = from_end(lhs, count);
    const std::int64_t right = from_end(rhs, count);
    if (left != right && left != 1 && right != 1) return false;
    if (from_end(out, count) != (left == 1 ? right : left)) return false;
  }
  return from_end(lhs, 1) == from_end(rhs, 2) && from_end(lhs, 2) == from_end(out, 2) &&
         from_end(rhs, 1) == from_end(out, 1);
}

}  // namespace

ProductAxes::ProductAxes(const TensorLayout& lhs, const TensorLayout& rhs, const TensorLayout& out)
    : extents_(out.shape) {
  if (!fit_a_product(lhs.shape, rhs.shape, out.shape)) {
    core::fail(ErrorCode::shape, "lhs, rhs and out must have the shapes (..., m, k), (..., k, n) ",
               "and (..., m, n), but have ", lhs.shape, ", ", rhs.shape, " and ", out.shape);
  }
  extents_.push_back(from_end(lhs.shape, 1));
  const auto operand_of = [this](const TensorLayout& layout, int row, int column) {
    layout.check();
    Operand operand{{}, layout.line_size};
    const int rank = static_cast<int>(layout.shape.size());
    for (int own = 0; own < rank; ++own) {
      const int axis = own == rank - 1 ? column : own == rank - 2 ? row : own + k() - rank;
      if (layout.shape[own] != 1) operand.steps.push_back({axis, layout.strides[own]});
    }
    return operand;
  };
  const int m = k() - 2;
  const int n = k() - 1;
  operands_ = {operand_of(lhs, m, k()), operand_of(rhs, k(), n), operand_of(out, m, n)};
}

std::string ProductAxes::name(int axis) const {
  return axis < k() - 2 ? core::concat("b", axis) : std::string(1, "knm"[k() - axis]);
}

Coordinate ProductAxes::coordinate(Ident operand) const {
  if (turn(operand).is_empty) return 0;
  Coordinate element;
  for (const auto& [axis, stride] : of(operand).steps) {
    element = element + Coordinate({axis, extents_[axis], 1, stride});
  }
  return element / of(operand).line_size;
}

Turn ProductAxes::turn(Ident operand) const {
  const auto& [steps, line_size] = of(operand);
  const bool is_empty =
      std::ranges::any_of(steps, [this](const Step& step) { return extents_[step.axis] == 0; });
  Coordinate lane;
  const auto along = std::ranges::find(steps, 1, &Step::stride);
  if (along != steps.end() && !is_empty) {
    lane = Coordinate({along->axis, extents_[along->axis], 1, 1}) % line_size;
  }
  return {operand, line_size, lane, is_empty};
}

std::vector<Digit> ProductAxes::digits(Ident operand,
                                       const std::vector<Coordinate::Term>& terms) const {
  std::vector<Digit> digits;
  for (const Step& step : of(operand).steps) {
    const std::vector<Digit> own = digits_of(step.axis, extents_[step.axis], terms);
    digits.insert(digits.end(), own.begin(), own.end());
  }
  return digits;
}

}  // namespace einsmith::virtuals
