#pragma once

#include "cpu/ir/function.h"

namespace einsmith::cpu::arm {

/// Turns each broadcast that only float products use into a plain load. Such a product then has
/// that register as its `b`, and one more than the lane as its `immediate`. Only `lower`
/// understands this.
///
/// `joins_loads` costs a register or two. Broadcasts of neighbouring elements then share one load,
/// and loads of neighbouring vectors are put side by side, where they can be paired.
ir::Function fold_lanes(ir::Function function, bool joins_loads);

}  // namespace einsmith::cpu::arm
