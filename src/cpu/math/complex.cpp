#include "cpu/math/complex.h"

#include <cmath>
#include <numbers>
#include <vector>

#include "cpu/math/functions.h"

namespace einsmith::cpu::math::complex {
namespace {

/// Lane n of the result is lane `source(n, lanes)` of a followed by b.
template <class Source>
Real shuffle(const Real& a, const Real& b, Source source) {
  const int bytes = size_of(a.type());
  const int lanes = a.builder().vector_bytes() / bytes;
  std::vector<std::uint8_t> sources(lanes);
  for (int n = 0; n < lanes; ++n) sources[n] = source(n, lanes);
  return a.like(a.builder().shuffle(bytes, a.vector(), b.vector(), sources));
}

/// The real parts of one vector, and the imaginary parts of another.
Real combine(const Real& real, const Real& imag) {
  return shuffle(real, imag, [](int n, int lanes) { return n + n % 2 * lanes; });
}

Real one(const Real& model) { return combine(model.like(1), model.like(0)); }

/// The size of the larger part, in both.
Real larger_part(const Real& z) {
  const Real sizes = abs(z);
  return at_least(sizes, swap_parts(sizes));
}

Real has_infinity(const Real& z) {
  const Real infinite = is_equal(abs(z), kInfinity);
  return infinite | swap_parts(infinite);
}

/// Chooses by the size of a number. If it is neither large nor small, its square is far from both
/// ends of the range. So is that of any other after a division or a multiplication by 2^`shift()`.
class Magnitude {
 public:
  explicit Magnitude(const Real& z) : Magnitude(larger_part(z), z.by_type(0x1p40, 0x1p400)) {}

  [[nodiscard]] int shift() const { return large_.by_type(100, 700); }

  [[nodiscard]] Real choose(double if_large, double if_small, double otherwise) const {
    return select(large_, if_large, select(small_, if_small, otherwise));
  }

  /// The factor that brings the number into the middle of the range, to a power.
  [[nodiscard]] Real factor(double power = 1) const {
    return choose(std::exp2(-shift() * power), std::exp2(shift() * power), 1);
  }

 private:
  Magnitude(const Real& size, double limit) : large_(size > limit), small_(size < 1 / limit) {}

  Real large_;
  Real small_;
};

Real plain_modulus(const Real& z) {
  const Real squares = z * z;
  return sqrt(squares + swap_parts(squares));
}

Real exponential(const Real& z) {
  const Real x = repeat_part(z, 0);
  const Real y = repeat_part(z, 1);
  const SinCos turn = sin_cos(y);
  const Real value = exp_times(x, combine(turn.cos, turn.sin));
  // Where the angle is unknown, an infinite x still decides the size.
  const Real unknown = is_nan(value) & is_equal(abs(x), kInfinity);
  const Real limit = (x > 0) & combine(x, value);
  return select(combine(x.like(0), is_equal(y, 0)), y, select(unknown, limit, value));
}

Real logarithm(const Real& z) {
  const Magnitude magnitude(z);
  const Real scaled = z * magnitude.factor();
  // Near 1, the logarithm depends on the last bits of the squares and of their sum.
  const Real squares = scaled * scaled;
  const Real errors = product_minus(scaled, scaled, squares);
  const Real others = swap_parts(squares);
  const Real sum = squares + others;
  const Real lost = at_least(squares, others) - sum + at_most(squares, others);
  const Real correction = ((errors + swap_parts(errors) + lost) / sum) & (sum > 0);
  const double step = magnitude.shift() * std::numbers::ln2;
  const Real real = product_plus(log(sum) + correction, 0.5, magnitude.choose(step, -step, 0));
  return combine(select(has_infinity(z), kInfinity, real),
                 atan2(repeat_part(z, 1), repeat_part(z, 0)));
}

Real square_root(const Real& z) {
  const Magnitude magnitude(z);
  const Real scaled = z * magnitude.factor();
  const Real x = repeat_part(z, 0);
  const Real y = repeat_part(z, 1);
  const Real mean = (abs(repeat_part(scaled, 0)) + plain_modulus(scaled)) * 0.5;
  const Real larger = select(has_infinity(z), kInfinity, sqrt(mean) * magnitude.factor(-0.5));
  const Real lesser = (abs(y) / (larger + larger)) & differs(larger, 0);
  const Real sizes = select(x < 0, combine(lesser, larger), combine(larger, lesser));
  return select(is_equal(abs(y), kInfinity), kInfinity, sizes) | combine(z.like(0), sign_of(z));
}

}  // namespace

Real repeat_part(const Real& z, int part) {
  return shuffle(z, z, [&](int n, int) { return (n & ~1) + part; });
}

Real swap_parts(const Real& z) {
  return shuffle(z, z, [](int n, int) { return n ^ 1; });
}

Real negate_part(const Real& z, int part) {
  const int bytes = size_of(z.type());
  std::vector<std::uint8_t> signs(2 * bytes, 0);
  signs[(part + 1) * bytes - 1] = 0x80;
  return z ^ z.like(z.builder().constant(signs));
}

Real differ(const Real& a, const Real& b) {
  const Real parts = differs(a, b);
  return parts | swap_parts(parts);
}

Real multiply(const Real& a, const Real& b) {
  const Real by_real = repeat_part(a, 0) * b;
  return by_real + negate_part(swap_parts(repeat_part(a, 1) * b), 0);
}

// Smith's method, on numbers that are first moved away from the ends of the range.
Real divide(const Real& a, const Real& b) {
  const auto factor_for = [](const Real& z) {
    const Real size = larger_part(z);
    return select(size > z.by_type(0x1p126, 0x1p1022), 0.5,
                  select(size < z.by_type(0x1p-90, 0x1p-960), 0x1p60, 1));
  };
  const Real a_factor = factor_for(a);
  const Real b_factor = factor_for(b);
  const Real top = a * a_factor;
  const Real turned = negate_part(swap_parts(top), 1);
  const Real bottom = b * b_factor;
  const Real x = repeat_part(bottom, 0);
  const Real y = repeat_part(bottom, 1);
  const Real steep = abs(y) > abs(x);
  const Real larger = select(steep, y, x);
  const Real lesser = select(steep, x, y);
  const Real ratio = (lesser / larger) & differs(lesser, 0);
  const Real numerator =
      product_plus(select(steep, top, turned), ratio, select(steep, turned, top));
  // As in NumPy, the signs of a divisor of 0 do not count.
  return numerator / (product_plus(lesser, ratio, larger) + 0.0) * (b_factor / a_factor);
}

Real power(const Real& a, const Real& b) {
  const Real value = exponential(multiply(b, logarithm(a)));
  const Real of_zero = unless(repeat_part(b, 0) > 0, a.with_bits(~std::uint64_t{0}));  // 0 or NaN
  return select(differ(b, 0), select(differ(a, 0), value, of_zero), one(a));
}

Real modulus(const Real& z) {
  const Magnitude magnitude(z);
  const Real size = plain_modulus(z * magnitude.factor()) * magnitude.factor(-1);
  return select(has_infinity(z), kInfinity, size);
}

Real apply(core::Op op, const Real& z) {
  if (op == core::Op::reciprocal) return divide(one(z), z);
  if (op == core::Op::exp) return exponential(z);
  return op == core::Op::log ? logarithm(z) : square_root(z);
}

}  // namespace einsmith::cpu::math::complex
