#include "cpu/math/quadrants.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

namespace einsmith::cpu::math {
namespace {

// pi / 2 as the sum of three numbers, each the nearest to what the earlier ones leave.
constexpr std::array kHalfPi32 = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
constexpr std::array kHalfPi64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                  -0x1.f1976b7ed8fbcp-110};

// The bits of 2 / pi after the point.
constexpr std::array<std::uint64_t, 20> kTwoOverPi = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
    0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab, 0xf0cfbc209af4361d};

/// How 2 / pi is cut into digits for a type. `digits` of them reach from the units of a product to
/// far below the least rest that any angle has: 2^-30 for f32, and 2^-61 for f64.
struct Radix {
  int bits = 0;
  int digits = 0;
};

/// Digit n is a whole number, of weight 2^(-bits * (n + 1)).
template <class T>
std::vector<std::uint8_t> digit_table(int bits, int count) {
  std::vector<std::uint8_t> table;
  for (int n = 0; n < count; ++n) {
    std::uint64_t digit = 0;
    for (int bit = n * bits; bit < (n + 1) * bits; ++bit) {
      digit = 2 * digit + (kTwoOverPi.at(bit / 64) >> (63 - bit % 64) & 1);
    }
    const auto bytes = std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(static_cast<T>(digit));
    table.insert(table.end(), bytes.begin(), bytes.end());
  }
  return table;
}

/// A sum modulo 4 in fixed point. Its first two parts are exact.
class Turns {
 public:
  Turns(const Real& model, int bits)
      : bits_(bits), parts_{model.like(0), model.like(0), model.like(0)} {}

  /// `term` is below 2^`size` in size.
  void add(Real term, int size) {
    if (size > 1) term = minus_product(term, round(term * 0.25), 4);
    for (int n = 0; n < 2; ++n) {
      if (size < -bits_ * (n + 1)) continue;
      const double rounder = std::ldexp(term.rounder(), -bits_ * (n + 1));
      const Real upper = term + rounder - rounder;
      parts_[n] = parts_[n] + upper;
      term = term - upper;
    }
    parts_[2] = parts_[2] + term;
  }

  [[nodiscard]] Quadrants quadrants() const {
    const double rounder = parts_[0].rounder();
    const Real count = parts_[0] + rounder;
    const Real first = parts_[0] - (count - rounder);
    const Real high = first + parts_[1];
    const Real low = first - high + parts_[1] + parts_[2];
    const Wide unit = half_pi(high);
    const Real rest = product_plus(high, unit.low, low * unit.high);
    return {count, product_plus(high, unit.high, rest)};
  }

 private:
  int bits_;
  std::array<Real, 3> parts_;
};

/// Payne and Hanek's method: the first digits of 2 / pi give only whole turns, and are skipped.
Quadrants count_many_quadrants(const Real& angle) {
  const auto [bits, digits] = angle.by_type(Radix{20, 6}, Radix{48, 5});
  const int precision = angle.fraction_bits() + 1;
  const double rounder = angle.rounder();
  const Real exponent =
      ((angle >> angle.fraction_bits()) | rounder) - (rounder + angle.exponent_bias());
  const Real skipped =
      at_least(round((exponent - (precision + 0.5)) * (1.0 / bits), ir::Rounding::down), 0);
  const Real shift = product_plus(skipped, bits, rounder) << angle.fraction_bits();
  const Real scaled = subtract_bits(angle, shift);  // below 2^(precision + bits + 1)

  const int count = (angle.exponent_bias() - precision) / bits + digits;
  const auto table = angle.by_type(digit_table<float>, digit_table<double>)(bits, count);
  const Real first = (skipped + rounder) & angle.with_bits(0xff);
  Turns turns(angle, bits - 2);
  for (int n = 0; n < digits; ++n) {
    const Real index = add_bits(first, angle.with_bits(n));
    const Real digit = angle.like(
        angle.builder().lookup(angle.by_type(DType::i32, DType::i64), table, index.vector()));
    const Real factor = digit * std::ldexp(1, -bits * (n + 1));
    const Real high = scaled * factor;
    const int size = precision + bits + 1 - bits * n;
    turns.add(high, size);
    turns.add(product_minus(scaled, factor, high), size - precision);
  }
  return turns.quadrants();
}

}  // namespace

Wide half_pi(const Real& model) {
  const auto parts = model.by_type(kHalfPi32, kHalfPi64);
  return {parts[0], parts[1]};
}

Quadrants count_quadrants(const Real& angle) {
  const auto parts = angle.by_type(kHalfPi32, kHalfPi64);
  const Real count = product_plus(angle, 2 * std::numbers::inv_pi, angle.rounder());
  const Real n = count - angle.rounder();
  // Each step is exact wherever the next one cancels.
  const Real rest =
      minus_product(minus_product(minus_product(angle, n, parts[0]), n, parts[1]), n, parts[2]);

  const Real huge = (angle > angle.by_type(0x1p16, 0x1p40)) & (angle < kInfinity);
  angle.builder().if_any(huge.vector(), [&] {
    const Quadrants many = count_many_quadrants(angle & huge);
    count.assign(select(huge, many.count, count));
    rest.assign(select(huge, many.rest, rest));
  });
  return {count, rest};
}

}  // namespace einsmith::cpu::math
