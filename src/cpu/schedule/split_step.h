#pragma once

#include <memory>

#include "cpu/schedule/schedule.h"
#include "planner/step.h"

namespace einsmith::cpu {

/// Runs a schedule whose reduction has several parts: each goes to a workspace, and a second step
/// adds them in a fixed order, in double precision, and applies the write expression.
std::unique_ptr<const planner::CompiledStep> compile_split(const Problem& problem,
                                                           Schedule schedule, const Target& target);

}  // namespace einsmith::cpu
