#include "cpu/cost/footprint.h"

#include <algorithm>
#include <cstdlib>

#include "cpu/tuning.h"

namespace einsmith::cpu {

Footprints::Footprints(const Formula& formula, const Layout& layout)
    : loops_(layout.loops), prepacked_(layout.prepacked) {
  for (const int operand : formula.operands()) {
    orders_[operand] = memory_order(loops_, operand);
    element_bytes_[operand] =
        prepacked_[operand] ? formula.packed_bytes(operand) : formula.element_bytes(operand);
    total_bytes_[operand] = prepacked_[operand]
                                ? elements_of(loops_, operand) * element_bytes_[operand]
                                : bytes_of(loops_, operand, formula);
    for (int n = 0; n < std::ssize(loops_); ++n) {
      if (loops_[n].strides[operand] == 0 && is_in_buffer(loops_[n], operand, formula))
        unpacked_.emplace_back(operand, n);
    }
    // Results are allocated on a line. Inputs mostly come from malloc.
    alignment_[operand] = operand == kOutput ? tuning::kLineBytes : 16;
  }
}

Share Footprints::share(int operand, Block block) const {
  Share share;
  if (prepacked_[operand]) {
    for (const int n : orders_[operand]) share.elements *= static_cast<double>(block[n]);
    share.run_bytes = share.elements * element_bytes_[operand];
    return share;
  }
  for (const auto& [input, n] : unpacked_) {
    if (input == operand) share.elements *= static_cast<double>(block[n]);
  }
  std::int64_t run = element_bytes_[operand];
  std::int64_t distances = 0;
  for (const int n : orders_[operand]) {
    if (block[n] == 1) continue;
    const std::int64_t stride = std::abs(loops_[n].strides[operand]);
    share.elements *= static_cast<double>(block[n]);
    if (stride <= std::max<std::int64_t>(run, tuning::kLineBytes)) {
      run += (block[n] - 1) * stride;
    } else {
      share.runs *= static_cast<double>(block[n]);
      distances |= stride;
    }
  }
  const auto lowest_bit = [](std::int64_t value) { return value & -value; };
  share.spacing = static_cast<double>(lowest_bit(distances));
  const std::int64_t alignment = lowest_bit(distances | run | alignment_[operand]);
  share.run_bytes = static_cast<double>(run + tuning::kLineBytes - alignment);
  return share;
}

}  // namespace einsmith::cpu
