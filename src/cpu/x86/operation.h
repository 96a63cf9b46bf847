#pragma once

#include <cstdint>
#include <span>

#include "cpu/ir/function.h"
#include "cpu/x86/assembler.h"

namespace einsmith::cpu::x86 {

/// A vector instruction of the IR, with machine registers. `d` may be any of the others.
struct Operation {
  const ir::Instruction& instruction;
  Xmm d;
  Xmm a;
  Xmm b;
  Xmm c;
  Xbyak::RegExp address;  // a vector's size may still be added to it
};

/// `load`, `broadcast`, `insert`, `store`, `store_part`, `stream` and `prefetch`.
void emit_memory_access(Assembler& as, const Operation& op);
void emit_arithmetic(Assembler& as, const Operation& op, std::span<const std::uint8_t> data);
/// `sqrt`, `round`, the shifts and `lookup`.
void emit_unary(Assembler& as, const Operation& op, std::span<const std::uint8_t> data);
void emit_shuffle(Assembler& as, const Operation& op, std::span<const std::uint8_t> data);
void emit_convert(Assembler& as, const Operation& op);

/// The mask that AVX-512 code for the instruction will ask for, or 0.
std::uint64_t memory_access_mask(const ir::Instruction& instruction);
std::uint64_t shuffle_mask(const ir::Instruction& instruction, std::span<const std::uint8_t> data);

}  // namespace einsmith::cpu::x86
