#include "cpu/kernels/resizable_nest.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

/// A loop in the lanes halves its micro-tile. So does a kept loop, since each further pass runs all
/// the sums again. Any other goes on with single terms.
void choose_tails(Nest& nest) {
  int bodies = 1;
  for (int n = 0; n < std::ssize(nest.loops); ++n) {
    Loop& loop = nest.loops[n];
    if (!loop.is_variable()) continue;
    const bool is_in_lanes = n < nest.lane_loops;
    const auto half = static_cast<int>(std::bit_floor(static_cast<unsigned>(loop.unroll - 1)));
    const bool halves = is_in_lanes || (!loop.reduced && bodies < tuning::kManyTailBodies);
    loop.tail = static_cast<std::int16_t>(halves ? half : std::min(half, 1));
    bodies *= loop.levels();
  }
}

}  // namespace

ResizableNest::ResizableNest(Nest nest, std::span<const std::int64_t> block,
                             const VaryingStrides& varying, const OperandSources& sources,
                             const Target& target)
    : nest_(std::move(nest)) {
  choose_tails(nest_);
  nesting_ = nest_.nesting();
  words_ = words_of_levels_ = nest_.first_level(nest_.loops.size()) * kWordsOfLevel;
  emitted_ = nest_;
  for (const int operand : nest_.formula.operands()) {
    const int source = sources[operand];
    int entries = 1;
    for (int n = 0; source >= 0 && n < std::ssize(nest_.loops); ++n) {
      const Loop& loop = nest_.loops[n];
      if ((varying[loop.strides_of] >> source & 1U) == 0) continue;
      varying_.push_back({n, operand, source});
      emitted_.loops[n].strides[operand] = entries * kListedStride;
      entries *= loop.unroll;
    }
    if (entries == 1) continue;
    emitted_.listed_offsets[operand] = entries;
    words_ += entries;
  }
  for (Loop& loop : nest_.loops) {
    if (loop.is_variable()) loop.extent /= block[loop.sized_by];
  }
  kernel_ = find_kernel(emitted_, target);
}

std::vector<Loop> ResizableNest::loops_for(std::span<const Loop> problem,
                                           std::span<const std::int64_t> block) const {
  std::vector<Loop> loops = nest_.loops;
  for (Loop& loop : loops) {
    if (loop.is_variable()) loop.extent *= block[loop.sized_by];
  }
  for (const auto& [n, operand, source] : varying_)
    loops[n].strides[operand] = problem[loops[n].strides_of].strides[source];
  return loops;
}

Nest ResizableNest::resized(std::span<const Loop> problem,
                            std::span<const std::int64_t> block) const {
  Nest nest = nest_;
  nest.loops = loops_for(problem, block);
  return nest;
}

BoundNest ResizableNest::bind(std::span<const Loop> problem,
                              std::span<const std::int64_t> block) const {
  if (!kernel_) return {};
  const std::vector<Loop> loops = loops_for(problem, block);
  std::vector<std::int64_t> words(words_);
  std::int64_t* table = words.data() + words_of_levels_;
  int entries = 1;
  for (int listed = -1; const auto& [n, operand, source] : varying_) {
    if (std::exchange(listed, operand) != operand && entries > 1)
      table += std::exchange(entries, 1);
    const Loop& loop = loops[n];
    for (int entry = entries; entry < entries * loop.unroll; ++entry)
      table[entry] = table[entry - entries] + loop.strides[operand];
    entries *= loop.unroll;
  }
  write_levels(nest_, loops, nesting_, words);
  return {kernel_, std::move(words)};
}

}  // namespace einsmith::cpu
