#pragma once

#include <vector>

#include "planner/fusion/values.h"
#include "planner/plan.h"

namespace einsmith::planner::fusion {

/// What one variable holds.
struct Definition {
  Indices axes;  // distinct, or `kBroadcast` for size 1; `use` need not have all of them
  Use use;
};

/// Adds the program's values, and returns what is to be in the memory of each result. The lazy
/// flags of arguments and destinations become operators.
std::vector<Definition> read_program(const core::Program& program, const Request& request,
                                     Values& values);

}  // namespace einsmith::planner::fusion
