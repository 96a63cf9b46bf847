#pragma once

#include <einsmith/export.h>

#include <cstdint>
#include <vector>

namespace einsmith {

/// A position in a tensor's storage, in lines. A policy gets one that stands for all the positions
/// of its tensor at once, and may compute others from it. `/` and `%` round down. They throw unless
/// they cut the product's axes evenly, as they do with a stride or a divisor of an extent.
class EINSMITH_EXPORT Coordinate {
 public:
  Coordinate(std::int64_t position = 0) : offset_(position) {}

  /// Over all that it stands for.
  [[nodiscard]] std::int64_t min() const;
  [[nodiscard]] std::int64_t max() const;

  friend Coordinate operator+(const Coordinate& a, const Coordinate& b) { return a.plus(b); }
  friend Coordinate operator-(const Coordinate& a, const Coordinate& b) { return a + b * -1; }
  friend Coordinate operator*(const Coordinate& a, std::int64_t b) { return a.times(b); }
  friend Coordinate operator*(std::int64_t a, const Coordinate& b) { return b.times(a); }
  friend Coordinate operator/(const Coordinate& a, std::int64_t b) { return a.over(b); }
  friend Coordinate operator%(const Coordinate& a, std::int64_t b) { return a - a / b * b; }

  /// For the library's use: `weight * (index / divisor)`, for the index of one axis of the product.
  struct Term {
    int axis;
    std::int64_t extent;
    std::int64_t divisor;  // divides the extent
    std::int64_t weight;
  };
  explicit Coordinate(const Term& term);
  [[nodiscard]] const std::vector<Term>& terms() const { return terms_; }
  [[nodiscard]] std::int64_t offset() const { return offset_; }

 private:
  [[nodiscard]] Coordinate plus(const Coordinate& other) const;
  [[nodiscard]] Coordinate times(std::int64_t factor) const;
  [[nodiscard]] Coordinate over(std::int64_t divisor) const;

  std::vector<Term> terms_;  // one for each axis and divisor, and none that is always 0
  std::int64_t offset_ = 0;
};

}  // namespace einsmith
