#pragma once

#include <einsmith/dims.h>

#include <array>
#include <memory>
#include <span>

#include "cpu/driver/block_nests.h"
#include "cpu/driver/buffers.h"
#include "cpu/kernels/resizable_nest.h"
#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

/// The kernels of one schedule, for any block that is no larger than its own.
struct SharedKernels {
  /// `given` has its inputs in the problem's order. The schedule has no non-temporal stores.
  SharedKernels(const Formula& given, const Schedule& schedule, const VaryingStrides& varying,
                const Target& target);

  /// Nests for one block of the resized schedule, which know its sizes and strides. Each sum takes
  /// its terms as it does in these kernels.
  [[nodiscard]] BlockNests specialise(std::span<const Loop> problem, Schedule resized, Block block,
                                      const Target& target) const;

  Formula formula;  // with its inputs in the layout's order
  Buffers buffers;
  const Target* made_for;
  std::shared_ptr<const Formula> whole;  // of a split sum, as in `BlockedStep`
  ResizableNest compute;
  ResizableNest speculative;
  int watched_flags = 0;
  std::array<ResizableNest, kOperands> copies;
  /// Whether a lane makes each sum alone, term by term in the order of the layout's loops.
  bool adds_in_order = false;
};

/// A block's extents, by the loops of the problem that the layout was made for.
Dims in_problem_order(const Layout& layout, Block block);

}  // namespace einsmith::cpu
