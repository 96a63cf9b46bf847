#pragma once

#include <einsmith/plan.h>

#include <string>
#include <vector>

#include "api/executable.h"

namespace einsmith::api {

std::vector<StepInfo> list_steps(const Executable& executable);

/// The result, the cost and the steps, as lines of text.
std::string explain(const Executable& executable);

}  // namespace einsmith::api
