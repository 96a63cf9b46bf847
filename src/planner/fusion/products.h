#pragma once

#include <span>

#include "planner/fusion/values.h"

namespace einsmith::planner::fusion {

/// One operand of a `core::Product`.
struct Factor {
  Use use;
  bool divides = false;
};

/// From left to right, as it is written.
Use multiply_in_turn(Values& values, std::span<const Factor> factors);

/// A sum of one product, as the pairwise products of its best order. Each scalar and each divisor
/// is first applied to one of the arrays, so that none leaves the sum by itself.
Use sum_of_product(Values& values, const Indices& summed, std::span<const Factor> factors);

}  // namespace einsmith::planner::fusion
