#include <algorithm>
#include <array>
#include <optional>

#include "cpu/x86/operation.h"

namespace einsmith::cpu::x86 {
namespace {

using Xbyak::Ymm;

constexpr int kAny = -1;

/// For each 4-byte lane of the result, the lane of a followed by b that it takes, or `kAny`.
struct Pattern {
  int count = 0;
  std::array<int, 16> lanes{};

  [[nodiscard]] bool reads(int input) const {
    return std::any_of(lanes.begin(), lanes.begin() + count,
                       [&](int lane) { return lane != kAny && (lane >= count) == (input == 1); });
  }

  /// Applies `change(lane)` to the lanes that are specified.
  template <class Change>
  [[nodiscard]] Pattern with(Change change) const {
    Pattern changed = *this;
    for (int n = 0; n < count; ++n) changed.lanes[n] = lanes[n] == kAny ? kAny : change(lanes[n]);
    return changed;
  }

  [[nodiscard]] Pattern with_inputs_swapped() const {
    return with([&](int lane) { return lane ^ count; });
  }

  /// The lanes that come from one input, as a pattern on that input alone.
  [[nodiscard]] Pattern part_from(int input) const {
    return with([&](int lane) { return lane / count == input ? lane % count : kAny; });
  }
};

Pattern pattern_of(const ir::Instruction& instruction, std::span<const std::uint8_t> data,
                   int vector_bytes) {
  Pattern pattern{.count = vector_bytes / 4};
  const int parts = instruction.bytes / 4;
  for (int n = 0; n < pattern.count; ++n) {
    const int lane = data[instruction.immediate + n / parts];
    pattern.lanes[n] = lane == ir::kAnyLane ? kAny : lane * parts + n % parts;
  }
  return pattern;
}

/// What an instruction puts in one lane: lane `first + step * field` of its inputs, where the field
/// is `bits` bits of its immediate, from bit `shift`. A negative `first` matches only `kAny`.
struct Choice {
  int first = 0;
  int step = 1;
  int shift = 0;
  int bits = 0;
};

constexpr Choice takes(int first, int step = 1, int shift = 0, int bits = 0) {
  return {first, step, shift, bits};
}

/// The immediate with which an instruction does `pattern`. With one input, that is both a and b.
template <class ChoiceAt>
std::optional<int> solve(const Pattern& pattern, int inputs, ChoiceAt choice_at) {
  int immediate = 0;
  int decided = 0;  // its bits
  for (int n = 0; n < pattern.count; ++n) {
    if (pattern.lanes[n] == kAny) continue;
    const Choice choice = choice_at(n, pattern.count);
    int distance = pattern.lanes[n] - choice.first;
    if (inputs == 1) distance &= pattern.count - 1;
    if (choice.first < 0 || distance < 0 || distance >= choice.step << choice.bits ||
        distance % choice.step != 0) {
      return std::nullopt;
    }
    const int field = distance / choice.step << choice.shift;
    const int field_bits = ((1 << choice.bits) - 1) << choice.shift;
    if (((field ^ immediate) & field_bits & decided) != 0) return std::nullopt;
    immediate |= field;
    decided |= field_bits;
  }
  return immediate;
}

enum Machines : std::uint8_t { kAvx2 = 1, kAvx512 = 2, kBoth = kAvx2 | kAvx512 };

/// A shuffle that takes one instruction and no vector of indices.
struct Form {
  Machines machines;
  std::optional<int> (*solve)(const Pattern& pattern, int inputs);
  void (*emit)(Assembler& as, const Ymm& d, const Ymm& a, const Ymm& b, int immediate);
};

constexpr int block_start(int n) { return n & ~3; }

// `choice` is for lane `n` of `count`; `instruction` sees `d`, `a`, `b` and `imm`.
#define EINSMITH_FORM(machines, choice, instruction)                                               \
  Form {                                                                                           \
    machines,                                                                                      \
        [](const Pattern& pattern, int inputs) {                                                   \
          return solve(pattern, inputs,                                                            \
                       []([[maybe_unused]] int n, [[maybe_unused]] int count) { return choice; }); \
        },                                                                                         \
        [](Assembler& as, const Ymm& d, const Ymm& a, [[maybe_unused]] const Ymm& b,               \
           [[maybe_unused]] int imm) { as.instruction; }                                           \
  }

constexpr Choice blend_choice(int n, int count) { return {n, count, n, 1}; }

/// Cheapest first: those that stay within blocks of 16 bytes, and then those that cross them.
constexpr std::array kForms{
    EINSMITH_FORM(kBoth, takes(n), copy(d, a)),
    EINSMITH_FORM(kBoth, takes(n & ~1), vmovsldup(d, a)),
    EINSMITH_FORM(kBoth, takes(n | 1), vmovshdup(d, a)),
    EINSMITH_FORM(kBoth, takes(n & ~2), vmovddup(d, a)),
    EINSMITH_FORM(kAvx2, blend_choice(n, count), vblendps(d, a, b, imm)),
    EINSMITH_FORM(kBoth, takes(block_start(n), 1, n % 4 * 2, 2), vpermilps(d, a, imm)),
    EINSMITH_FORM(kBoth, takes(n & ~2, 2, n / 2, 1), vpermilpd(d, a, imm)),
    EINSMITH_FORM(kBoth, takes(block_start(n) + n % 4 / 2 + n % 2 * count), vunpcklps(d, a, b)),
    EINSMITH_FORM(kBoth, takes(block_start(n) + n % 4 / 2 + n % 2 * count + 2), vunpckhps(d, a, b)),
    EINSMITH_FORM(kBoth, takes((n & ~2) + n % 4 / 2 * count), vunpcklpd(d, a, b)),
    EINSMITH_FORM(kBoth, takes((n | 2) + n % 4 / 2 * count), vunpckhpd(d, a, b)),
    EINSMITH_FORM(kBoth, takes(block_start(n) + n % 4 / 2 * count, 1, n % 4 * 2, 2),
                  vshufps(d, a, b, imm)),
    EINSMITH_FORM(kBoth, takes((n & ~2) + n % 4 / 2 * count, 2, n / 2, 1), vshufpd(d, a, b, imm)),
    EINSMITH_FORM(kAvx512, blend_choice(n, count), vblendmps(d | as.mask(imm), a, b)),

    EINSMITH_FORM(kAvx2, takes(n < 4 ? n + 4 : -1), vextractf128(first_bytes(d, 16), a, 1)),
    EINSMITH_FORM(kAvx2, takes(n < 4 ? n : n + 4), vinsertf128(d, a, first_bytes(b, 16), 1)),
    EINSMITH_FORM(kAvx2, takes(n % 4, 4, block_start(n), 2), vperm2f128(d, a, b, imm)),
    EINSMITH_FORM(kAvx512, takes(n % 4 + n / 8 * count, 4, n / 4 * 2, 2), vshuff32x4(d, a, b, imm)),
    EINSMITH_FORM(kBoth, takes(0), vbroadcastss(d, first_bytes(a, 16))),
    EINSMITH_FORM(kBoth, takes(n % 2), vbroadcastsd(d, first_bytes(a, 16))),
    EINSMITH_FORM(kBoth, takes(n & ~6, 2, n & 6, 2), vpermpd(d, a, imm)),
    EINSMITH_FORM(kAvx512, takes(n, 1, 0, 4), valignd(d, b, a, imm)),
};

#undef EINSMITH_FORM

bool emit_cheap_form(Assembler& as, const Pattern& pattern, const Xmm& d, const Xmm& a,
                     const Xmm& b) {
  const int inputs = same(a, b) ? 1 : 2;
  const Pattern swapped = pattern.with_inputs_swapped();
  for (const Form& form : kForms) {
    if ((form.machines & (as.avx512() ? kAvx512 : kAvx2)) == 0) continue;
    if (const auto immediate = form.solve(pattern, inputs)) {
      form.emit(as, as_wide(d), as_wide(a), as_wide(b), *immediate);
      return true;
    }
    if (const auto immediate = inputs == 2 ? form.solve(swapped, inputs) : std::nullopt) {
      form.emit(as, as_wide(d), as_wide(b), as_wide(a), *immediate);
      return true;
    }
  }
  return false;
}

Xbyak::Address indices_of(Assembler& as, const Pattern& pattern) {
  std::array<std::uint8_t, 64> bytes{};
  for (int n = 0; n < pattern.count; ++n) bytes[4 * n] = std::max(pattern.lanes[n], 0);
  return as.constant(bytes);
}

void shuffle_one(Assembler& as, const Pattern& pattern, const Xmm& d, const Xmm& a) {
  if (emit_cheap_form(as, pattern, d, a, a)) return;
  bool within_blocks = true;
  for (int n = 0; n < pattern.count; ++n) {
    within_blocks &= pattern.lanes[n] == kAny || pattern.lanes[n] / 4 == n / 4;
  }
  if (within_blocks) return as.vpermilps(d, a, indices_of(as, pattern));
  const Xmm indices = same(d, a) ? as.temporary() : d;
  as.vmovaps(indices, indices_of(as, pattern));
  as.vpermps(as_wide(d), as_wide(indices), a);
}

/// `d` is not `b`.
void shuffle_two(Assembler& as, const Pattern& pattern, const Xmm& d, const Xmm& a, const Xmm& b) {
  if (as.avx512()) {
    const Xmm indices = same(d, a) ? as.temporary() : d;
    as.vmovaps(indices, indices_of(as, pattern));
    return same(d, a) ? as.vpermt2ps(d, indices, b) : as.vpermi2ps(d, a, b);
  }
  int from_b = 0;
  std::array in_place{true, true};
  for (int n = 0; n < pattern.count; ++n) {
    if (pattern.lanes[n] == kAny) continue;
    const int input = pattern.lanes[n] / pattern.count;
    from_b |= input << n;
    in_place[input] &= pattern.lanes[n] % pattern.count == n;
  }
  // The part from a comes first, so the one temporary can hold its indices too.
  const Xmm first = in_place[0] ? a : d;
  if (!in_place[0]) shuffle_one(as, pattern.part_from(0), first, a);
  const Xmm second = in_place[1] ? b : same(first, d) ? as.temporary() : d;
  if (!in_place[1]) shuffle_one(as, pattern.part_from(1), second, b);
  as.vblendps(d, first, second, from_b);
}

}  // namespace

void emit_shuffle(Assembler& as, const Operation& op, std::span<const std::uint8_t> data) {
  const Pattern pattern = pattern_of(op.instruction, data, as.vector_bytes());
  if (same(op.a, op.b) || !pattern.reads(0) || !pattern.reads(1)) {
    const Pattern merged = pattern.with([&](int lane) { return lane % pattern.count; });
    return shuffle_one(as, merged, op.d, pattern.reads(1) ? op.b : op.a);
  }
  if (emit_cheap_form(as, pattern, op.d, op.a, op.b)) return;
  if (same(op.d, op.b)) return shuffle_two(as, pattern.with_inputs_swapped(), op.d, op.b, op.a);
  shuffle_two(as, pattern, op.d, op.a, op.b);
}

std::uint64_t shuffle_mask(const ir::Instruction& instruction, std::span<const std::uint8_t> data) {
  const Pattern pattern = pattern_of(instruction, data, 64);
  return pattern.reads(0) ? solve(pattern, 2, blend_choice).value_or(0) : 0;
}

}  // namespace einsmith::cpu::x86
