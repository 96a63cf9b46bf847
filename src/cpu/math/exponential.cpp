#include <array>
#include <cmath>
#include <numbers>

#include "cpu/math/functions.h"

namespace einsmith::cpu::math {
namespace {

// expm1(r) = r + r^2 P(r) for |r| <= 0.3467; errors 0.29 and 0.30.
constexpr std::array kExp32 = {0.49999997, 0.16666543, 0.0416672, 0.008366537, 0.0013882557};
constexpr std::array kExp64 = {
    0.5000000000000006,    0.16666666666666588,   0.04166666666657656,    0.008333333333389677,
    0.0013888888931633126, 0.0001984126971879355, 2.4801505186188257e-05, 2.7557407656128094e-06,
    2.762607460560605e-07, 2.5053769302665177e-08};
constexpr Polynomial kExp = {kExp32, kExp64};

// expm1(2r) / 2 = r + r^2 P(r) for half that range.
constexpr auto at_twice(auto coefficients) {
  for (double factor = 1; double& coefficient : coefficients) coefficient *= factor *= 2;
  return coefficients;
}
constexpr std::array kHalfExpOfTwice32 = at_twice(kExp32);
constexpr std::array kHalfExpOfTwice64 = at_twice(kExp64);
constexpr Polynomial kHalfExpOfTwice = {kHalfExpOfTwice32, kHalfExpOfTwice64};

// exp(r) = 1 + r + r^2 P(r) there, with a term less; error 1.77.
constexpr std::array kQuickExp32 = {0.4999923, 0.16667116, 0.04189028, 0.008312509};
constexpr Polynomial kQuickExp = {kQuickExp32, kExp64};

// sinh(x) = x + x^3 P(x^2) for x <= 1; errors 0.43 and 0.09.
constexpr std::array kSinh32 = {0.16666716, 0.008330284, 0.00020372198};
constexpr std::array kSinh64 = {
    0.16666666666666669,    0.008333333333333148,   0.00019841269841431875, 2.7557319157070904e-06,
    2.5052123136840037e-08, 1.6057259762061858e-10, 7.758748947025707e-13};
constexpr Polynomial kSinh = {kSinh32, kSinh64};

// erf(x) = x + x P(x^2) for x <= 1; errors 0.04 and 0.21.
constexpr std::array kErf32 = {0.12837917,  -0.37612626,   0.112835854, -0.026853813,
                               0.005188328, -0.0008010198, 7.853874e-05};
constexpr std::array kErf64 = {
    0.12837916709551256,     -0.3761263890318352,    0.11283791670944185,
    -0.0268661706431114,     0.0052239776061178056,  -0.0008548325929278901,
    0.0001205529357575988,   -1.492471227900077e-05, 1.6447131277119013e-06,
    -1.6206311445952237e-07, 1.3710970201405686e-08, -7.779449191863819e-10};
constexpr Polynomial kErf = {kErf32, kErf64};

// erf(x) = 1 - exp(P(x - 1)) for x from 1 to 4, or to 6 for f64; errors 0.16 and 0.14.
constexpr std::array kLogErfc32 = {-1.8496056,   -2.6389668,    -0.8431176,   -0.041503493,
                                   0.0098954495, -0.0018293745, 0.00018637654};
constexpr std::array kLogErfc64 = {
    -1.8496055099332482,     -2.6389675142347775,    -0.8431072563593306,   -0.04156109802667674,
    0.010033825195097013,    -0.001977901310582613,  0.000237316797421038,  2.6295382954174155e-05,
    -2.7197241490097993e-05, 9.669089010437127e-06,  -2.12973219317237e-06, 2.0324957169608474e-07,
    5.88193463748485e-08,    -3.369199671268599e-08, 8.597088372698777e-09, -1.332610303746658e-09,
    1.2070924983043517e-10,  -4.928594525491389e-12};
constexpr Polynomial kLogErfc = {kLogErfc32, kLogErfc64};

// erfc(x) = t exp(P(t - 1/2) - x^2) / 2, where t = 2 / (x + 2), for x from 0 to where it vanishes;
// errors 0.50 and 0.50.
constexpr std::array kErfc32 = {0.021353103,  1.3452864,  0.18937089,  -0.37515962,
                                -0.15781862,  0.28208098, 0.109487735, -0.29232246,
                                -0.012239553, 0.258951,   -0.13638824};
constexpr std::array kErfc64 = {
    0.021353096503253084,  1.3452864479553144,  0.1893732273675569,   -0.3751648818498458,
    -0.1579630298472152,   0.28239803388820467, 0.11257174623416587,  -0.30026400398102987,
    -0.037439122549125924, 0.344923675453836,   -0.09598692976106929, -0.3569750078504655,
    0.29250250158310953,   0.26008534096732583, -0.49517037559742527, 0.00435778508734656,
    0.5662329559657137,    -0.3866149195873759, -0.36415601649075346, 0.6646310891714782,
    -0.0534696680004941,   -0.5871377219417527, 0.32970620246485677,  0.22941580328108835,
    -0.20679213621383355};

// erfc(x / √2) / 2 = t exp(P(t - 1/2) - x^2 / 2) / 4, where t = 4 / (x + 4); errors 0.65 and 0.27.
constexpr std::array kNormalTail32 = {-0.28065994,  1.6097142,   0.7546956, 0.06565507,
                                      -0.3686013,   -0.2961753,  0.1359242, 0.36773127,
                                      -0.013042243, -0.38854763, 0.1796747};
constexpr std::array kNormalTail64 = {
    -0.2806599448474549, 1.6097143118315371,   0.7546946912070146,   0.06562495520726679,
    -0.3685091445000755, -0.29502211426422287, 0.13219773526249007,  0.3522375277146339,
    0.04919887628452599, -0.3428155499543121,  -0.1981809149732038,  0.2907737366657733,
    0.3154074535574156,  -0.20743532779458904, -0.3937154524019442,  0.10292502656526717,
    0.4241336357687334,  0.010522508810240598, -0.40241711327816704, -0.11229908603297652,
    0.337628994778346,   0.15944867755987926,  -0.24633398857183741, -0.10275373539989266,
    0.12382503951281591};

/// `t exp(P(t - 1/2) - rate x^2) / knee`, where `t = knee / (x + knee)`.
struct Tail {
  Polynomial series;
  double knee;
  double rate;
  std::array<double, 2> slope;  // a line near t times the derivative of its logarithm by t
};
constexpr Tail kErfc = {{kErfc32, kErfc64}, 2, 1, {1, 1.3}};
constexpr Tail kNormalTail = {{kNormalTail32, kNormalTail64}, 4, 0.5, {0.7, 2.4}};

/// `x = n * log(2) + rest`
struct Reduced {
  Real count;  // its lowest bits hold n plus an offset
  Real rest;
};

Reduced reduce(const Real& x, int offset) {
  const Real count = product_plus(x, std::numbers::log2e, x.rounder() + offset);
  const Real n = count - (x.rounder() + offset);
  const Wide step = ln2(x);
  return {count, minus_product(minus_product(x, n, step.high), n, step.low)};
}

/// `scale * exp(r)`, for a rest.
Real exp_of_rest(const Real& r, double scale, const Polynomial& series = kExp) {
  return product_plus(product_plus(series(r, scale), r, scale), r, scale);
}

/// exp over all of its range. The power of 2 is applied as two factors, as it may be too small or
/// too large for one. At the lower limit one of them is 0, so that no product underflows there:
/// some CPUs take a hundred cycles for that.
class Exponential {
 public:
  explicit Exponential(const Real& x)
      : offset_(offset_for(x)),
        // At the upper limit, the result overflows even with the least factor.
        reduced_(reduce(at_least(at_most(x, x.by_type(200, 1460)), -offset_ * std::numbers::ln2),
                        offset_)) {}

