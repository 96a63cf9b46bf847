#pragma once

#include <cstdint>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

/// Where a box lies.
struct BoxPlace {
  Offsets offsets = {};
  unsigned edges = 0;  // a bit for each ragged loop in whose last, shorter block the box is

  BoxPlace operator+(const BoxPlace& other) const {
    return {offsets + other.offsets, edges | other.edges};
  }
};

/// Numbers the blocks of some loops, the first loop fastest.
class BoxAxis {
 public:
  void add(const Loop& loop, std::int64_t block, unsigned edge);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] BoxPlace at(std::int64_t index) const;

 private:
  struct Cut {
    std::int64_t count;
    Offsets step;
    unsigned edge;
  };

  std::vector<Cut> cuts_;
  std::int64_t size_ = 1;
};

/// The boxes of a schedule, in the order of its traversal: `outer`, then `reduced`, then `inner`.
struct BoxGrid {
  explicit BoxGrid(const Schedule& schedule);

  BoxAxis outer;
  BoxAxis reduced;
  BoxAxis inner;
  std::vector<int> ragged_loops;  // the loop for each bit of `BoxPlace::edges`
};

}  // namespace einsmith::cpu
