#pragma once

#include <einsmith/virtual_product.h>

#include <array>
#include <vector>

#include "ops/virtual/digits.h"
#include "ops/virtual/recording.h"

namespace einsmith::virtuals {

/// The axes of a product, numbered: those of the batch, then m, n and k.
class ProductAxes {
 public:
  /// Throws unless the layouts are sound, and their shapes fit a product.
  ProductAxes(const TensorLayout& lhs, const TensorLayout& rhs, const TensorLayout& out);

  [[nodiscard]] int k() const { return static_cast<int>(extents_.size()) - 1; }
  /// "m", or "b0" for the first of the batch.
  [[nodiscard]] std::string name(int axis) const;

  /// Stands for every line of the operand.
  [[nodiscard]] Coordinate coordinate(Ident operand) const;
  [[nodiscard]] Turn turn(Ident operand) const;

  /// Those of the operand's axes, cut as `terms` need. An axis of extent 1 has none.
  [[nodiscard]] std::vector<Digit> digits(Ident operand,
                                          const std::vector<Coordinate::Term>& terms) const;

 private:
  struct Step {
    int axis;
    std::int64_t stride;
  };
  struct Operand {
    std::vector<Step> steps;  // but for extents of 1
    std::int64_t line_size;
  };

  [[nodiscard]] const Operand& of(Ident operand) const {
    return operands_[static_cast<int>(operand)];
  }

  Dims extents_;
  std::array<Operand, 3> operands_;
};

}  // namespace einsmith::virtuals
