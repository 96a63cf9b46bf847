#pragma once

#include "cpu/executable.h"
#include "cpu/ir/function.h"

namespace einsmith::cpu::x86 {

/// Allocates registers and writes the machine code, for the System V calling convention.
CodeImage lower(const ir::Function& function, bool has_vnni = false);

}  // namespace einsmith::cpu::x86
