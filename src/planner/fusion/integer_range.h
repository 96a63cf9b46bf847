#pragma once

#include "core/expression.h"

namespace einsmith::planner::fusion {

/// Bounds on an integer. They are exact as far as an i32 reaches.
struct IntegerRange {
  double least = 0;
  double most = 0;

  /// Of every value of an integer or a boolean type.
  static IntegerRange of(DType dtype);
  static IntegerRange of(const core::Node& literal);
  /// Of an operator's value, if integers never wrapped. For most operators it has no bounds.
  static IntegerRange of(core::Op op, IntegerRange first, IntegerRange last);

  /// Of an integer function of any arguments.
  static IntegerRange of(const core::Expression& expression);

  [[nodiscard]] bool fits(DType dtype) const {
    return least >= of(dtype).least && most <= of(dtype).most;
  }
};

}  // namespace einsmith::planner::fusion
