#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cpu/kernels/bound_nest.h"

namespace einsmith::cpu {

/// For each loop of a problem, a bit for each operand whose stride there varies from call to call.
using VaryingStrides = std::vector<std::uint8_t>;

/// For each operand of a nest, the problem's operand that it is, or -1 for a buffer.
using OperandSources = std::array<int, kOperands>;

/// A nest whose kernel serves many sizes. It takes the extents of its variable loops at run time,
/// and the strides that vary, even within a micro-tile.
class ResizableNest {
 public:
  ResizableNest() = default;
  /// The nest was made for a block of a problem that stands for those sizes. `block` has that
  /// block's extent in each of the problem's loops.
  ResizableNest(Nest nest, std::span<const std::int64_t> block, const VaryingStrides& varying,
                const OperandSources& sources, const Target& target);

  /// For a block of a problem with these loops. Unbound if there is no nest.
  [[nodiscard]] BoundNest bind(std::span<const Loop> problem,
                               std::span<const std::int64_t> block) const;

  /// The nest itself for such a block. Its variable loops still end in their smaller micro-tiles.
  [[nodiscard]] Nest resized(std::span<const Loop> problem,
                             std::span<const std::int64_t> block) const;

  /// Its loops alone.
  [[nodiscard]] std::vector<Loop> loops_for(std::span<const Loop> problem,
                                            std::span<const std::int64_t> block) const;
  /// What the kernel was made from.
  [[nodiscard]] const Nest& emitted() const { return emitted_; }

 private:
  struct VaryingStride {
    int loop;
    int operand;
    int source;
  };

  Nest nest_;  // the extent of a variable loop is that for one point of the problem's loop
  Nest emitted_;
  std::vector<int> nesting_;
  std::vector<VaryingStride> varying_;  // by operand, and then by loop
  std::size_t words_of_levels_ = 0;
  std::size_t words_ = 0;
  std::shared_ptr<const Kernel> kernel_;
};

}  // namespace einsmith::cpu
