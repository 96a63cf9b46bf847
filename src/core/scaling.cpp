#include "core/scaling.h"

#include <array>

#include "core/dtype_traits.h"

namespace einsmith::core {

Expression mantissa_of(DType dtype) {
  Expression result = Expression::identity(dtype);
  if (!is_complex(dtype)) return result.then(Op::mantissa, dtype);
  const int exponent = result.add_call(exponent_of(dtype), std::array{0});
  const int negated = result.add(Op::negate, real_part(dtype), {exponent});
  return result.ending_at(result.add_call(times_power_of_two(dtype), std::array{0, negated}));
}

Expression exponent_of(DType dtype) {
  const DType real = real_part(dtype);
  Expression result = Expression::identity(dtype);
  if (is_complex(dtype)) {
    const auto size_of_part = [&](Op part) {
      return result.add(Op::abs, real, {result.add(part, real, {0})});
    };
    result.add(Op::max, real, {size_of_part(Op::real), size_of_part(Op::imag)});
  }
  return result.then(Op::exponent, real);
}

// The power is applied in two halves, each a normal number. Only the second can round.
Expression times_power_of_two(DType dtype) {
  const DType real = real_part(dtype);
  const double most = real == DType::f32 ? 250 : 2040;
  Expression result = Expression::identity(dtype);
  const auto with_number = [&](Op op, int node, double number) {
    return result.add(op, real, {node, result.add_number(number, 0, real)});
  };
  const int power =
      with_number(Op::min, with_number(Op::max, result.add_argument(1, real), -most), most);
  const int half = result.add(Op::floor, real, {with_number(Op::multiply, power, 0.5)});
  int scaled = 0;
  for (const int part : {half, result.add(Op::subtract, real, {power, half})}) {
    int factor = result.add(Op::power_of_two, real, {part});
    if (dtype != real) factor = result.add(Op::convert, dtype, {factor});
    scaled = result.add(Op::multiply, dtype, {scaled, factor});
  }
  return result;
}

}  // namespace einsmith::core
