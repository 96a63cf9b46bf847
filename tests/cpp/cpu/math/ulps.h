#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>
#include <vector>

#include "support/reference_functions.h"

/// Floats that are hard for functions, and the distance of a result from the truth.
namespace einsmith::testing {

using Random = std::mt19937_64;
using reference::Exact;

template <class T>
inline constexpr DType kFloatType = sizeof(T) == 4 ? DType::f32 : DType::f64;

/// The spacing of T at a number's size.
template <class T>
Exact ulp_at(Exact number) {
  using Limits = std::numeric_limits<T>;
  const Exact size = std::clamp<Exact>(std::abs(number), Limits::min(), Limits::max());
  return std::ldexp(Exact{Limits::epsilon()}, std::ilogb(size));
}

/// Infinite unless NaN, infinities, exact zeros and the sign are as they should be.
template <class T>
double ulps_between(T result, Exact truth) {
  constexpr double kWrong = std::numeric_limits<double>::infinity();
  if (std::isnan(truth) || std::isnan(result)) {
    return std::isnan(truth) && std::isnan(result) ? 0 : kWrong;
  }
  if (std::signbit(result) != std::signbit(truth)) return kWrong;
  if (truth == 0 || std::isinf(truth)) return result == truth ? 0 : kWrong;
  // An overflow counts as the number after the greatest.
  const Exact beyond = std::ldexp(Exact{1}, std::numeric_limits<T>::max_exponent);
  const Exact distance =
      std::min<Exact>(std::abs(result), beyond) - std::min(std::abs(truth), beyond);
  return static_cast<double>(std::abs(distance) / ulp_at<T>(truth));
}

/// Every bit pattern is as likely.
template <class T>
T any_float(Random& random) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  return std::bit_cast<T>(static_cast<Bits>(random()));
}

/// Uniform between `-limit` and `limit`.
template <class T>
T within(Random& random, double limit) {
  return static_cast<T>(std::ldexp(static_cast<double>(static_cast<std::int64_t>(random())), -63) *
                        limit);
}

template <class T>
std::vector<T> special_floats() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> numbers;
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{2.5}, T{3},
                       Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    numbers.insert(numbers.end(), {size, -size});
  }
  return numbers;
}

}  // namespace einsmith::testing
