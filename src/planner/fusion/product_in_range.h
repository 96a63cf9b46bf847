#pragma once

#include "planner/fusion/values.h"
#include "planner/plan.h"

namespace einsmith::planner::fusion {

/// The product of real or complex floats over some indices. It leaves their range only if its
/// result does, in whatever order the terms are taken.
Use product_in_range(Values& values, const Indices& over, const Use& term, const Machine& machine);

}  // namespace einsmith::planner::fusion
