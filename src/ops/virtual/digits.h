#pragma once

// An axis that is cut evenly is several axes, its digits. With cuts at all of its divisors, a
// coordinate has one stride for each digit, and so describes a strided view.

#include <einsmith/coordinate.h>

#include <cstdint>
#include <vector>

namespace einsmith::virtuals {

/// `index / unit % extent`, for the index of `axis`.
struct Digit {
  int axis;
  std::int64_t axis_extent;
  std::int64_t unit;
  std::int64_t extent;
};

/// The fewest digits of an axis that serve all of `terms`, the most significant first. Throws if
/// there are none, as for the divisors 4 and 6.
std::vector<Digit> digits_of(int axis, std::int64_t extent,
                             const std::vector<Coordinate::Term>& terms);

/// How far the coordinate moves when the digit grows by one.
std::int64_t stride_of(const Coordinate& coordinate, const Digit& digit);

}  // namespace einsmith::virtuals
