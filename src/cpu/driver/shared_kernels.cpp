#include "cpu/driver/shared_kernels.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

namespace einsmith::cpu {
namespace {

bool has_kept_lanes(const Nest& nest) { return nest.lane_loops == 0 || !nest.loops[0].reduced; }

/// Whether the reduced loops run as the layout has them, each unrolled only if those before it are
/// unrolled whole.
bool takes_terms_in_order(const Nest& nest, const Layout& layout) {
  auto next = layout.loops.begin();
  bool has_repeated = false;
  for (const Loop& loop : nest.loops) {
    if (!loop.reduced) continue;
    next = std::ranges::find_if(next, layout.loops.end(), &Loop::reduced);
    // A nest that has merged two loops fails here or at its next loop.
    if (next == layout.loops.end() || next->strides_of != loop.strides_of ||
        (has_repeated && loop.unroll > 1))
      return false;
    ++next;
    has_repeated = has_repeated || loop.repeats();
  }
  return std::ranges::none_of(next, layout.loops.end(), &Loop::reduced);
}

}  // namespace

SharedKernels::SharedKernels(const Formula& given, const Schedule& schedule,
                             const VaryingStrides& varying, const Target& target)
    : formula(schedule.layout.swapped ? given.swapped() : given),
      buffers(formula, schedule),
      made_for(&target) {
  const Layout& layout = schedule.layout;
  BlockNests nests = make_block_nests(formula, schedule, buffers.shapes, schedule.block, target);
  const Dims block = in_problem_order(layout, schedule.block);
  OperandSources own;
  std::iota(own.begin(), own.end(), 0);
  if (layout.swapped) std::swap(own[0], own[1]);
  OperandSources computed = own;
  for (int operand = 0; operand < kOperands; ++operand) {
    std::optional<Nest>& copy = nests.copies[operand];
    if (!copy) continue;
    computed[operand] = -1;
    OperandSources copied = own;
    if (operand == kOutput) {
      std::fill_n(copied.begin(), formula.state_parts(), -1);
    } else {
      copied[0] = own[operand];
      copied[kOutput] = -1;
    }
    copies[operand] = {*std::move(copy), block, varying, copied, target};
  }
  Nest& nest = nests.compute;
  adds_in_order = has_kept_lanes(nest) && !nest.accumulates && takes_terms_in_order(nest, layout);
  watched_flags = nests.watched_flags;
  compute = {nest, block, varying, computed, target};
  if (watched_flags == 0) return;
  nest.is_speculative = true;
  speculative = {std::move(nest), block, varying, computed, target};
}

BlockNests SharedKernels::specialise(std::span<const Loop> problem, Schedule resized, Block block,
                                     const Target& target) const {
  Nest shared = compute.resized(problem, in_problem_order(resized.layout, block));
  for (Loop& loop : resized.layout.loops) loop.sized_by = -1;
  BlockNests nests = make_block_nests(formula, resized, buffers.shapes, block, target);
  // Where each lane makes its own sums, their bits depend only on the reduced loops.
  if (has_kept_lanes(shared) && has_kept_lanes(nests.compute)) {
    std::vector<Loop>& loops = nests.compute.loops;
    std::erase_if(loops, [](const Loop& loop) { return loop.reduced; });
    std::ranges::copy_if(shared.loops, std::back_inserter(loops), &Loop::reduced);
    shared.loops = std::move(loops);
    shared.lane_loops = nests.compute.lane_loops;
  }
  nests.compute = std::move(shared);
  nests.watched_flags = watched_flags;
  return nests;
}

Dims in_problem_order(const Layout& layout, Block block) {
  Dims sizes(block);
  for (std::size_t n = 0; n < block.size(); ++n) sizes[layout.loops[n].strides_of] = block[n];
  return sizes;
}

}  // namespace einsmith::cpu
