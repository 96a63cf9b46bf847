#include "cpu/driver/block_grid.h"

#include <limits>

#include "cpu/driver/buffers.h"

namespace einsmith::cpu {

Offsets step_of(const Loop& loop, std::int64_t block) {
  Offsets step = loop.strides;
  for (std::int64_t& bytes : step) bytes *= block;
  return step;
}

void BlockAxis::add(std::int64_t count, const Offsets& step, unsigned edge, std::int64_t rise) {
  cuts_.push_back({count, step, edge, rise});
  // So many blocks never end, but the call must still be interruptible.
  if (__builtin_mul_overflow(size_, count, &size_))
    size_ = std::numeric_limits<std::int64_t>::max();
}

BlockPlace BlockAxis::at(std::int64_t index) const {
  BlockPlace place;
  for (const Cut& cut : cuts_) {
    const std::int64_t block = index % cut.count;
    index /= cut.count;
    for (int operand = 0; operand < kOperands; ++operand) {
      place.offsets[operand] += block * cut.step[operand];
    }
    place.depth += block * cut.rise;
    if (block == cut.count - 1) place.edges |= cut.edge;
  }
  return place;
}

BlockGrid::BlockGrid(const Schedule& schedule, const Formula* formula,
                     std::span<const std::int64_t> slopes) {
  const std::vector<Loop>& loops = schedule.layout.loops;
  const int resident = schedule.traversal.resident;
  for (const int n : traversal_order(loops)) {
    const Loop& loop = loops[n];
    if (schedule.block[n] == loop.extent) continue;
    unsigned edge = 0;
    if (loop.extent % schedule.block[n] != 0) {
      edge = 1U << ragged_loops.size();
      ragged_loops.push_back(n);
    }
    BlockAxis& axis = loop.reduced ? reduced : loop.strides[resident] == 0 ? inner : outer;
    Offsets step = step_of(loop, schedule.block[n]);
    for (int input = 0; formula != nullptr && input < kOutput; ++input) {
      if (schedule.layout.prepacked[input])
        step[input] = shape_prepacked(schedule, input, *formula).steps[n];
    }
    axis.add(divide_up(loop.extent, schedule.block[n]), step, edge,
             slopes.empty() ? 0 : slopes[n] * schedule.block[n]);
  }
}

}  // namespace einsmith::cpu
