// Loads, stores and shuffles. NEON has no masks, so a part of a vector moves in pieces.

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/arm/operation.h"

namespace einsmith::cpu::arm {
namespace {

using ir::Opcode;

/// The first piece is the largest, so each later one is a lane of its size.
template <class First, class Lane>
void for_each_piece(int bytes, const First& first, const Lane& lane) {
  int done = static_cast<int>(std::bit_floor(static_cast<unsigned>(bytes)));
  first(done);
  for (int piece = done / 2; piece > 0; piece /= 2) {
    if ((bytes & piece) == 0) continue;
    lane(piece, done);
    done += piece;
  }
}

void load_lane(Assembler& as, const VRegister& d, const Location& from, int bytes, int position) {
  as.ld1(lanes(d, bytes), position / bytes, MemOperand(as.pointer_to(from)));
}

void store_lane(Assembler& as, const VRegister& a, const Location& to, int bytes, int position) {
  if (position == 0) return as.str(first_bytes(a, bytes), as.memory(to, bytes));
  as.st1(lanes(a, bytes), position / bytes, MemOperand(as.pointer_to(to)));
}

/// An instruction that fills each lane from two registers.
struct Pattern {
  int (*source)(int lane, int count);  // in the first register followed by the second
  void (vixl::aarch64::Assembler::*emit)(const VRegister&, const VRegister&, const VRegister&);
};

constexpr std::array<Pattern, 6> kPatterns = {{
    {[](int n, int count) { return n / 2 + n % 2 * count; }, &Assembler::zip1},
    {[](int n, int count) { return (n + count) / 2 + n % 2 * count; }, &Assembler::zip2},
    {[](int n, int /*count*/) { return 2 * n; }, &Assembler::uzp1},
    {[](int n, int /*count*/) { return 2 * n + 1; }, &Assembler::uzp2},
    {[](int n, int count) { return n / 2 * 2 + n % 2 * count; }, &Assembler::trn1},
    {[](int n, int count) { return n / 2 * 2 + 1 + n % 2 * count; }, &Assembler::trn2},
}};

class Shuffle {
 public:
  Shuffle(Assembler& as, const Operation& op)
      : as_(as),
        op_(op),
        bytes_(op.instruction.bytes),
        count_(kVectorBytes / bytes_),
        wanted_(op.data.subspan(op.instruction.immediate, count_)) {}

  void emit() {
    for (const VRegister& first : {op_.a, op_.b}) {
      for (const VRegister& second : {op_.a, op_.b}) {
        if (try_one_instruction(lanes(first, bytes_), lanes(second, bytes_))) return;
      }
    }
    // Most lanes stay where they are in one of the two, and the others are put in one by one.
    const bool starts_from_b = count_in_place(op_.b) > count_in_place(op_.a);
    const VRegister& start = starts_from_b ? op_.b : op_.a;
    const VRegister result = same(op_.d, op_.a) || same(op_.d, op_.b) ? as_.temporary() : op_.d;
    as_.copy(result, start);
    for (int n = 0; n < count_; ++n) {
      if (holds(n, start, n)) continue;
      as_.ins(lanes(result, bytes_), n, lanes(source_of(n), bytes_), wanted_[n] % count_);
    }
    as_.copy(op_.d, result);
  }

 private:
  [[nodiscard]] const VRegister& source_of(int n) const {
    return wanted_[n] < count_ ? op_.a : op_.b;
  }

  /// Whether that lane of the register will do for lane n of the result.
  [[nodiscard]] bool holds(int n, const VRegister& reg, int lane) const {
    return wanted_[n] == ir::kAnyLane || (same(source_of(n), reg) && wanted_[n] % count_ == lane);
  }

  [[nodiscard]] int count_in_place(const VRegister& reg) const {
    int count = 0;
    for (int n = 0; n < count_; ++n) count += holds(n, reg, n) ? 1 : 0;
    return count;
  }

  bool try_one_instruction(const VRegister& first, const VRegister& second) {
    const auto fits = [&](const auto& source) {
      for (int n = 0; n < count_; ++n) {
        const int from = source(n);
        if (!holds(n, from < count_ ? first : second, from % count_)) return false;
      }
      return true;
    };
    const VRegister d = lanes(op_.d, bytes_);
    for (int k = 0; k < count_; ++k) {
      if (fits([k](int n) { return n + k; })) {
        k == 0 ? as_.copy(d, first)
               : as_.ext(lanes(d, 1), lanes(first, 1), lanes(second, 1), k * bytes_);
        return true;
      }
      if (fits([k](int /*n*/) { return k; })) return as_.dup(d, first, k), true;
    }
    for (const Pattern& pattern : kPatterns) {
      if (fits([&](int n) { return pattern.source(n, count_); }))
        return (as_.*pattern.emit)(d, first, second), true;
    }
    if (bytes_ == 4 && fits([](int n) { return n ^ 1; })) return as_.rev64(d, first), true;
    for (const int half : {0, 2}) {
      if (bytes_ != 4 || !fits([half](int n) { return half + n % 2 + n / 2 * 4; })) continue;
      (as_.*kPatterns[half / 2].emit)(lanes(d, 8), lanes(first, 8), lanes(second, 8));
      return true;
    }
    return false;
  }

  Assembler& as_;
  const Operation& op_;
  int bytes_;
  int count_;
  std::span<const std::uint8_t> wanted_;
};

}  // namespace

void emit_memory_access(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  const auto position = static_cast<int>(op.instruction.immediate);
  const auto load = [&](int size) {
    as.ldr(first_bytes(op.d, size), as.memory(op.location, size));
  };
  const auto store = [&](int size, int at = 0) {
    store_lane(as, op.a, op.location + at, size, at);
  };
  switch (op.instruction.opcode) {
    case Opcode::load:
      return for_each_piece(
          bytes, load, [&](int size, int at) { load_lane(as, op.d, op.location + at, size, at); });
    case Opcode::broadcast:
      if (bytes == kVectorBytes) return load(bytes);
      return as.ld1r(lanes(op.d, bytes), MemOperand(as.pointer_to(op.location)));
    case Opcode::insert:
      if (bytes == kVectorBytes) return load(bytes);
      as.copy(op.d, op.a);
      return load_lane(as, op.d, op.location, bytes, position);
    case Opcode::store:
      return for_each_piece(bytes, store, store);
    case Opcode::store_part:
      return store_lane(as, op.a, op.location, bytes, position);
    case Opcode::stream:
      // These CPUs notice a run of whole lines, and write it past the caches unasked.
      return store(kVectorBytes);
    default:
      return as.prfm(position == 1 ? vixl::aarch64::PLDL1KEEP : vixl::aarch64::PLDL2KEEP,
                     as.memory(op.location, 8));
  }
}

void emit_shuffle(Assembler& as, const Operation& op) { Shuffle(as, op).emit(); }

}  // namespace einsmith::cpu::arm
