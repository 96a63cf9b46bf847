#pragma once

#include <cstdint>
#include <vector>

#include "planner/step.h"

namespace einsmith::planner {

/// Equal exactly for steps that are equal and have the same number of threads. Large networks are
/// regular, and ask for the same estimate or the same code again and again.
using Signature = std::vector<std::int64_t>;

Signature signature_of(const Step& step, bool on_one_thread);

}  // namespace einsmith::planner
