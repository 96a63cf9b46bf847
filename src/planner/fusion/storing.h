#pragma once

#include <functional>
#include <span>
#include <vector>

#include "planner/fusion/values.h"

namespace einsmith::planner::fusion {

/// Which values get a step of their own. The others are computed wherever they are needed.
struct Storing {
  /// For each value, the arrays that its step would read: no more than one step can. Some may turn
  /// out to be needless.
  std::vector<std::vector<Use>> leaves;
  /// For each reduction that combines two values and reads both many times, as a matrix product
  /// does: those two, and any more whose indices one of them has, as in `a * b - c * d`. Each has a
  /// leaf with all its indices.
  std::vector<std::vector<Use>> sides;
  /// For each value, whether it is stored only to save computing it again.
  std::vector<bool> is_optional;
};

/// What it costs to store one element of a value and to read it back, in vector instructions.
using StoreCost = std::function<double(int value)>;

/// `results` are stored in any case. Without `fuses`, so is everything else.
Storing choose_stored(const Values& values, std::span<const int> results, const StoreCost& cost,
                      bool fuses);

/// Whether an array that a product's side reads could hold its elements in a few bits each.
bool is_packed_in(const Values& values, const Use& side, const Use& array);

}  // namespace einsmith::planner::fusion
