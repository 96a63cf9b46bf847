#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "cpu/schedule/layout.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {

/// A size in each of a layout's loops.
using Block = std::span<const std::int64_t>;

/// An operand's share of a block, as it lies in memory: runs of nearly adjacent bytes.
struct Share {
  double elements = 1;
  double runs = 1;
  double run_bytes = 0;  // in whole lines, on average
  double spacing = 0;    // the largest power of two that divides every distance between runs

  [[nodiscard]] double bytes() const { return runs * run_bytes; }
  [[nodiscard]] double lines() const { return bytes() / tuning::kLineBytes; }

  /// The share of it that a cache of this size cannot hold. Runs that lie a power of two apart use
  /// only the sets that one of them does.
  [[nodiscard]] double missing_from(double cache_bytes, double usable) const {
    const double way = cache_bytes / tuning::kCacheWays;
    const double room = runs * std::max(run_bytes, std::min(spacing, way));
    return std::clamp(room / (usable * cache_bytes) - 1, 0.0, 1.0);
  }
};

using Shares = std::array<Share, kOperands>;

/// Measures the operands' shares of the blocks of one layout.
class Footprints {
 public:
  Footprints(const Formula& formula, const Layout& layout);

  [[nodiscard]] Share share(int operand, Block block) const;

  /// The size of the whole operand; 0 if there is none.
  [[nodiscard]] double total_bytes(int operand) const { return total_bytes_[operand]; }
  [[nodiscard]] int element_bytes(int operand) const { return element_bytes_[operand]; }

  [[nodiscard]] bool is_whole(int operand, const Share& share) const {
    return share.elements * element_bytes_[operand] >= total_bytes_[operand];
  }

  /// The loop with the operand's smallest stride, or -1.
  [[nodiscard]] int innermost(int operand) const {
    return orders_[operand].empty() ? -1 : orders_[operand].front();
  }
  /// That with the largest, of an operand that varies.
  [[nodiscard]] int outermost(int operand) const { return orders_[operand].back(); }

 private:
  const std::vector<Loop>& loops_;
  std::array<bool, kOperands> prepacked_;
  std::array<std::vector<int>, kOperands> orders_;
  std::vector<std::pair<int, int>> unpacked_;  // an input, and a loop that only its buffer has
  std::array<int, kOperands> element_bytes_ = {};
  std::array<double, kOperands> total_bytes_ = {};
  std::array<int, kOperands> alignment_ = {};
};

}  // namespace einsmith::cpu
