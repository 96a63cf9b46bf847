#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/ir/blocks.h"
#include "cpu/ir/function.h"
#include "cpu/ir/operands.h"

namespace einsmith::cpu::ir {

inline constexpr int kMaxRegisters = 32;

/// Where one instruction finds its operands. The result may share a register with any of them.
struct Placement {
  /// Only the operand of a control instruction can be on the stack, which shows as -1.
  std::array<int, kRoles> registers{-1, -1, -1, -1, -1, -1};
  /// A bit for each vector register that holds nothing, before the instruction or after it.
  std::uint32_t spare_vectors = 0;
};

/// A move between a register and a stack slot.
struct Transfer {
  int before = 0;  // the instruction that it precedes
  Bank bank = kScalars;
  bool to_stack = false;
  int reg = 0;
  int slot = 0;
};

struct Allocation {
  std::vector<Placement> placements;  // by instruction
  std::vector<Transfer> transfers;    // in the order in which they run
  std::vector<int> slots;             // by `value_of`; -1 for a value that is never on the stack
  std::array<int, kBanks> slot_counts{};
  std::array<std::uint32_t, kBanks> used_registers{};  // a bit for each
};

/// Linear-scan allocation of registers numbered from 0, of which it prefers the lowest.
/// Each bank must have at least five registers.
///
/// A value has one register for its whole life, or else lives on the stack. Even then it is held in
/// a register during each innermost loop that uses it, so such a loop touches the stack only if the
/// values that it uses itself are too many.
Allocation allocate_registers(const Function& function, std::span<const Nesting> nesting,
                              std::array<int, kBanks> registers);

}  // namespace einsmith::cpu::ir
