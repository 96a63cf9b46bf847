#pragma once

#include <array>
#include <optional>

#include "cpu/kernels/nest.h"
#include "cpu/schedule/drain.h"
#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

using BufferShapes = std::array<BufferShape, kOperands>;

/// What runs for one box.
struct BoxNests {
  Nest compute;
  /// For each staged operand, the copy into its buffer or, for the output, out of it.
  std::array<std::optional<Nest>, kOperands> copies;
  Drain drain;

  /// The nest that stores to the output itself.
  [[nodiscard]] const Nest& last() const { return copies[kOutput] ? *copies[kOutput] : compute; }
};

/// Whether each tile of the nest stores whole, aligned units of so many bytes, if its output starts
/// on one.
bool stores_whole_units(const Nest& nest, int unit, const Target& target);

/// `box` is the schedule's, or one at an edge, which is smaller.
BoxNests make_box_nests(const Formula& formula, const Schedule& schedule,
                        const BufferShapes& buffers, Box box, const Target& target);

}  // namespace einsmith::cpu
