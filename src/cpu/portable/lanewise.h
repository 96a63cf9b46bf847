#pragma once

#include <cstddef>

#include "cpu/ir/function.h"

namespace einsmith::cpu::portable {

/// Works on vectors of `bytes`, a multiple of 16. For `multiply_add`, `c` is the sum.
using Lanewise = void (*)(std::byte* d, const std::byte* a, const std::byte* b, const std::byte* c,
                          int bytes, int immediate);

/// For the opcodes from `add` to `shift_right`.
Lanewise find_lanewise(ir::Opcode opcode, DType type);

}  // namespace einsmith::cpu::portable
