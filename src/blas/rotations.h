#pragma once

#include <utility>

#include "blas/numbers.h"

namespace einsmith::blas {

/// BLAS's `rotg`.
template <class T>
void make_rotation(T& a, T& b, Real<T>& c, T& s) {
  if (b == T{}) {
    c = 1;
    s = 0;
  } else if constexpr (kIsComplex<T>) {
    // Scaled by powers of two, so that no length overflows or loses bits.
    const auto exponent = [](T z) {
      int power = 0;
      std::frexp(std::max(std::abs(z.real()), std::abs(z.imag())), &power);
      return power;
    };
    const auto shifted = [](T z, int power) {
      return T{std::ldexp(z.real(), power), std::ldexp(z.imag(), power)};
    };
    const int power = a == T{} ? exponent(b) : std::max(exponent(a), exponent(b));
    const T alone = shifted(a, -exponent(a));
    const T phase = a == T{} ? T{1} : alone / std::abs(alone);
    const Real<T> first = std::abs(shifted(a, -power));
    const T second = shifted(b, -power);
    const Real<T> length = std::hypot(first, std::abs(second));
    c = first / length;
    s = times(phase, std::conj(second) / length);
    a = shifted(phase * length, power);
  } else if (a == 0) {
    c = 0;
    s = 1;
    a = std::exchange(b, 1);
  } else {
    const bool a_leads = std::abs(a) > std::abs(b);
    const T larger = a_leads ? a : b;
    const T length = std::hypot(a / larger, b / larger);
    c = a / larger / length;
    s = b / larger / length;
    a = larger * length;
    b = a_leads ? s : c != 0 ? 1 / c : 1;
  }
}

/// BLAS's `rotmg`, after Lawson, Hanson, Kincaid and Krogh.
template <class T>
void make_modified_rotation(T& d1, T& d2, T& x1, T y1, T* param) {
  // param is the flag, and then the matrix by columns.
  const auto give_up = [&] {
    d1 = d2 = x1 = 0;
    param[0] = -1;
    std::fill_n(param + 1, 4, 0);
  };
  // Nothing is computed before it is needed, since it might raise a flag.
  if (d1 < 0) return give_up();
  const T weighted_y = d2 * y1;
  if (weighted_y == 0) return void(param[0] = -2);
  const T weighted_x = d1 * x1;
  const bool x_leads = std::abs(weighted_x * x1) > std::abs(weighted_y * y1);
  if (!x_leads && weighted_y * y1 < 0) return give_up();
  const T growth =
      x_leads ? 1 + weighted_y / weighted_x * (y1 / x1) : 1 + weighted_x / weighted_y * (x1 / y1);
  if (x_leads && !(growth > 0)) return give_up();
  T flag = x_leads ? 0 : 1;
  const T xx = x_leads ? 1 : weighted_x / weighted_y;
  const T yx = x_leads ? -y1 / x1 : -1;
  const T xy = x_leads ? weighted_y / weighted_x : 1;
  const T yy = x_leads ? 1 : x1 / y1;
  if (!x_leads) std::swap(d1, d2);
  d1 /= growth;
  d2 /= growth;
  x1 = (x_leads ? x1 : y1) * growth;
  // Brings a weight back into range, and gives what its row must be multiplied by.
  const auto rescale = [&](T& weight) {
    constexpr T kStep = 4096;
    T factor = 1;
    while (std::isfinite(weight) && weight != 0 &&
           (std::abs(weight) <= 1 / (kStep * kStep) || std::abs(weight) >= kStep * kStep)) {
      const T step = std::abs(weight) < 1 ? 1 / kStep : kStep;
      weight /= step * step;
      factor *= step;
      flag = -1;
    }
    return factor;
  };
  const T first = rescale(d1);
  const T second = rescale(d2);
  x1 *= first;
  param[0] = flag;
  if (flag != 0) {
    param[1] = xx * first;
    param[4] = yy * second;
  }
  if (flag != 1) {
    param[2] = yx * second;
    param[3] = xy * first;
  }
}

}  // namespace einsmith::blas
