// With F the distribution function and f the density, the slope is -(dF/da) / f. F is f times a
// continued fraction, which is differentiated term by term. Near the mean of a narrow distribution
// that converges slowly, and there the slope's own differential equation gives a power series.

#include "random/quantile_slopes.h"

#include "cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "random/quantile_slopes.cpp"
#include <hwy/foreach_target.h>

#include "random/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace einsmith::random::HWY_NAMESPACE {
namespace {

// The series serves within this share of the mean, where ab / (a + b) is at least so large.
constexpr double kSeriesRadius = 0.3;
constexpr double kLeastForSeries = 100;
constexpr int kMostTerms = 2000;

/// A value and its derivative by the parameter.
struct Dual {
  Real value;
  Real slope;
};

/// log(x) - digamma(x), for x of at least 10.
HWY_INLINE Real digamma_gap(Real x) {
  constexpr std::array kSeries = {1.0 / 12,  -1.0 / 120,       1.0 / 252, -1.0 / 240,
                                  1.0 / 132, -691.0 / 32760.0, 1.0 / 12};
  const Real inverse = 1 / x;
  return inverse * fma(inverse, polynomial(inverse * inverse, kSeries), 0.5);
}

/// digamma(x) is `log(argument) - rest`, so that a sum of several needs one logarithm.
struct Digamma {
  HWY_INLINE explicit Digamma(Real x)
      : argument(select(x < 10, x + 10, x)), rest(digamma_gap(argument)) {
    if (!any(x < 10)) return;
    // The reciprocals of x to x + 9, as one fraction.
    const Real small = min(x, 10);
    Real above = 1;
    Real below = small;
    for (int k = 1; k < 10; ++k) {
      above = fma(above, small + k, below);
      below = below * (small + k);
    }
    rest = select(x < 10, rest + above / below, rest);
  }

