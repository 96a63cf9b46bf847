#pragma once

#include "planner/order/effort.h"
#include "planner/order/forest.h"
#include "planner/order/random.h"

namespace einsmith::planner::order {

/// Simulated annealing of one tree by rotations, for about `units` of effort. It leaves the local
/// minima in which reconfiguration stops. The tree may end worse than it began.
void anneal(Forest& forest, const Objective& objective, double units, Random& random,
            Effort& effort);

}  // namespace einsmith::planner::order
