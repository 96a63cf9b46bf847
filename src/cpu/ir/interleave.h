#pragma once

#include <span>

#include "cpu/ir/function.h"

namespace einsmith::cpu::ir {

/// See `Builder::interleave`.
void interleave(Function& function, std::span<const int> starts, int spare_registers);

}  // namespace einsmith::cpu::ir
