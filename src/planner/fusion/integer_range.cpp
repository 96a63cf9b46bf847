#include "planner/fusion/integer_range.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/dtype_traits.h"

namespace einsmith::planner::fusion {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

}  // namespace

IntegerRange IntegerRange::of(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  const double count = std::ldexp(1, 8 * size_of(dtype));
  return core::is_signed(dtype) ? IntegerRange{-count / 2, count / 2 - 1}
                                : IntegerRange{0, count - 1};
}

IntegerRange IntegerRange::of(const core::Node& literal) {
  const int spare = 64 - 8 * size_of(literal.dtype);
  const double value =
      core::is_signed(literal.dtype)
          ? static_cast<double>(static_cast<std::int64_t>(literal.bytes[0] << spare) >> spare)
          : static_cast<double>(literal.bytes[0]);
  return {value, value};
}

IntegerRange IntegerRange::of(core::Op op, IntegerRange first, IntegerRange last) {
  using enum core::Op;
  const auto [a, b] = first;
  const auto [c, d] = last;
  const double size = std::max({-a, b, -c, d, 1.0});
  // No sum, product or quotient of such numbers rounds in a double and still fits an i32.
  constexpr double kLargestExact = 0x1p32;
  if (size > kLargestExact) return {-kUnlimited, kUnlimited};
  switch (op) {
    case convert:
      return first;
    case negate:
      return {-b, -a};
    case abs:
      return {0, size};
    case relu:
      return {0, std::max(b, 0.0)};
    case add:
      return {a + c, b + d};
    case subtract:
      return {a - d, b - c};
    case multiply:
      return {std::min({a * c, a * d, b * c, b * d}), std::max({a * c, a * d, b * c, b * d})};
    case max:
    case min:
      return {std::min(a, c), std::max(b, d)};
    case bit_and:
      if (a >= 0 || c >= 0) return {0, std::min(a >= 0 ? b : kUnlimited, c >= 0 ? d : kUnlimited)};
      [[fallthrough]];
    case bit_or:
    case bit_xor:
      return {a >= 0 && c >= 0 ? 0 : -2 * size, 2 * size};
    case shift_right:
      return {std::min(a, 0.0), std::max(b, 0.0)};
    case shift_left:
      if (d > 31) break;
      return {std::min(a, 0.0) * std::exp2(std::max(d, 0.0)),
              std::max(b, 0.0) * std::exp2(std::max(d, 0.0))};
    default:
      break;
  }
  return {-kUnlimited, kUnlimited};
}

IntegerRange IntegerRange::of(const core::Expression& expression) {
  constexpr IntegerRange kOfFloats = {-kUnlimited, kUnlimited};
  std::vector<IntegerRange> ranges;
  ranges.reserve(expression.nodes.size());
  for (const core::Node& node : expression.nodes) {
    IntegerRange range = kOfFloats;
    if (node.op == core::Op::literal && core::is_integer(node.dtype)) range = of(node);
    if (const int count = core::count_operands(node.op); count > 0)
      range = of(node.op, ranges[node.operands[0]], ranges[node.operands[count - 1]]);
    if (core::is_inexact(node.dtype)) {
      range = kOfFloats;
    } else if (node.dtype == DType::boolean || !range.fits(node.dtype)) {
      range = of(node.dtype);
    }
    ranges.push_back(range);
  }
  return ranges.back();
}

}  // namespace einsmith::planner::fusion
