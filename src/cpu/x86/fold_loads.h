#pragma once

#include "core/dtype_traits.h"
#include "cpu/ir/function.h"

namespace einsmith::cpu::x86 {

/// Whether it is a product of 64-bit integers for AVX2, which reads each operand three times.
inline bool needs_partial_products(const ir::Instruction& instruction, int vector_bytes) {
  return vector_bytes == 32 && core::is_integer(instruction.type) &&
         size_of(instruction.type) == 8 &&
         (instruction.opcode == ir::Opcode::multiply ||
          instruction.opcode == ir::Opcode::multiply_add);
}

/// Drops each load or constant whose only use is an arithmetic instruction that can read memory
/// itself. That instruction then lacks its `b` or its `c`. It has the load's `address` and `bytes`,
/// where fewer bytes than a vector's stand for a broadcast, or else the constant's `immediate`.
/// Only `lower` understands this form.
ir::Function fold_loads(const ir::Function& function);

}  // namespace einsmith::cpu::x86
