#pragma once

#include <string>

#include "gpu/limits.h"

namespace einsmith::gpu {

/// The macros that hide the dialect, and those types and functions that `text` mentions.
std::string prelude_for(const std::string& text, Dialect dialect);

}  // namespace einsmith::gpu
