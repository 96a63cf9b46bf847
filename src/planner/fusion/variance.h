#pragma once

#include <vector>

#include "planner/fusion/reading.h"

namespace einsmith::planner::fusion {

/// Lets a sum of squares about an argument's mean share the mean's pass over memory, where no tile
/// could hold all its terms. Each block of `n` terms gives its own mean `b` and its squares about
/// that, and adds those and `n * (b - mean) ** 2`. No term is negative, so nothing cancels.
void block_variances(Values& values, std::vector<Definition>& results, const Machine& machine);

}  // namespace einsmith::planner::fusion
