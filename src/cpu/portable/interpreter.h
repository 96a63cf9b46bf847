#pragma once

#include <memory>

#include "cpu/ir/function.h"
#include "cpu/target.h"

namespace einsmith::cpu::portable {

/// Every byte that the IR leaves unspecified. It makes a NaN of either width, so a kernel that
/// relies on such a lane shows it even when it multiplies the lane by 0.
inline constexpr int kPoison = 0xff;

/// A kernel that interprets `function`, at any of the IR's vector widths.
std::shared_ptr<const Kernel> compile(ir::Function function);

}  // namespace einsmith::cpu::portable
