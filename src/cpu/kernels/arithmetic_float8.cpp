// The part of `Arithmetic` that converts the float8 types.

#include <cmath>

#include "cpu/kernels/arithmetic.h"

namespace einsmith::cpu {

// Each byte becomes an f16, which the CPU widens, subnormal or not. No step carries out of its 16
// bits, so two share each lane of i32.
TypedVector Arithmetic::widen_float8(TypedVector value) {
  const math::Real bytes =
      floats({builder_.convert(DType::u16, DType::u8, value.vector), DType::f32});
  const auto widened = [&](const math::Real& halves) {
    return halves.like(builder_.convert(DType::f32, DType::f16, halves.vector()));
  };
  if (value.dtype == DType::f8_e5m2) return {widened(bytes << 8).vector(), DType::f32};

  // With the fraction in its place, the sign lies in the highest bit of f16's exponent, and adding
  // that bit to itself moves it up. Only a NaN, which is all ones, carries into the bit when it is
  // incremented, and so leaves it set.
  const math::Real shifted = bytes << 7;
  const math::Real top =
      add_bits(shifted, bytes.with_bits(0x00800080)) & bytes.with_bits(0xc000c000);
  constexpr double kBetweenBiases = 1 << (15 - 7);
  return {(widened(add_bits(shifted, top)) * kBetweenBiases).vector(), DType::f32};
}

TypedVector Arithmetic::round_to_float8(const math::Real& x, DType float8) {
  const bool has_infinity = float8 == DType::f8_e5m2;
  const int dropped_bits = x.fraction_bits() - (has_infinity ? 2 : 3);
  const double least_normal = has_infinity ? 0x1p-14 : 0x1p-6;
  // This would follow the largest number, so it gives the bits of infinity, or else of NaN.
  const double overflow = has_infinity ? 65536 : 480;

  const math::Real size = at_most(x.like(overflow), abs(x));  // a NaN overflows too
  const math::Real power = at_least(size & math::kInfinity, least_normal);
  // The sum rounds to float8's last place, and its low bits count those units. The leading 1 of a
  // normal number, and any carry, add to the exponent's field.
  const math::Real units = product_plus(power, std::ldexp(1, dropped_bits), size);
  math::Real bits = add_bits(units, subtract_bits(power, least_normal) >> dropped_bits);
  if (has_infinity) bits = bits | (is_nan(x) & x.with_bits(2));
  return {builder_.convert(DType::u8, DType::i32, (bits | (sign_of(x) >> 24)).vector()), float8};
}

}  // namespace einsmith::cpu
