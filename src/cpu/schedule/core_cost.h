#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "cpu/schedule/footprint.h"
#include "cpu/schedule/layout.h"
#include "cpu/schedule/register_tile.h"

namespace einsmith::cpu {

/// The time of two things that go on at once, but for a share of the shorter.
constexpr double overlap(double a, double b, double unhidden) {
  return a > b ? a + unhidden * b : b + unhidden * a;
}

/// The cycles that one box's kernels take, with its data in the second cache.
class CoreCosts {
 public:
  CoreCosts(const Formula& formula, const Layout& layout, const Target& target);

  /// For the kernel that computes: its instructions alone, and with its waits for the caches.
  [[nodiscard]] double arithmetic_cycles(Box box, double outputs);
  [[nodiscard]] double kernel_cycles(Box box, const Shares& shares);

  /// If the latest box's kernel walks an operand in a few long streams, which the CPU's own
  /// prefetchers follow, how many those are; else 0.
  [[nodiscard]] double followed_streams(int operand, Box box, const Share& share) const;

  /// The output's share of one tile of the latest box.
  [[nodiscard]] Share output_tile() const;

  /// To copy an operand's share to or from its buffer; 0 if it is not staged.
  [[nodiscard]] double staging_cycles(int operand, Box box, const Share& share) const;

  [[nodiscard]] const Footprints& footprints() const { return footprints_; }

  /// How many terms of each sum a box has.
  [[nodiscard]] double terms(Box box) const;

 private:
  [[nodiscard]] double register_tile_cycles(Box box, double outputs);
  [[nodiscard]] double reload_cycles(int operand, Box box, const Share& in_memory) const;

  const Layout& layout_;
  const Target& target_;
  const Costs& costs_;
  Footprints footprints_;
  RegisterTiler tiler_;
  OperandList inputs_;
  int lanes_;
  std::array<int, kOperands> staged_bytes_ = {};
  std::array<double, kOperands> expression_cycles_ = {};  // for a vector
  int first_reduced_;
  double all_terms_;
  std::vector<std::pair<Plane, RegisterTile>> known_tiles_;
  std::vector<std::int64_t> sliver_;  // one tile of the latest box, with all the box's terms
};

}  // namespace einsmith::cpu
