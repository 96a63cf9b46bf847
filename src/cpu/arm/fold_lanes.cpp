#include "cpu/arm/fold_lanes.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/dtype_traits.h"
#include "cpu/arm/assembler.h"
#include "cpu/ir/operands.h"

namespace einsmith::cpu::arm {
namespace {

using ir::Instruction;
using ir::Opcode;

// A load moves up by at most so many instructions.
constexpr std::size_t kLongestMove = 8;

/// Whether no load may move up past it.
bool is_barrier(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return opcode < Opcode::load || (opcode >= Opcode::store && opcode <= Opcode::stream);
}

bool follows(const Instruction& later, const Instruction& first, int bytes) {
  return later.bytes == first.bytes && later.address.base.id == first.address.base.id &&
         later.address.index.id == first.address.index.id &&
         later.address.offset == first.address.offset + bytes;
}

class Folder {
 public:
  explicit Folder(ir::Function& function)
      : code_(function.code),
        writes_(function.vectors),
        widths_(function.vectors),
        places_(function.vectors) {
    for (const Instruction& instruction : code_) {
      if (instruction.result >= 0 && instruction.opcode >= Opcode::load)
        ++writes_[instruction.result];
    }
    for (const Instruction& instruction : code_) {
      if (instruction.opcode == Opcode::broadcast && writes_[instruction.result] == 1) {
        widths_[instruction.result] = instruction.bytes;
      }
    }
    for (const Instruction& instruction : code_) rule_out_operands(instruction);
  }

  void fold(bool joins) {
    std::vector<bool> is_dropped(code_.size());
    for (std::size_t n = 0; n < code_.size(); ++n) {
      Instruction& instruction = code_[n];
      if (is_folded(instruction) && !is_dropped[n]) {
        const std::vector<std::size_t> group = joins ? neighbours_from(n) : std::vector{n};
        for (std::size_t lane = 0; lane < group.size(); ++lane) {
          places_[code_[group[lane]].result] = {instruction.result, static_cast<int>(lane)};
          is_dropped[group[lane]] = lane > 0;
        }
        instruction.opcode = Opcode::load;
        instruction.bytes *= static_cast<int>(group.size());
      } else if (is_product(instruction)) {
        if (widths_[instruction.a] > 0) std::swap(instruction.a, instruction.b);
        if (widths_[instruction.b] == 0) continue;
        instruction.immediate = places_[instruction.b].lane + 1;
        instruction.b = places_[instruction.b].vector;
      }
    }
    std::size_t kept = 0;
    for (std::size_t n = 0; n < code_.size(); ++n) {
      if (!is_dropped[n]) code_[kept++] = code_[n];
    }
    code_.resize(kept);
  }

  void pair_loads() {
    for (std::size_t n = 0; n < code_.size(); ++n) {
      if (!is_whole_load(code_[n])) continue;
      const std::size_t end = std::min(n + kLongestMove, code_.size());
      for (std::size_t later = n + 1; later < end && !is_barrier(code_[later]); ++later) {
        if (!is_whole_load(code_[later]) || !follows(code_[later], code_[n], kVectorBytes))
          continue;
        ++n;
        std::rotate(code_.begin() + n, code_.begin() + later, code_.begin() + later + 1);
        break;
      }
    }
  }

 private:
  struct Place {
    int vector = -1;
    int lane = 0;
  };

  static bool is_product(const Instruction& instruction) {
    return (instruction.opcode == Opcode::multiply || instruction.opcode == Opcode::multiply_add) &&
           (core::is_float(instruction.type) || instruction.type == DType::i8);
  }

  [[nodiscard]] bool is_folded(const Instruction& instruction) const {
    return instruction.opcode == Opcode::broadcast && widths_[instruction.result] > 0;
  }

  [[nodiscard]] bool is_whole_load(const Instruction& instruction) const {
    return instruction.opcode == Opcode::load && instruction.bytes == kVectorBytes &&
           writes_[instruction.result] == 1;
  }

  /// A product takes one factor by lane, and nothing else takes any.
  void rule_out_operands(const Instruction& instruction) {
    const auto operands = ir::operands_of(instruction);
    for (const int role : {ir::kB, ir::kA, ir::kC}) {
      const int id = operands[role];
      if (id < 0 || ir::bank_of(instruction.opcode, role) != ir::kVectors) continue;
      const bool is_taken = role == ir::kA && is_product(instruction) && widths_[instruction.b] > 0;
      if (!is_product(instruction) || widths_[id] != std::max(size_of(instruction.type), 4) ||
          is_taken)
        widths_[id] = 0;
    }
  }

  /// The next broadcasts, as long as each reads the next element and one load can serve them all.
  [[nodiscard]] std::vector<std::size_t> neighbours_from(std::size_t first) const {
    std::vector<std::size_t> group = {first};
    const int bytes = code_[first].bytes;
    for (std::size_t n = first + 1; n < code_.size() && !is_barrier(code_[n]); ++n) {
      if (!is_folded(code_[n])) continue;
      const int offset = bytes * static_cast<int>(group.size());
      if (offset == kVectorBytes || !follows(code_[n], code_[first], offset)) break;
      group.push_back(n);
    }
    group.resize(std::bit_floor(group.size()));
    return group;
  }

  std::vector<Instruction>& code_;
  // These three are by vector.
  std::vector<int> writes_;
  std::vector<int> widths_;  // of a broadcast that is folded, and else 0
  std::vector<Place> places_;
};

}  // namespace

ir::Function fold_lanes(ir::Function function, bool joins_loads) {
  Folder folder(function);
  folder.fold(joins_loads);
  if (joins_loads) folder.pair_loads();
  return function;
}

}  // namespace einsmith::cpu::arm
