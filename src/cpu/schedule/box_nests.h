#pragma once

#include <array>
#include <optional>

#include "cpu/kernels/nest.h"
#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

using BufferShapes = std::array<BufferShape, kOperands>;

/// What runs for one box.
struct BoxNests {
  Nest compute;
  /// For each staged operand, the copy into its buffer or, for the output, out of it.
  std::array<std::optional<Nest>, kOperands> copies;
};

/// `box` is the schedule's, or one at an edge, which is smaller.
BoxNests make_box_nests(const Formula& formula, const Schedule& schedule,
                        const BufferShapes& buffers, Box box, const Target& target);

}  // namespace einsmith::cpu