  Real argument;
  Real rest;
};

/// K = 1 + d(1) / (1 + d(2) / ...), and the derivative of log K. `terms(m)` gives d(2m + 1) and
/// d(2m + 2). Each lane keeps the value at which it converged.
template <class Terms>
HWY_INLINE Dual continued_fraction(Mask is_open, double tolerance, const Terms& terms) {
  struct Convergents {
    HWY_INLINE void advance(const Dual& d) {
      const Dual next = {fma(d.value, before.value, last.value),
                         fma(d.value, before.slope, fma(d.slope, before.value, last.slope))};
      before = last;
      last = next;
    }
    /// Divides by `1 / factor`, whose logarithm has the derivative `drift`.
    HWY_INLINE void rescale(Real factor, Real drift) {
      before = {before.value * factor, (before.slope - drift * before.value) * factor};
      last = {last.value * factor, (last.slope - drift * last.value) * factor};
    }
    Dual before;
    Dual last;
  };
  Convergents above = {{1, 0}, {1, 0}};
  Convergents below = {{0, 0}, {1, 0}};
  Dual result = {1, 0};
  for (int m = 0; m < kMostTerms / 2 && any(is_open);) {
    for (const int end = m + 2; m < end; ++m) {
      for (const Dual& d : terms(m)) {
        above.advance(d);
        below.advance(d);
      }
    }
    const Real factor = 1 / below.last.value;
    const Real drift = below.last.slope * factor;
    above.rescale(factor, drift);
    below.rescale(factor, drift);
    const Dual now = above.last;
    const Mask has_moved =
        abs(now.value - result.value) > tolerance * abs(now.value) ||
        abs(now.slope - result.slope) > tolerance * (abs(now.slope) + 0x1p-10 * abs(now.value));
    result = {select(is_open, now.value, result.value), select(is_open, now.slope, result.slope)};
    is_open = is_open && has_moved;
  }
  return {result.value, result.slope / result.value};
}

/// Sums h(u), for Beta(a, b) with the mean m at x = m + m (1 - m) u, where the slope is
/// x (1 - x) h / a. With m = 0 it serves Gamma(a) at x = a (1 + u), whose slope is x h / a. The
/// coefficients follow from the higher ones, and those that are left out soon cease to matter.
HWY_INLINE Real near_the_mean(Real u, Real a, Real m, double tolerance) {
  const int terms = tolerance < 1e-12 ? 36 : 20;
  const Real rest = 1 - m;
  const Real inverse = 1 / a;
  std::array<std::array<double, kLanes>, 37> powers;
  Real power = 1;
  for (int n = 1; n <= terms; ++n, power = power * rest) store(power, powers[n].data());
  const Real coupling = inverse / rest;
  Real higher = 0;
  Real present = 0;
  Real sum = 0;
  for (int n = terms; n > 0; --n) {
    const Real of_logarithm = load(powers[n].data()) * ((n % 2 == 1 ? 1.0 : -1.0) / n);
    const Real lower = fma(coupling, fma(n + 1, higher, (rest - m) * n * present), of_logarithm) /
                       fma(m * inverse, n - 1, 1);
    higher = present;
    present = lower;
    sum = fma(sum, u, lower);
  }
  return sum;
}

HWY_INLINE Real gamma_slope(Real a, Real x, double tolerance) {
  const Mask is_valid = a > 0 && a < kInfinity && x > 0 && x < kInfinity;
  const Real at_edge = select(a > 0 && x <= 0, 0, kNan);
  a = select(is_valid, a, 1);
  x = select(is_valid, x, 1);
  const Real u = (x - a) / a;
  const Mask is_near = a >= kLeastForSeries && abs(u) < kSeriesRadius;
  Real slope = 0;
  if (any(is_near))
    slope = x / a * near_the_mean(select(is_near, u, 0), max(a, kLeastForSeries), 0, tolerance);
  if (any(!is_near)) {
    // Above the mean, the fraction is that of 1 - F.
    const Mask is_upper = x > a + 3;
    const Real inverse = 1 / x;
    const Dual k = continued_fraction(!is_near, tolerance, [&](int m) HWY_ATTR {
      const Real first = 1 / (a + 2 * m);
      const Real second = 1 / (a + (2 * m + 1));
      const Real third = 1 / (a + (2 * m + 2));
      const Real odd = m == 0 ? -x * second : -(a + m) * first * x * second;
      const Real odd_slope =
          m == 0 ? -odd * second : -m * first * first * x * second - odd * second;
      const Real even = (m + 1) * third * x * second;
      return std::array{
          Dual{select(is_upper, (m + 1 - a) * inverse, odd), select(is_upper, -inverse, odd_slope)},
          Dual{select(is_upper, (m + 1) * inverse, even),
               select(is_upper, 0, -even * (second + third))}};
    });
    const Digamma digamma(select(is_upper, a, a + 1));
    const Real growth = log(x) - log(digamma.argument) + digamma.rest - k.slope;
    slope = select(is_near, slope, select(is_upper, 1, -x / a) * growth / k.value);
  }
  return select(is_valid, slope, at_edge);
}

HWY_INLINE Real beta_slope(Real x, Real a, Real total, double tolerance) {
  const Mask has_parameters = a > 0 && total > a && total < kInfinity;
  const Mask is_valid = has_parameters && x > 0 && x <= 1;
  const Real at_edge = select(has_parameters && x <= 0, 0, kNan);
  a = select(is_valid, a, 1);
  total = select(is_valid, total, 2);
  x = select(is_valid, x, 0.5);
  const Real b = total - a;
  const Real mean = a / total;
  const Real u = (x - mean) / (mean * (b / total));
  const Mask is_near = mean * b >= kLeastForSeries && abs(u) < kSeriesRadius;
  Real slope = 0;
  if (any(is_near)) {
    slope = x / a *
            near_the_mean(select(is_near, u, 0), select(is_near, a, kLeastForSeries),
                          select(is_near, mean, 0), tolerance);
  }
  if (any(!is_near)) {
    // Above the mean, the fraction is that of 1 - F, with the parameters swapped.
    const Mask is_upper = x * (total + 2) > a + 1;
    const Real p = select(is_upper, b, a);
    const Real q = select(is_upper, a, b);
    const Real z = select(is_upper, 1 - x, x);
    const Dual k = continued_fraction(!is_near, tolerance, [&](int m) HWY_ATTR {
      const Real first = m == 0 ? 0 : 1 / (p + 2 * m);
      const Real second = 1 / (p + (2 * m + 1));
      const Real third = 1 / (p + (2 * m + 2));
      const Real share = m == 0 ? 1 : (p + m) * first;
      const Real odd = -share * z * second * (total + m);
      const Real odd_by_q = -share * z * second;
      const Real odd_by_p = odd_by_q - m * first * first * z * second * (total + m) - odd * second;
      const Real even_by_q = (m + 1) * third * z * second;
      const Real even = (q - (m + 1)) * even_by_q;
      return std::array{Dual{odd, select(is_upper, odd_by_q, odd_by_p)},
                        Dual{even, select(is_upper, even_by_q, -even * (second + third))}};
    });
    const Digamma own(select(is_upper, a, a + 1));
    const Digamma whole(total);
    const Real growth =
        log(x) + log(whole.argument / own.argument) + own.rest - whole.rest - k.slope;
    slope = select(is_near, slope, select(is_upper, x, -x) / p * growth / k.value);
  }
  return select(is_valid, slope, at_edge);
}

}  // namespace

void gamma_slopes(const double* alpha, const double* x, double* slopes, int count,
                  double tolerance) {
  for (int at = 0; at < count; at += kLanes) {
    store(gamma_slope(load(alpha + at), load(x + at), tolerance), slopes + at);
  }
}

void beta_slopes(const double* x, const double* alpha, const double* total, double* slopes,
                 int count, double tolerance) {
  for (int at = 0; at < count; at += kLanes) {
    store(beta_slope(load(x + at), load(alpha + at), load(total + at), tolerance), slopes + at);
  }
}

}  // namespace einsmith::random::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einsmith::random {

void gamma_slopes(const double* alpha, const double* x, double* slopes, int count,
                  double tolerance) {
  EINSMITH_SIMD(gamma_slopes)(alpha, x, slopes, count, tolerance);
}

void beta_slopes(const double* x, const double* alpha, const double* total, double* slopes,
                 int count, double tolerance) {
  EINSMITH_SIMD(beta_slopes)(x, alpha, total, slopes, count, tolerance);
}

}  // namespace einsmith::random
#endif
