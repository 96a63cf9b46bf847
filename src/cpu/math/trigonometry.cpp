#include <array>

#include "cpu/math/functions.h"
#include "cpu/math/quadrants.h"

namespace einsmith::cpu::math {
namespace {

// sin(r) = r + r^3 P(r^2) for r <= 0.792; errors 0.09 and 0.04.
constexpr std::array kSin32 = {-0.16666654, 0.008332121, -0.00019509788};
constexpr std::array kSin64 = {-0.16666666666666627,   0.008333333333321136,
                               -0.0001984126982877813, 2.7557313332219715e-06,
                               -2.505070139484481e-08, 1.5893484526587207e-10};
constexpr Polynomial kSin = {kSin32, kSin64};

// cos(r) = 1 + r^2 P(r^2) there; errors 0.03 and 0.04.
constexpr std::array kCos32 = {-0.5, 0.04166662, -0.0013886605, 2.4376423e-05};
constexpr std::array kCos64 = {-0.5,
                               0.04166666666666645,
                               -0.0013888888888859614,
                               2.480158728286594e-05,
                               -2.755731279888927e-07,
                               2.087554171181504e-09,
                               -1.1351283025331995e-11};
constexpr Polynomial kCos = {kCos32, kCos64};

// tan(r) = r + r^3 P(r^2) there; errors 0.38 and 0.20.
constexpr std::array kTan32 = {0.33333135,  0.13339387,   0.05336204,
                               0.024607956, 0.0028316588, 0.009557657};
constexpr std::array kTan64 = {
    0.33333333333332604,    0.13333333333437997,    0.05396825391558869,    0.02186948987249099,
    0.008863215480995577,   0.003592322058506379,   0.0014545590790787798,  0.0005958957487681756,
    0.0002199451585364054,  0.00014151171500624595, -3.337652731790121e-05, 9.58437818287179e-05,
    -4.830964220356176e-05, 2.1684844525645974e-05};
constexpr Polynomial kTan = {kTan32, kTan64};

// asin(x) = x + x^3 P(x^2) for x <= 0.5; errors 0.10 and 0.15.
constexpr std::array kAsin32 = {0.16666752, 0.074952975, 0.045470368, 0.024179567, 0.0421662};
constexpr std::array kAsin64 = {0.16666666666665408,  0.07500000000336962,   0.04464285682835878,
                                0.030381959136077698, 0.0223717580660245,    0.01735970458435521,
                                0.01388523687268777,  0.012169203983502143,  0.0065280035717294954,
                                0.01952819775936847,  -0.016224159689883035, 0.03191221343986287};
constexpr Polynomial kAsin = {kAsin32, kAsin64};

// atan(x) = x + x^3 P(x^2) for x <= 1; errors 0.32 and 0.37.
constexpr std::array kAtan32 = {-0.33333153, 0.19993773, -0.14211057, 0.1066601,
                                -0.07552225, 0.04321199, -0.01636801, 0.0029207133};
constexpr std::array kAtan64 = {
    -0.3333333333333307,    0.1999999999995145,    -0.14285714282574702,    0.11111111007015526,
    -0.09090907002820889,   0.07692279837461097,   -0.0666640404365357,     0.058805277369612934,
    -0.05253518226963567,   0.04722321168992077,   -0.042191763450708034,   0.03664186019937871,
    -0.029903781608349705,  0.02198476283612032,   -0.013900478275222278,   0.007196447531888991,
    -0.0028848909036652977, 0.0008313124816651931, -0.00015215891081290546, 1.322488679683611e-05};
constexpr Polynomial kAtan = {kAtan32, kAtan64};

Real odd_series(const Polynomial& series, const Real& x, const Real& square) {
  return product_plus(x * square, series(square), x);
}

Real is_even(const Real& count) { return same_bits(count & count.with_bits(1), 0); }

/// A sign bit from bit 1 of the count.
Real sign_of_half_turn(const Real& count) { return sign_of(count << count.by_type(30, 62)); }

/// `asin(size)`, or where the size is `large`, `acos(size) / 2`.
Real folded_asin(const Real& size, const Real& large) {
  const Real square = select(large, minus_product(0.5, size, 0.5), size * size);
  return odd_series(kAsin, select(large, sqrt(square), size), square);
}

/// `quarters * pi / 2 - angle`
Real complement(const Real& angle, double quarters = 1) {
  const Wide unit = half_pi(angle);
  return product_plus(angle.like(quarters), unit.low,
                      product_minus(angle.like(quarters), unit.high, angle));
}

/// The angle of a point whose coordinates are not negative, from the lesser over the greater.
Real angle_of(const Real& ratio, const Real& steep) {
  const Real angle = odd_series(kAtan, ratio, ratio * ratio);
  return select(steep, complement(angle), angle);
}

}  // namespace

SinCos sin_cos(const Real& x) {
  const auto [count, r] = count_quadrants(abs(x));
  const Real square = r * r;
  const Real sine = odd_series(kSin, r, square);
  const Real cosine = product_plus(square, kCos(square), 1);
  const Real even = is_even(count);
  return {select(even, sine, cosine) ^ (sign_of_half_turn(count) ^ sign_of(x)),
          select(even, cosine, sine) ^ sign_of_half_turn(add_bits(count, x.with_bits(1)))};
}

Real tan(const Real& x) {
  const auto [count, r] = count_quadrants(abs(x));
  const Real tangent = odd_series(kTan, r, r * r);
  return select(is_even(count), tangent, -1 / tangent) ^ sign_of(x);
}

Real asin(const Real& x) {
  const Real size = abs(x);
  const Real large = size > 0.5;
  const Real angle = folded_asin(size, large);
  return select(large, complement(angle + angle), angle) | sign_of(x);
}

Real acos(const Real& x) {
  const Real size = abs(x);
  const Real large = size > 0.5;
  const Real angle = folded_asin(size, large);
  const Real twice = angle + angle;
  return select(large, select(x > 0, twice, complement(twice, 2)), complement(angle | sign_of(x)));
}

Real atan(const Real& x) {
  const Real size = abs(x);
  return angle_of(at_most(size, 1) / at_least(size, 1), size > 1) | sign_of(x);
}

Real atan2(const Real& y, const Real& x) {
  const Real width = abs(x);
  const Real height = abs(y);
  const Real steep = height > width;
  const Real quotient = select(steep, width, height) / select(steep, height, width);
  // Two zeros and two infinities have no quotient.
  const Real ratio = select(is_equal(width, height), (width > 0) & 1, quotient);
  const Real angle = angle_of(ratio, steep);
  return select((sign_of(x) | 1) < 0, complement(angle, 2), angle) | sign_of(y);
}

}  // namespace einsmith::cpu::math
