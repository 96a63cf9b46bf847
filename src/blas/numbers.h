#pragma once

#include <einsmith/blas/types.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/rounding.h"

/// Expands `macro` for each element type.
#define EINSMITH_EACH_ELEMENT(macro) \
  macro(float) macro(double) macro(std::complex<float>) macro(std::complex<double>)
/// Instantiates those of the operations that a file defines.
#define EINSMITH_INSTANTIATE_VIEWS(T) template struct Views<T>;

namespace einsmith::blas {

template <class T>
constexpr bool kIsComplex = ComplexElement<std::remove_const_t<T>>;

template <class T>
constexpr int kParts = kIsComplex<T> ? 2 : 1;

template <class T>
constexpr Index kBytes = sizeof(T);

template <class T>
T conjugate_if(bool wanted, T value) {
  if constexpr (kIsComplex<T>) return {value.real(), wanted ? -value.imag() : value.imag()};
  return value;
}

/// The plain formula, as the kernels have it. The standard operator calls a function at a NaN.
template <class T>
T times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

/// As `times`, but a factor of 1 leaves an infinite part alone.
template <class T>
T scaled(T factor, T value) {
  return kIsComplex<T> && factor == T{1} ? value : times(factor, value);
}

/// Where a complex divisor cannot be squared, by Smith's method.
template <class T>
T quotient(T a, T b) {
  if constexpr (kIsComplex<T>) {
    constexpr Real<T> kLeast = std::numeric_limits<Real<T>>::min() * 0x1p60F;
    const Real<T> square = b.real() * b.real() + b.imag() * b.imag();
    if (square > kLeast && square < 1 / kLeast) {
      return times(a, T{b.real() / square, -b.imag() / square});
    }
    if (square > 1) {  // halved, so that no sum of two parts overflows
      a *= Real<T>{0.5};
      b *= Real<T>{0.5};
    }
    if (std::abs(b.real()) < std::abs(b.imag())) {
      a = {a.imag(), -a.real()};
      b = {b.imag(), -b.real()};
    }
    const Real<T> slope = b.imag() == 0 ? 0 : b.imag() / b.real();
    const Real<T> divisor = b.real() + b.imag() * slope;
    return {(a.real() + a.imag() * slope) / divisor, (a.imag() - a.real() * slope) / divisor};
  } else {
    return a / b;
  }
}

template <class T>
Real<T> magnitude(T value) {
  if constexpr (kIsComplex<T>) return std::abs(value.real()) + std::abs(value.imag());
  return std::abs(std::real(value));
}

using core::divide_up;
using core::round_up;

struct Range {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return end <= begin; }
  [[nodiscard]] Range within(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

}  // namespace einsmith::blas
