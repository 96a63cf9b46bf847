#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace einsmith {

/// An element of a tensor of 16-bit floats. It only converts: from a double to the nearest even
/// value, and to a float exactly.
template <int kFractionBits>
class Half {
 public:
  Half() = default;
  explicit Half(double value) : bits_(std::signbit(value) ? kSign : 0) {
    if (std::isnan(value)) {
      bits_ |= kInfinity | 1 << (kFractionBits - 1);
      return;
    }
    const double size = std::min(std::abs(value), std::ldexp(1, kBias + 1));
    const int exponent = std::max(size == 0 ? -kBias : std::ilogb(size), 1 - kBias);
    const double units = std::ldexp(size, kFractionBits - exponent);
    int whole = static_cast<int>(units);
    if (units - whole > 0.5 || (units - whole == 0.5 && whole % 2 == 1)) ++whole;
    // The leading 1 of a normal number, and any carry, add to the exponent's field.
    bits_ |= ((exponent + kBias - 1) << kFractionBits) + whole;
  }

  static Half from_bits(std::uint16_t bits) { return std::bit_cast<Half>(bits); }
  [[nodiscard]] std::uint16_t bits() const { return bits_; }

  operator float() const {
    const int field = (bits_ & kInfinity) >> kFractionBits;
    const int fraction = bits_ & ((1 << kFractionBits) - 1);
    const int units = fraction + (field > 0 ? 1 << kFractionBits : 0);
    const float size =
        (bits_ & kInfinity) == kInfinity
            ? (fraction == 0 ? INFINITY : NAN)
            : std::ldexp(static_cast<float>(units), std::max(field, 1) - kBias - kFractionBits);
    return (bits_ & kSign) != 0 ? -size : size;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kInfinity = kSign - (1 << kFractionBits);
  static constexpr int kBias = kInfinity >> (kFractionBits + 1);

  std::uint16_t bits_;
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;

}  // namespace einsmith
