#include "cpu/driver/trimmed_nest.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "runtime/float_mode.h"

namespace einsmith::cpu {

/// Cuts one block into boxes of micro-tiles, and calls the kernel for each.
class TrimmedNest::Pass {
 public:
  Pass(const TrimmedNest& nest, const BoundNest& whole, const NestArguments& arguments)
      : nest_(nest),
        whole_(whole),
        arguments_(arguments),
        box_(nest.loops_),
        levels_(whole.levels()) {}

  /// The trimmed loops before `level` have their ranges, and `depth` is that of the box's corner.
  void cut(std::size_t level, std::int64_t depth, const Offsets& corner, unsigned shortened) {
    if (level == nest_.trimmed_.size()) return run_box(corner, shortened);
    const int n = nest_.trimmed_[level];
    const Loop& loop = nest_.loops_[n];
    const std::int64_t slope = nest_.slopes_[n];
    std::int64_t least = depth;
    std::int64_t most = depth;
    for (int other = 0; other < std::ssize(box_); ++other) {
      const std::int64_t rise = other == n ? 0 : nest_.slopes_[other] * (box_[other].extent - 1);
      (rise < 0 ? least : most) += rise;
    }
    const auto end_of = [&](std::int64_t begin) {
      return std::min(begin + loop.unroll, loop.extent);
    };
    const auto need_at = [&](std::int64_t begin) {
      const std::int64_t first = slope * begin;
      const std::int64_t last = slope * (end_of(begin) - 1);
      if (most + std::max(first, last) < 0) return Need::none;
      const bool is_last = level + 1 == nest_.trimmed_.size();
      return is_last || least + std::min(first, last) >= 0 ? Need::all : Need::some;
    };
    for (std::int64_t begin = 0, end = 0; begin < loop.extent; begin = end) {
      const Need need = need_at(begin);
      end = end_of(begin);
      while (need != Need::some && end < loop.extent && need_at(end) == need) end = end_of(end);
      Offsets moved = corner;
      for (int operand = 0; operand < kOperands; ++operand)
        moved[operand] += begin * loop.strides[operand];
      box_[n].extent = end - begin;
      const unsigned bits =
          shortened | (end < loop.extent && loop.remainder() > 0 ? 1U << level : 0);
      if (need == Need::some) cut(level + 1, depth + slope * begin, moved, bits);
      if (need == Need::all) run_box(moved, bits);
      if (need == Need::none && nest_.writes_all_) run_without_terms(moved, bits);
    }
    box_[n].extent = loop.extent;
  }

 private:
  enum class Need : std::uint8_t { none, some, all };

  void run_box(const Offsets& corner, unsigned shortened) {
    const Nest& emitted = nest_.emitted_;
    write_levels(emitted, box_, nest_.nesting_, levels_);
    NestArguments arguments = arguments_;
    for (int operand = 0; operand < kOperands; ++operand) {
      if (emitted.formula.has(operand)) arguments.operands[operand] += corner[operand];
    }
    (shortened == 0 ? whole_ : nest_.without_remainders(shortened)).run(arguments, levels_);
    // The next box goes on in the table where this one has stopped.
    std::int64_t entries =
        std::reduce(emitted.prefetching.entries.begin(), emitted.prefetching.entries.end());
    if (entries == 0) return;
    for (const Loop& loop : box_) {
      if (emitted.prefetching.in_bodies || !loop.reduced) entries *= loop.microtiles();
    }
    arguments_.prefetch_table += entries;
  }

  void run_without_terms(const Offsets& corner, unsigned shortened) {
    for (Loop& loop : box_) {
      if (loop.reduced && loop.repeats()) loop.extent = loop.remainder();
    }
    run_box(corner, shortened);
    for (std::size_t n = 0; n < box_.size(); ++n) {
      if (box_[n].reduced) box_[n].extent = nest_.loops_[n].extent;
    }
  }

  const TrimmedNest& nest_;
  const BoundNest& whole_;
  NestArguments arguments_;
  std::vector<Loop> box_;
  std::vector<std::int64_t> levels_;
};

TrimmedNest::TrimmedNest(Nest emitted, std::vector<Loop> loops, std::vector<std::int64_t> slopes,
                         bool writes_all, const Target& target)
    : emitted_(std::move(emitted)),
      loops_(std::move(loops)),
      slopes_(std::move(slopes)),
      nesting_(emitted_.nesting()),
      writes_all_(writes_all),
      target_(target) {
  // Of two loops that are equally steep, the outer one is cut first, which keeps the nest's order.
  for (auto n = nesting_.rbegin(); n != nesting_.rend(); ++n) {
    if (slopes_[*n] != 0) trimmed_.push_back(*n);
  }
  std::ranges::stable_sort(trimmed_, std::greater(), [&](int n) { return std::abs(slopes_[n]); });
  trimmed_.resize(std::min<std::size_t>(trimmed_.size(), kMostTrimmedLoops));
}

TrimmedNest::~TrimmedNest() {
  for (const auto& nest : made_) delete nest.load();
}

void TrimmedNest::run(const BoundNest& whole, const NestArguments& arguments,
                      std::int64_t depth) const {
  Pass(*this, whole, arguments).cut(0, depth, {}, 0);
}

// It takes no lock, so a `fork` in the middle does no harm.
const BoundNest& TrimmedNest::without_remainders(unsigned bits) const {
  const BoundNest* known = made_[bits].load();
  if (known != nullptr) return *known;
  const runtime::DefaultFloatMode mode;
  Nest nest = emitted_;
  for (std::size_t level = 0; level < trimmed_.size(); ++level) {
    Loop& loop = nest.loops[trimmed_[level]];
    if ((bits >> level & 1U) != 0) loop.extent = std::int64_t{2} * loop.unroll;
  }
  auto made = std::make_unique<const BoundNest>(std::move(nest), target_);
  return made_[bits].compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace einsmith::cpu
