#include "cpu/x86/fold_loads.h"

#include <utility>
#include <vector>

#include "cpu/ir/operands.h"

namespace einsmith::cpu::x86 {
namespace {

using ir::Opcode;

/// Whether a load may give another value if it is moved past the instruction.
bool is_barrier(Opcode opcode) {
  return opcode < Opcode::load || opcode == Opcode::store || opcode == Opcode::store_part ||
         opcode == Opcode::stream;
}

bool can_fold(const ir::Instruction& load, const ir::Instruction& user, int vector_bytes) {
  if (needs_partial_products(user, vector_bytes)) return false;
  if (load.opcode == Opcode::load) return load.bytes == vector_bytes;
  return vector_bytes == 64 && load.opcode == Opcode::broadcast &&
         user.opcode <= Opcode::multiply_add && load.bytes == size_of(user.type);
}

std::vector<int> count_vector_mentions(const ir::Function& function) {
  std::vector<int> mentions(function.vectors);
  for (const ir::Instruction& instruction : function.code) {
    if (ir::bank_of(instruction.opcode, ir::kResult) != ir::kVectors) continue;
    for (const int id : {instruction.result, instruction.a, instruction.b}) {
      if (id >= 0) ++mentions[id];
    }
  }
  return mentions;
}

}  // namespace

ir::Function fold_loads(const ir::Function& function) {
  ir::Function folded = function;
  std::vector<ir::Instruction>& code = folded.code;
  const std::vector<int> mentions = count_vector_mentions(function);
  std::vector<int> assigned_at(function.vectors, -1);
  int barrier = 0;
  for (int n = 0; n < std::ssize(code); ++n) {
    ir::Instruction& user = code[n];
    if (is_barrier(user.opcode)) {
      barrier = n;
      continue;
    }
    const auto foldable = [&](int id) {
      return mentions[id] == 2 && assigned_at[id] > barrier &&
             can_fold(code[assigned_at[id]], user, function.vector_bytes);
    };
    if (ir::is_arithmetic(user.opcode)) {
      if (!foldable(user.b) && foldable(user.a)) std::swap(user.a, user.b);
      if (foldable(user.b)) {
        ir::Instruction& load = code[assigned_at[std::exchange(user.b, -1)]];
        user.address = load.address;
        user.bytes = std::exchange(load.bytes, 0);
      }
    }
    if (user.result >= 0) assigned_at[user.result] = n;
  }
  std::erase_if(code, [](const ir::Instruction& instruction) {
    return (instruction.opcode == Opcode::load || instruction.opcode == Opcode::broadcast) &&
           instruction.bytes == 0;
  });
  return folded;
}

}  // namespace einsmith::cpu::x86
