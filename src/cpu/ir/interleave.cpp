#include "cpu/ir/interleave.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cpu/ir/liveness.h"
#include "cpu/ir/operands.h"

namespace einsmith::cpu::ir {
namespace {

// Measured on Zen 3, where four exponentials at a time take 0.65 of the time, and more gain
// nothing.
constexpr int kMostPieces = 4;
// Long expressions wait more for their own results than for a few spills, and with so many pieces
// it pays to load each constant once.
constexpr int kLeastPieces = 3;
/// A CPU overlaps shorter pieces by itself.
constexpr int kLeastArithmetic = 10;

int depth_change(Opcode opcode) { return opens_block(opcode) ? 1 : closes_block(opcode) ? -1 : 0; }

/// How many pieces like this one should run side by side.
int best_width(std::span<const Instruction> piece, int vectors, int spare_registers) {
  if (std::ranges::count_if(piece, is_arithmetic, &Instruction::opcode) < kLeastArithmetic)
    return 1;
  // Going backwards, a vector is live from its last use in the piece to its assignment there.
  enum State : std::uint8_t { kForeign, kDead, kLive };
  std::vector<State> states(vectors, kForeign);
  for (const Instruction& instruction : piece) {
    // Constants are mostly operands in memory.
    if (instruction.opcode < Opcode::load || instruction.opcode == Opcode::constant) continue;
    if (instruction.result >= 0) states[instruction.result] = kDead;
  }
  int live = 0;
  int most = 1;
  int depth = 0;
  for (auto next = piece.rbegin(); next != piece.rend(); ++next) {
    depth += depth_change(next->opcode);
    if (depth != 0 || next->opcode < Opcode::load || next->opcode == Opcode::spread) continue;
    if (next->result >= 0 && states[next->result] == kLive) {
      states[next->result] = kDead;
      --live;
    }
    for (const int id : {next->a, next->b, next->c}) {
      if (id < 0 || states[id] != kDead) continue;
      states[id] = kLive;
      most = std::max(most, ++live);
    }
  }
  constexpr int kForConstants = 2;
  return std::clamp((spare_registers - kForConstants) / most, kLeastPieces, kMostPieces);
}

/// Makes arithmetic read the first of equal constants, which saves loads.
void share_constants(std::span<Instruction> code) {
  std::vector<std::pair<int, std::int64_t>> known;  // a vector, and the place of its data
  for (Instruction& instruction : code) {
    if (instruction.opcode < Opcode::load) return;
    for (int* const id : {&instruction.a, &instruction.b, &instruction.c}) {
      const auto own = std::ranges::find_if(known, [&](auto one) { return one.first == *id; });
      if (own == known.end() || !is_arithmetic(instruction.opcode)) continue;
      *id = std::ranges::find_if(known, [&](auto one) { return one.second == own->second; })->first;
    }
    std::erase_if(known, [&](auto one) { return one.first == instruction.result; });
    if (instruction.opcode == Opcode::constant) {
      known.emplace_back(instruction.result, instruction.immediate);
    }
  }
}

class Interleaver {
 public:
  explicit Interleaver(Function& function)
      : function_(function), uses_(function.scalars + function.vectors) {}

  /// `bounds` has the start of each piece, and the end of the last.
  void mix(std::span<const int> bounds) {
    const int pieces = static_cast<int>(bounds.size()) - 1;
    for (int piece = 0; piece < pieces; ++piece) {
      next_[piece] = bounds[piece];
      for (int n = bounds[piece]; n < bounds[piece + 1]; ++n) {
        for_each_operand(n, [&](int value, bool written) {
          uses_[value][piece].last_mention = n;
          if (written) uses_[value][piece].last_write = n;
        });
      }
    }
    std::vector<Instruction>& code = function_.code;
    std::vector<Instruction> mixed;
    while (std::ssize(mixed) < bounds.back() - bounds.front()) {
      const std::size_t round = mixed.size();
      for (int piece = 0; piece < pieces; ++piece) {
        const int end = end_of_turn(next_[piece], bounds[piece + 1]);
        if (must_wait(piece, end)) continue;
        mixed.insert(mixed.end(), code.begin() + next_[piece], code.begin() + end);
        next_[piece] = end;
      }
      if (pieces >= kLeastPieces) share_constants(std::span(mixed).subspan(round));
    }
    std::ranges::copy(mixed, code.begin() + bounds.front());
  }

 private:
  /// Positions in the code. Those left from an earlier call of `mix` lie before all of its own.
  struct Uses {
    int last_mention = -1;
    int last_write = -1;
  };

  template <class Visit>
  void for_each_operand(int n, Visit visit) const {
    const Opcode opcode = function_.code[n].opcode;
    const auto ids = operands_of(function_.code[n]);
    for (int role = 0; role < kRoles; ++role) {
      if (ids[role] < 0) continue;
      visit(value_of(function_, bank_of(opcode, role), ids[role]), is_written(opcode, role));
    }
  }

  /// A turn is one computation or one block, with the loads and constants before it.
  [[nodiscard]] int end_of_turn(int n, int end) const {
    for (int depth = 0; n < end;) {
      const Opcode opcode = function_.code[n++].opcode;
      depth += depth_change(opcode);
      if (depth == 0 && (opcode >= Opcode::add || closes_block(opcode))) break;
    }
    return n;
  }

  /// Whether an earlier piece has yet to do something that must come before this turn.
  [[nodiscard]] bool must_wait(int piece, int end) const {
    bool waits = false;
    for (int n = next_[piece]; n < end; ++n) {
      for_each_operand(n, [&](int value, bool written) {
        for (int earlier = 0; earlier < piece; ++earlier) {
          const Uses& uses = uses_[value][earlier];
          waits |= (written ? uses.last_mention : uses.last_write) >= next_[earlier];
        }
      });
    }
    return waits;
  }

  Function& function_;
  std::vector<std::array<Uses, kMostPieces>> uses_;  // by value, and by piece
  std::array<int, kMostPieces> next_{};
};

}  // namespace

void interleave(Function& function, std::span<const int> starts, int spare_registers) {
  if (starts.size() < 2) return;
  // The first pieces may hold work that they share with the later ones, so the last is typical.
  const int width = best_width(std::span(function.code).subspan(starts.back()), function.vectors,
                               spare_registers);
  if (width == 1) return;
  std::vector<int> bounds(starts.begin(), starts.end());
  bounds.push_back(static_cast<int>(function.code.size()));
  Interleaver interleaver(function);
  const std::size_t groups = (starts.size() + width - 1) / width;
  for (std::size_t group = 0; group < groups; ++group) {
    const std::size_t first = group * starts.size() / groups;
    const std::size_t last = (group + 1) * starts.size() / groups;
    interleaver.mix(std::span(bounds).subspan(first, last - first + 1));
  }
}

}  // namespace einsmith::cpu::ir
