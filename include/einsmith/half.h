#pragma once

#include <einsmith/dtype.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace einsmith {

/// An element of a tensor of 16-bit or 8-bit floats. It only converts: from a double to the nearest
/// even value, and to a float exactly. What is too large becomes infinite, or NaN in the type that
/// has no infinity.
template <int kFractionBits, class Bits>
class Half {
 public:
  Half() = default;
  explicit Half(double value) : bits_(std::signbit(value) ? kSign : 0) {
    if (std::isnan(value)) {
      bits_ |= kNan;
      return;
    }
    const double size = std::min(std::abs(value), std::ldexp(1, kBias + 2));
    const int exponent = std::max(size == 0 ? -kBias : std::ilogb(size), 1 - kBias);
    const double units = std::ldexp(size, kFractionBits - exponent);
    int whole = static_cast<int>(units);
    if (units - whole > 0.5 || (units - whole == 0.5 && whole % 2 == 1)) ++whole;
    // The leading 1 of a normal number, and any carry, add to the exponent's field.
    bits_ |= std::min(((exponent + kBias - 1) << kFractionBits) + whole, kOverflow);
  }

  static Half from_bits(Bits bits) { return std::bit_cast<Half>(bits); }
  [[nodiscard]] Bits bits() const { return bits_; }

  operator float() const {
    const int field = (bits_ & kExponent) >> kFractionBits;
    const int fraction = bits_ & ((1 << kFractionBits) - 1);
    const int units = fraction + (field > 0 ? 1 << kFractionBits : 0);
    const float size =
        (bits_ & ~kSign) >= kOverflow
            ? (fraction == 0 ? INFINITY : NAN)
            : std::ldexp(static_cast<float>(units), std::max(field, 1) - kBias - kFractionBits);
    return (bits_ & kSign) != 0 ? -size : size;
  }

 private:
  static constexpr int kSign = 1 << (8 * sizeof(Bits) - 1);
  static constexpr int kExponent = kSign - (1 << kFractionBits);
  static constexpr int kBias = kExponent >> (kFractionBits + 1);
  // In float8_e4m3fn the highest exponent has numbers too, and only its last fraction is NaN.
  static constexpr bool kIsFinite = sizeof(Bits) == 1 && kFractionBits == 3;
  static constexpr int kOverflow = kIsFinite ? kSign - 1 : kExponent;
  static constexpr int kNan = kOverflow | 1 << (kFractionBits - 1);

  Bits bits_;
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;
using Float8E4M3FN = Half<3, std::uint8_t>;
using Float8E5M2 = Half<2, std::uint8_t>;

}  // namespace einsmith
