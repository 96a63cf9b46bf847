#pragma once

#include <map>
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

/// The contractions of two arrays with which several sums could begin. A program is read once to
/// count them, and again to use them.
struct SharedPairs {
  /// For each such value, how many sums could use it: in the last reading, and so far in this one.
  std::map<int, int> known;
  std::map<int, int> counted;
};

/// A sum of one product, as the pairwise products of its best order. Each scalar and each divisor
/// is first applied to one of the arrays, so that none leaves the sum by itself. `pairs` is
/// null if there is nothing to share.
Use sum_of_product(Values& values, const Indices& summed, std::span<const Factor> factors,
                   SharedPairs* pairs);

}  // namespace einsmith::planner::fusion
