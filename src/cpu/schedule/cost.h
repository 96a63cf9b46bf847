#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/schedule/layout.h"
#include "cpu/schedule/register_tile.h"

namespace einsmith::cpu {

/// The size of a box in each of a layout's loops.
using Box = std::span<const std::int64_t>;

/// How boxes follow each other, and what that is expected to take.
struct Traversal {
  /// The operand whose share of a box changes least often: the loops in which it does not vary are
  /// the innermost.
  int resident = kOutput;
  /// The reduction is split in this many parts, which are summed apart.
  std::int64_t parts = 1;
  double cycles = 0;  // infinite if the box breaks a limit
  /// For each operand, the share of all waiting for memory that is due to it.
  std::array<double, kOperands> traffic = {};
};

/// The cost model, for the boxes of one layout.
class BoxCosts {
 public:
  /// `formula` has its inputs in the layout's order. `may_split` allows more than one part.
  BoxCosts(const Formula& formula, const Layout& layout, const Target& target, int threads,
           bool may_split);

  /// The best traversal.
  [[nodiscard]] Traversal estimate(Box box);

  /// No box does better than this.
  [[nodiscard]] double least_cycles();

 private:
  /// An operand's share of a box, as it lies in memory.
  struct Share {
    double elements = 1;
    double runs = 1;
    double run_bytes = 0;
    double cached_bytes = 0;  // the room it takes in the second cache, conflicts included
  };

  [[nodiscard]] Share share_of(int operand, Box box) const;
  [[nodiscard]] double kernel_cycles(Box box, const std::array<Share, kOperands>& shares);
  [[nodiscard]] double staging_cycles(int operand, Box box, const Share& share) const;
  [[nodiscard]] double fetch_cycles(int operand, const Share& share, double working_bytes) const;
  [[nodiscard]] double crowding(const std::array<Share, kOperands>& shares) const;
  [[nodiscard]] double slowdown_in_place() const;

  const Formula& formula_;
  const Layout& layout_;
  const Target& target_;
  int threads_;
  bool may_split_;
  int lanes_;
  int compute_bytes_;
  RegisterTiler tiler_;
  std::array<std::vector<int>, kOperands> orders_;
  std::array<int, kOperands> element_bytes_ = {};
  std::array<double, kOperands> total_bytes_ = {};
  std::array<bool, kOperands> is_transposed_ = {};  // by staging
  int first_reduced_;
  double slowdown_;
  std::int64_t least_parts_ = 1;
  Plane last_plane_ = {0};
  RegisterTile last_tile_;
};

}  // namespace einsmith::cpu
