#pragma once

#include <vector>

#include "planner/fusion/reading.h"

namespace einsmith::planner::fusion {

/// Rewrites `sum(a * b - c * d)` as `sum(a * b) - sum(c * d)` where each term is a contraction, so
/// that each can be ordered and run in register tiles.
void split_sums(Values& values, std::vector<Definition>& results);

}  // namespace einsmith::planner::fusion
