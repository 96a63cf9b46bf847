#include "cpu/x86/fold_loads.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/ir/operands.h"

namespace einsmith::cpu::x86 {
namespace {

using ir::Opcode;

constexpr int kFolded = -1;  // as the `bytes` of an instruction that is to be dropped

/// Whether a load may give another value if it is moved past the instruction.
bool is_barrier(Opcode opcode) {
  return opcode < Opcode::load || opcode == Opcode::store || opcode == Opcode::store_part ||
         opcode == Opcode::stream;
}

bool can_fold(const ir::Instruction& load, const ir::Instruction& user, int vector_bytes) {
  if (needs_partial_products(user, vector_bytes)) return false;
  if (load.opcode == Opcode::constant) return true;
  if (load.opcode == Opcode::load) return load.bytes == vector_bytes;
  // vpmaddwd has no form that broadcasts.
  return vector_bytes == 64 && user.type != DType::i16 && load.opcode == Opcode::broadcast &&
         !ir::is_bitwise(user.opcode) && user.opcode != Opcode::select &&
         load.bytes == std::max(size_of(user.type), 4);
}

/// Whether a conversion starts with an instruction that can read just what `load` does.
bool can_widen(const ir::Instruction& load, const ir::Instruction& convert, int vector_bytes) {
  const int from = size_of(convert.source);
  const int to = size_of(convert.type);
  const bool extends = core::is_integer(convert.source) && from < 4 && from < to &&
                       (core::is_integer(convert.type) || convert.type == DType::f32);
  return load.opcode == Opcode::load && (extends || convert.source == DType::f16) &&
         load.bytes * to == vector_bytes * from;
}

std::vector<int> count_vector_mentions(const ir::Function& function) {
  std::vector<int> mentions(function.vectors);
  for (const ir::Instruction& instruction : function.code) {
    const auto ids = ir::operands_of(instruction);
    for (const ir::Role role : {ir::kResult, ir::kA, ir::kB, ir::kC}) {
      if (ids[role] >= 0 && ir::bank_of(instruction.opcode, role) == ir::kVectors)
        ++mentions[ids[role]];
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
      if (ir::commutes(user.opcode) && user.type != DType::u8 && !foldable(user.b) &&
          foldable(user.a)) {
        std::swap(user.a, user.b);
      }
      const bool may_fold_c = ir::is_ternary(user.opcode) && user.opcode != Opcode::select;
      int& operand = may_fold_c && !foldable(user.b) ? user.c : user.b;
      if (foldable(operand)) {
        ir::Instruction& load = code[assigned_at[std::exchange(operand, -1)]];
        user.address = load.address;
        user.immediate = load.immediate;
        user.bytes = std::exchange(load.bytes, kFolded);
      }
    }
    if (user.opcode == Opcode::convert && mentions[user.a] == 2 && assigned_at[user.a] > barrier &&
        can_widen(code[assigned_at[user.a]], user, function.vector_bytes)) {
      ir::Instruction& load = code[assigned_at[std::exchange(user.a, -1)]];
      user.address = load.address;
      user.bytes = std::exchange(load.bytes, kFolded);
    }
    if (user.result >= 0) assigned_at[user.result] = n;
  }
  std::erase_if(code,
                [](const ir::Instruction& instruction) { return instruction.bytes == kFolded; });
  return folded;
}

}  // namespace einsmith::cpu::x86
