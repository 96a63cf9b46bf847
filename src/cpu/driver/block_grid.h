#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

/// Where a block lies.
struct BlockPlace {
  Offsets offsets = {};
  unsigned edges = 0;      // a bit for each ragged loop in whose last, shorter block the block is
  std::int64_t depth = 0;  // how much deeper in a `planner::Triangle` it begins than the first

  BlockPlace operator+(const BlockPlace& other) const {
    return {offsets + other.offsets, edges | other.edges, depth + other.depth};
  }
};

/// Numbers the blocks of some loops, the first loop fastest.
class BlockAxis {
 public:
  /// `step` and `rise`, which is of the depth, lead from one block to the next.
  void add(std::int64_t count, const Offsets& step, unsigned edge, std::int64_t rise = 0);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] BlockPlace at(std::int64_t index) const;

 private:
  struct Cut {
    std::int64_t count;
    Offsets step;
    unsigned edge;
    std::int64_t rise;
  };

  std::vector<Cut> cuts_;
  std::int64_t size_ = 1;
};

/// From one block of a loop to the next, in the operands as they lie.
Offsets step_of(const Loop& loop, std::int64_t block);

/// The blocks of a schedule, in the order of its traversal: `outer`, then `reduced`, then `inner`.
struct BlockGrid {
  /// `formula` has its inputs in the layout's order. It is needed only for the places of prepacked
  /// inputs, which are those of their packed blocks. `slopes` are those of a triangle, if any.
  explicit BlockGrid(const Schedule& schedule, const Formula* formula = nullptr,
                     std::span<const std::int64_t> slopes = {});

  BlockAxis outer;
  BlockAxis reduced;
  BlockAxis inner;
  std::vector<int> ragged_loops;  // the loop for each bit of `BlockPlace::edges`
};

}  // namespace einsmith::cpu
