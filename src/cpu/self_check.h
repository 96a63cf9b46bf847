#pragma once

#include "cpu/target.h"

namespace einsmith::cpu {

/// Whether a small kernel gives the same bytes on `target` as it does when interpreted. If not, it
/// prints a warning. The host must have the target's instructions.
bool passes_self_check(const Target& target);

}  // namespace einsmith::cpu
