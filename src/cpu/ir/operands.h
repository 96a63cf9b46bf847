#pragma once

#include <array>
#include <cstdint>

#include "cpu/ir/function.h"

namespace einsmith::cpu::ir {

/// The two classes of register.
enum Bank : std::uint8_t { kScalars, kVectors };
inline constexpr int kBanks = 2;

/// The places in an instruction that can name a register.
enum Role : std::uint8_t { kResult, kA, kB, kBase, kIndex };
inline constexpr int kRoles = 5;

/// The id in each role, or -1.
inline std::array<int, kRoles> operands_of(const Instruction& instruction) {
  return {instruction.result, instruction.a, instruction.b, instruction.address.base.id,
          instruction.address.index.id};
}

constexpr Bank bank_of(Opcode opcode, int role) {
  return role >= kBase || opcode < Opcode::load ? kScalars : kVectors;
}

constexpr bool is_read(Opcode opcode, int role) {
  return role != kResult || opcode == Opcode::multiply_add;
}

constexpr bool is_written(Opcode opcode, int role) {
  return role == kResult || opcode == Opcode::end_loop;
}

/// Lane by lane, with an `a` and a `b` that may change places.
constexpr bool is_arithmetic(Opcode opcode) {
  return opcode >= Opcode::add && opcode <= Opcode::bit_xor;
}

constexpr bool opens_block(Opcode opcode) {
  return opcode == Opcode::loop || opcode == Opcode::if_nonzero;
}

constexpr bool closes_block(Opcode opcode) {
  return opcode == Opcode::end_loop || opcode == Opcode::end_if;
}

}  // namespace einsmith::cpu::ir
