#pragma once

#include <cstddef>
#include <cstdint>

namespace einsmith::planner::order {

/// SplitMix64. The standard library's distributions differ between its makers.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  /// From 0 to just under 1.
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  std::size_t below(std::size_t count) { return (bits() >> 32) * count >> 32; }

 private:
  std::uint64_t state_;
};

}  // namespace einsmith::planner::order
