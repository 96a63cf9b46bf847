#pragma once

#include <functional>
#include <optional>
#include <span>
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

/// For each value, how often it is a result, or an operand of a value that the results need.
std::vector<int> count_uses(const Values& values, std::span<const Definition> results);

/// Makes of an earlier use the one that now stands for it.
using Updated = std::function<Use(const Use&)>;

/// Makes each value that has `uses` again, operands first, and points the results at the new ones.
/// Where `replacement` gives nothing, a value keeps its operator.
void replace_values(Values& values, const std::vector<int>& uses, std::span<Definition> results,
                    const std::function<std::optional<Use>(int, const Updated&)>& replacement);

}  // namespace einsmith::planner::fusion
