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

/// In double precision.
template <class T>
using Wide = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;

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

/// Whether it is 0, or lies between 1 / `most` and `most` in size. NaN does not, and raises no
/// flag.
template <class Part>
bool is_moderate(Part value, Part most) {
  return value == 0 ||
         (std::isless(std::abs(value), most) && std::isgreater(std::abs(value), 1 / most));
}

/// Where a complex divisor cannot be squared, by Smith's method.
template <class T>
T quotient(T a, T b) {
  if constexpr (kIsComplex<T>) {
    constexpr Real<T> kMost = sizeof(Real<T>) == 4 ? 0x1p30 : 0x1p300;
    if (b != T{} && is_moderate(b.real(), kMost) && is_moderate(b.imag(), kMost)) {
      const Real<T> square = b.real() * b.real() + b.imag() * b.imag();
      return times(a, T{b.real() / square, -b.imag() / square});
    }
    if (std::isgreater(std::abs(b.real()), kMost) || std::isgreater(std::abs(b.imag()), kMost)) {
      // Halved, so that no sum of two parts overflows.
      a *= Real<T>{0.5};
      b *= Real<T>{0.5};
    }
    if (std::isless(std::abs(b.real()), std::abs(b.imag()))) {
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
