#pragma once

#include <cstdint>
#include <span>

#include "cpu/arm/assembler.h"
#include "cpu/ir/function.h"

namespace einsmith::cpu::arm {

/// An instruction of the IR on vectors, with its registers. `d` may be any of the others.
struct Operation {
  const ir::Instruction& instruction;
  VRegister d;
  VRegister a;
  VRegister b;
  VRegister c;
  Location location;
  std::span<const std::uint8_t> data;  // the function's
};

void emit_memory_access(Assembler& as, const Operation& op);
void emit_arithmetic(Assembler& as, const Operation& op);
/// From `sqrt` to `lookup`.
void emit_unary(Assembler& as, const Operation& op);
void emit_shuffle(Assembler& as, const Operation& op);
void emit_convert(Assembler& as, const Operation& op);

}  // namespace einsmith::cpu::arm
