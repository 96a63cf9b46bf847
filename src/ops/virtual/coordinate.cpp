#include <einsmith/coordinate.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/message.h"
#include "core/strides.h"
#include "ops/virtual/digits.h"

namespace einsmith {
namespace {

using core::fail;
using virtuals::Digit;

/// `a * b + c`, kept so small that it can be negated.
std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
      result > core::kMaxBytes || result < -core::kMaxBytes) {
    fail(ErrorCode::limit, "a coordinate overflows: ", a, " * ", b, " + ", c);
  }
  return result;
}

std::int64_t divide_down(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// Those of every axis that the coordinate depends on.
std::vector<Digit> all_digits(const Coordinate& coordinate) {
  std::map<int, std::int64_t> extents;
  for (const Coordinate::Term& term : coordinate.terms()) extents[term.axis] = term.extent;
  std::vector<Digit> digits;
  for (const auto& [axis, extent] : extents) {
    const std::vector<Digit> own = virtuals::digits_of(axis, extent, coordinate.terms());
    digits.insert(digits.end(), own.begin(), own.end());
  }
  return digits;
}

Coordinate value_of(const Digit& digit) {
  const auto quotient = [&](std::int64_t divisor) {
    return Coordinate({digit.axis, digit.axis_extent, divisor, 1});
  };
  return quotient(digit.unit) - quotient(digit.unit * digit.extent) * digit.extent;
}

}  // namespace

std::vector<Digit> virtuals::digits_of(int axis, std::int64_t extent,
                                       const std::vector<Coordinate::Term>& terms) {
  std::set<std::int64_t, std::greater<>> units = {1};
  for (const Coordinate::Term& term : terms) {
    if (term.axis == axis) units.insert(term.divisor);
  }
  std::vector<Digit> digits;
  std::int64_t above = extent;
  for (const std::int64_t unit : units) {
    if (above % unit != 0) {
      fail(ErrorCode::unsupported, "coordinates cut an axis of extent ", extent, " into groups of ",
           unit, " and of ", above, ", and neither divides the other");
    }
    digits.push_back({axis, extent, unit, above / unit});
    above = unit;
  }
  return digits;
}

std::int64_t virtuals::stride_of(const Coordinate& coordinate, const Digit& digit) {
  std::int64_t stride = 0;
  for (const Coordinate::Term& term : coordinate.terms()) {
    if (term.axis == digit.axis)
      stride = multiply_add(term.weight, digit.unit / term.divisor, stride);
  }
  return stride;
}

Coordinate::Coordinate(const Term& term) {
  if (term.divisor < term.extent && term.weight != 0) terms_.push_back(term);
}

std::int64_t Coordinate::max() const {
  std::int64_t most = offset_;
  for (const Digit& digit : all_digits(*this)) {
    const std::int64_t stride = virtuals::stride_of(*this, digit);
    most = multiply_add(std::max<std::int64_t>(stride, 0), digit.extent - 1, most);
  }
  return most;
}

std::int64_t Coordinate::min() const { return -times(-1).max(); }

Coordinate Coordinate::plus(const Coordinate& other) const {
  Coordinate sum = *this;
  sum.offset_ = multiply_add(offset_, 1, other.offset_);
  for (const Term& term : other.terms_) {
    const auto alike = std::ranges::find_if(sum.terms_, [&](const Term& each) {
      return each.axis == term.axis && each.divisor == term.divisor;
    });
    if (alike == sum.terms_.end()) {
      sum.terms_.push_back(term);
    } else {
      alike->weight = multiply_add(alike->weight, 1, term.weight);
      if (alike->weight == 0) sum.terms_.erase(alike);
    }
  }
  return sum;
}

Coordinate Coordinate::times(std::int64_t factor) const {
  if (factor == 0) return {};
  Coordinate product = *this;
  product.offset_ = multiply_add(offset_, factor, 0);
  for (Term& term : product.terms_) term.weight = multiply_add(term.weight, factor, 0);
  return product;
}

Coordinate Coordinate::over(std::int64_t divisor) const {
  if (divisor <= 0) {
    fail(ErrorCode::invalid_argument, "a coordinate is divided by ", divisor,
         ", which must be positive");
  }
  // A digit, or its upper part, whose stride is a multiple of the divisor goes into the quotient.
  Coordinate quotient;
  for (Digit digit : all_digits(*this)) {
    const std::int64_t stride = virtuals::stride_of(*this, digit);
    const std::int64_t common = std::gcd(stride, divisor);
    const std::int64_t group = divisor / common;
    if (digit.extent % group != 0) continue;
    digit.unit *= group;
    digit.extent /= group;
    quotient = quotient + value_of(digit) * (stride / common);
  }
  // The others must never carry into it.
  const Coordinate rest = *this - quotient * divisor;
  const std::int64_t carry = divide_down(rest.min(), divisor);
  if (carry != divide_down(rest.max(), divisor)) {
    fail(ErrorCode::unsupported, "a coordinate from ", min(), " to ", max(), " is divided by ",
         divisor, ", which does not cut its axes evenly");
  }
  return quotient + carry;
}

}  // namespace einsmith
