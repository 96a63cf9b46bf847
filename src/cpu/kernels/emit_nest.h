#pragma once

#include "cpu/ir/function.h"
#include "cpu/kernels/nest.h"
#include "cpu/target.h"

namespace einsmith::cpu {

/// The kernel of a nest. It is called with `NestArguments`.
ir::Function emit_nest(const Nest& nest, const Target& target);

}  // namespace einsmith::cpu
