#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "cpu/kernels/bound_nest.h"

namespace einsmith::cpu {

/// Runs only those micro-tiles of a block's nest that a triangle needs. The kernel is the block's
/// own, with other counts for its loops.
class TrimmedNest {
 public:
  /// `emitted` is what the kernel was made from, and `loops` are its loops with their true extents
  /// and strides. `slopes` are as in `planner::Triangle`, for those loops. With `writes_all`, the
  /// other micro-tiles run too, but with hardly any terms.
  TrimmedNest(Nest emitted, std::vector<Loop> loops, std::vector<std::int64_t> slopes,
              bool writes_all, const Target& target);
  ~TrimmedNest();
  TrimmedNest(const TrimmedNest&) = delete;
  TrimmedNest& operator=(const TrimmedNest&) = delete;

  /// `whole` runs the same nest untrimmed. `depth` is that of the block's first element.
  void run(const BoundNest& whole, const NestArguments& arguments, std::int64_t depth) const;

 private:
  static constexpr int kMostTrimmedLoops = 4;
  class Pass;

  /// A kernel always runs what whole micro-tiles leave of a loop. This one does not, for the
  /// trimmed loops that have a bit. Most products are never triangles, so it is made on first use.
  [[nodiscard]] const BoundNest& without_remainders(unsigned bits) const;

  Nest emitted_;
  std::vector<Loop> loops_;
  std::vector<std::int64_t> slopes_;
  std::vector<int> nesting_;
  std::vector<int> trimmed_;  // the steepest loop first
  bool writes_all_;
  Target target_;
  mutable std::array<std::atomic<const BoundNest*>, 1 << kMostTrimmedLoops> made_ = {};
};

}  // namespace einsmith::cpu