  /// Of an argument between the limits, whose count has `offset_for` added.
  explicit Exponential(const Reduced& x) : offset_(offset_for(x.rest)), reduced_(x) {}

  static int offset_for(const Real& x) { return x.by_type(152, 1077); }

  void add_to_argument(const Real& little) { reduced_.rest = reduced_.rest + little; }

  /// `factor` is a power of 2 near 1.
  [[nodiscard]] Real significand(double factor = 1, const Polynomial& series = kExp) const {
    return exp_of_rest(reduced_.rest, factor * unit_for(reduced_.rest), series);
  }

  /// What `significand` multiplies the exponential of the rest by.
  static double unit_for(const Real& x) {
    return std::ldexp(1, 2 * x.exponent_bias() - offset_for(x));
  }

  [[nodiscard]] Real scaled(const Real& significand) const {
    const Real& count = reduced_.count;
    const int bits = count.fraction_bits();
    const Real first = (count << (bits - 1)) & kInfinity;
    return significand * first * subtract_bits(count << bits, first);
  }

 private:
  int offset_;
  Reduced reduced_;
};

/// `exp(-|x|)` is `raised / unit`, where `raised` is far from subnormal as long as `x * exp(-|x|)`
/// is not 0.
struct Decay {
  Real exponent;  // -|x|, but finite
  Real raised;
  double unit = 1;
};

Decay decay(const Real& x) {
  const int offset = x.by_type(160, 1090);
  const Real exponent = at_least(x | -0.0, -offset * std::numbers::ln2);
  const auto [count, rest] = reduce(exponent, offset);
  return {exponent, exp_of_rest(rest, 1) * (count << x.fraction_bits()),
          std::ldexp(1, offset - x.exponent_bias())};
}

/// `exp(size) / 2`
Real half_exp(const Real& size) {
  const Exponential e(size);
  return e.scaled(e.significand(0.5));
}

/// The tail times `weight`, for an x from 0 to where that vanishes. The square of x is never
/// rounded. The order of the steps keeps so few vectors alive that two can run side by side.
Real tail_of(const Tail& tail, const Real& x, const Real& weight = 1) {
  // So few bits of log(2) that its multiples are exact, and the others.
  const double high = x.by_type(0x1.62e4p-1, 0x1.62e42fefa38p-1);
  const double low = x.by_type(0x1.7f7d1cf79abcap-20, 0x1.ef35793c7673p-45);
  const Real t = tail.knee / (x + tail.knee);
  const Real series = tail.series.in_two_chains(t - 0.5);
  const Real n = round(minus_product(series, x * tail.rate, x) * std::numbers::log2e);
  const Real rough = minus_product(n * (-high / tail.rate), x, x);
  const Real rest = product_plus(rough, tail.rate, series);

  // What rounding took from t, as a share of it.
  const Real gap = 1 - t;
  const Real residue = minus_product(gap, t, x * (1 / tail.knee));
  const Real lost = residue + (1 - gap - t);
  const Real correction = lost * product_plus(t, tail.slope[1], tail.slope[0]);
  const Real r = rest + minus_product(correction, n, low);

  const Real unweighted = t * (Exponential::unit_for(x) / tail.knee);
  const Real lead = weight.is_vector() ? unweighted * weight : unweighted;
  const Real significand = product_plus(product_plus(r * r, kExp(r), r), lead, lead);
  const Real count = n + (x.rounder() + Exponential::offset_for(x));
  return Exponential(Reduced{count, r}).scaled(significand);
}

}  // namespace

Real exp(const Real& x) {
  const Exponential e(x);
  return e.scaled(e.significand(1, kQuickExp));
}

// One power of 2 spans this range. It is 0 at the lower limit, and infinite at the upper one.
Real shifted_exp(const Real& x) {
  const int offset = Exponential::offset_for(x);
  const int highest = 2 * x.exponent_bias() + 1 - offset;
  const auto [count, rest] = reduce(
      at_least(at_most(x, highest * std::numbers::ln2), -offset * std::numbers::ln2), offset);
  return exp_of_rest(rest, std::ldexp(1, x.exponent_bias() - offset), kQuickExp) *
         (count << x.fraction_bits());
}

Real exp_times(const Real& x, const Real& factor) {
  const Exponential e(x);
  return e.scaled(e.significand() * factor);
}

Real exp(const Wide& x) {
  Exponential e(x.high);
  e.add_to_argument(x.low & (abs(x.high) < 1024));  // beyond that, it may be large or NaN
  return e.scaled(e.significand());
}

// The power of 2 is halved, since it may overflow where the result does not.
Real expm1(const Real& x) {
  const auto [count, r] =
      reduce(at_least(at_most(x, x.by_type(89, 710)), -40), x.exponent_bias() - 1);
  const Real scale = count << x.fraction_bits();
  const Real half = product_plus(product_plus(r * r, kExp(r), r), scale, scale - 0.5);
  return select(abs(x) < 0x1p-60, x, half + half);
}

Real sinh(const Real& x) {
  const Real size = abs(x);
  const Real square = size * size;
  const Real small = product_plus(size * square, kSinh(square), size);
  const Real half = half_exp(size);
  return select(size < 1, small, half - 0.25 / half) | sign_of(x);
}

Real cosh(const Real& x) {
  const Real half = half_exp(abs(x));
  return half + 0.25 / half;
}

// tanh(x) = e / (e + 2), where e = expm1(2x). The doubling is left to the constants. The rest
// needs only one part of log(2), since the result depends less on e the more of those it takes.
Real tanh(const Real& x) {
  const Real size = at_most(abs(x), x.by_type(10, 20));
  const double start = x.rounder() + x.exponent_bias() + 1;
  const Real count = product_plus(size, 2 * std::numbers::log2e, start);
  const Real r = minus_product(size, count - start, std::numbers::ln2 / 2);
  const Real series = kHalfExpOfTwice(r);
  const Real half = product_plus(r * r, series, r);
  const Real twice_scale = count << x.fraction_bits();
  const Real e = product_plus(half, twice_scale, product_minus(twice_scale, 0.5, 1));
  return (e / (e + 2)) | sign_of(x);
}

Real sigmoid(const Real& x) {
  const Decay e = decay(x);
  return select(x < 0, e.raised, e.unit) / (e.raised + e.unit);
}

Real swish(const Real& x) {
  const Decay e = decay(x);
  const Real negative = x < 0;
  const Real sum = e.raised + e.unit;
  return select(negative, e.exponent * e.raised, x) / select(negative, sum, sum * (1 / e.unit));
}

// With e = exp(-|x|), mish(x) is x (1 - 2e^2 / (2e^2 + 2e + 1)) for a positive x, and else
// x e (1 - (e^2 + e) / (e^2 + 2e + 2)). Both quotients are small, and so are their errors.
Real mish(const Real& x) {
  const Decay d = decay(x);
  const Real negative = x < 0;
  const Real e = at_least(d.raised, 1) * (1 / d.unit);  // so that it is never subnormal
  const Real both = product_plus(e, e, e);
  const Real loss = select(negative, both, e * e) / (both + select(negative, e + 2, 0.5));
  const Real lead = select(negative, d.exponent * d.raised, x);
  const Real size = minus_product(lead, at_most(lead, 64), loss) * select(negative, 1 / d.unit, 1);
  return size | sign_of(x);
}

Real soft_plus(const Real& x) {
  const Decay e = decay(x);
  return at_least(x, 0) + bounded_log1p(e.raised * (1 / e.unit));
}

Real erf(const Real& x) {
  const Real size = at_most(abs(x), x.by_type(4, 6));
  const Real small = product_plus(size, kErf(size * size), size);
  const auto [count, rest] = reduce(kLogErfc(size - 1), x.exponent_bias());
  const Real large = minus_product(1, exp_of_rest(rest, 1, kQuickExp), count << x.fraction_bits());
  return select(size < 1, small, large) | sign_of(x);
}

Real erfc(const Real& x) {
  const Real tail = tail_of(kErfc, at_most(abs(x), x.by_type(10.2, 27.28)));
  return select(x < 0, 2 - tail, tail);
}

Real gelu(const Real& x) {
  const Real size = at_most(abs(x), x.by_type(14.45, 38.6));
  const Real tail = tail_of(kNormalTail, size, size);
  return at_least(x, -0.0) - tail;
}

}  // namespace einsmith::cpu::math
