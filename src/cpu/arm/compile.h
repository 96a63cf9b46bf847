#pragma once

#include <memory>
#include <optional>

#include "cpu/executable.h"
#include "cpu/ir/function.h"
#include "cpu/target.h"

namespace einsmith::cpu::arm {

/// Whether it is an AArch64 CPU.
bool host_runs_neon();
/// Whether it also has `sdot`.
bool host_has_dot_products();

/// NEON code, for vectors of 16 bytes. Empty if it would be over the megabyte that branches reach.
std::optional<CodeImage> lower(const ir::Function& function);

/// If there is no such code, or the host refuses executable memory, the kernel is interpreted.
std::shared_ptr<const Kernel> compile(ir::Function function);

}  // namespace einsmith::cpu::arm
