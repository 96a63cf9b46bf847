#include "core/operators.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/dtype_traits.h"

namespace einsmith::core {
namespace {

double sigmoid(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}
double soft_plus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double soft_sign(double x) { return std::isinf(x) ? std::copysign(1, x) : x / (1 + std::abs(x)); }

double mantissa(double x) {
  int power = 0;
  return std::frexp(x, &power);
}
double exponent(double x) { return x == 0 || !std::isfinite(x) ? 0 : std::ilogb(x) + 1; }

/// The gate vanishes faster than `x` grows.
double gated(double x, double gate) { return gate == 0 ? -0.0 : x * gate; }

double gelu(double x) {
  using Wide = long double;
  return gated(x, static_cast<double>(std::erfc(-x / std::numbers::sqrt2_v<Wide>) / 2));
}

using Of = const Operands&;

Partial times(Symbol factor) { return {{{Op::multiply, factor}}}; }
Partial over(Symbol divisor) { return {{{Op::divide, divisor}}}; }
Partial unchanged(Of /*x*/) { return {}; }
Partial negated(Of /*x*/) { return {{{Op::negate}}}; }

Partial of_abs(Of x) {
  if (is_complex(x.a.dtype())) {
    // The magnitude of a finite number can overflow.
    const Symbol z = where(is_finite(x.result), x.a, x.a * 0.5);
    const Symbol size = where(equal(x.result, 0), 1, magnitude(z)).as(x.a.dtype());
    return times(apply(Op::conjugate, z / size));
  }
  return times(where(0 < x.a, 1, where(x.a < 0, -1, apply(Op::floor, x.a))));
}

/// Equal operands share the derivative. A NaN wins.
Partial of_winner(Of x, Symbol beats_or_ties) {
  const Symbol own = x.by == 0 ? x.a : x.b;
  return {{{Op::multiply, where(equal(x.a, x.b), 0.5, one_or_nan(own))}},
          beats_or_ties | unequal(own, own)};
}

Partial of_clamp(Of x, Symbol second_wins) {
  if (x.by == 1) return {{{Op::multiply, one_or_nan(x.b)}}, second_wins | unequal(x.b, x.b)};
  return {{{Op::multiply, one_or_nan(x.a)}}, !second_wins};
}

/// The squares are those of numbers near 1. As in PyTorch, it is 0 at the origin.
Partial of_atan2(Of x) {
  const Symbol larger = apply(Op::detach, greater_of(magnitude(x.a), magnitude(x.b)));
  const Symbol unit = where(equal(larger, 0), 1, larger);
  const Symbol height = x.a / unit;
  const Symbol width = x.b / unit;
  const Symbol square = where(equal(larger, 0), 1, height * height + width * width);
  return {{{Op::multiply, (x.by == 0 ? width : -height) / square}, {Op::divide, unit}}};
}

/// `n * a ** (n - 1)` for a negative n. The power and `1 / a` lie on the same side of 1, so taking
/// them in turn leaves the range only if their product does.
Partial of_negative_power(Of x, Symbol n) {
  return {{{Op::multiply, x.result}, {Op::divide, x.a}, {Op::multiply, n}}};
}

Partial of_whole_power(Of x) {
  const Symbol n = x.a.number(static_cast<double>(x.exponent));
  return x.exponent < 0 ? of_negative_power(x, n) : times(n * whole_power(x.a, x.exponent - 1));
}

Partial of_power(Of x) {
  const Symbol real = x.b.as(real_part(x.b.dtype()));
  if (x.by == 1) {
    return times(where(equal(x.a, 0) & (0 <= real), 0, x.result * apply(Op::log, x.a)));
  }
  const std::optional<double> known = x.b.known();
  if (known && *known < 0) return of_negative_power(x, x.b);
  if (known) return times(x.b * apply(Op::power, x.a, x.b.number(*known - 1)));
  const Symbol is_negative = real < 0;
  const Symbol power = apply(Op::power, x.a, where(is_negative, x.b, x.b - 1));
  return {{{Op::multiply, where(is_negative, power, apply(Op::scale, x.b, power))},
           {Op::divide, where(is_negative, x.a, 1)},
           {Op::multiply, where(is_negative, x.b, 1)}}};
}

Partial of_scale(Of x) {
  const Symbol is_on = unequal(x.a, 0);
  if (x.by == 0) return {{{Op::multiply, x.b}}, is_on | is_finite(x.b)};
  return {{{Op::scale, x.a}}, is_on};
}

/// In two halves, each of which is a normal number.
Partial of_mantissa(Of x) {
  const Symbol power = -apply(Op::exponent, x.a);
  const Symbol half = apply(Op::floor, power * 0.5);
  return {{{Op::multiply, apply(Op::power_of_two, half)},
           {Op::multiply, apply(Op::power_of_two, power - half)}}};
}

Partial of_asinh(Of x) {
  if (is_complex(x.a.dtype())) {
    const Symbol turned = x.a * x.a.number(0, 1);
    return over(apply(Op::sqrt, 1 + turned) * apply(Op::sqrt, 1 - turned));
  }
  const Symbol size = magnitude(x.a);
  return over(where(1e9 < size, size, apply(Op::sqrt, x.a * x.a + 1)));
}

Partial of_mish(Of x) {
  const Symbol gate = apply(Op::tanh, apply(Op::soft_plus, x.a));
  return times(gate + x.a * apply(Op::sigmoid, x.a) * (1 - gate * gate));
}

Symbol slope_of_erf(Symbol x) { return 2 * std::numbers::inv_sqrtpi * apply(Op::exp, -x * x); }

Partial of_gelu(Of x) {
  constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
  const Symbol density =
      apply(Op::exp, x.a * x.a * -0.5) * (std::numbers::inv_sqrtpi * kRootOfHalf);
  return times(0.5 * apply(Op::erfc, x.a * -kRootOfHalf) + x.a * density);
}

Symbol one_minus_square(Symbol x) { return (1 - x) * (1 + x); }

constexpr Operator analytic(std::string_view name, Operator::Cost cost, double (*of_real)(double),
                            Partial (*derivative)(Of), bool takes_complex = false) {
  return {name, Family::analytic, cost, takes_complex, derivative, of_real};
}

constexpr Operator spelled(std::string_view spelling, Operator row) {
  row.other_spelling = spelling;
  return row;
}

// clang-format off
constexpr auto kOperators = std::to_array<Operator>({
    {"argument", Family::internal, {0, 0}},
    {"literal", Family::internal, {0, 0}},
    {"convert", Family::internal, {1, 1}, true, unchanged},
    spelled("conj", {"conjugate", Family::part, {1, 1}, true,
                     [](Of) { return Partial{{{Op::conjugate}}}; }}),
    spelled("neg", {"negate", Family::sign, {1, 1}, true, negated}),
    {"abs", Family::sign, {1, 1, 32, 32}, true, of_abs},
    {"real", Family::part, {1, 1}, true, unchanged},
    {"imag", Family::part, {1, 1}, true, [](Of x) { return times(x.a.number(0, -1)); }},
    {"relu", Family::relu, {1, 1}, false, [](Of x) {
       return Partial{{{Op::multiply, where(0 < x.result, 1, apply(Op::floor, x.result))}},
                      unequal(x.result, 0)};
     }},
    {"sign", Family::sign, {5, 5}},
    {"isnan", Family::test, {2, 3, 5, 6}, true},
    {"isinf", Family::test, {3, 4, 8, 9}, true},
    spelled("~", {"invert", Family::bitwise}),
    {"detach", Family::detach, {0, 0}, true},
    spelled("rcp", {"reciprocal", Family::reciprocal, {8, 8, 58, 58}, true, [](Of x) {
       return Partial{{{Op::multiply, -x.result}, {Op::multiply, x.result}}};
     }}),
    analytic("exp", {17, 23, 64, 75}, [](double x) { return std::exp(x); },
             [](Of x) { return times(x.result); }, true),
    analytic("log", {36, 40, 115, 131}, [](double x) { return std::log(x); },
             [](Of x) { return over(x.a); }, true),
    analytic("sqrt", {12, 12, 71, 71}, [](double x) { return std::sqrt(x); },
             [](Of x) { return over(2 * x.result); }, true),
    {"ceil", Family::rounding, {1, 1}, false, nullptr, [](double x) { return std::ceil(x); }},
    {"floor", Family::rounding, {1, 1}, false, nullptr, [](double x) { return std::floor(x); }},
    {"round", Family::rounding, {1, 1}, false, nullptr, [](double x) { return std::nearbyint(x); }},
    analytic("mantissa", {12, 12}, mantissa, of_mantissa),
    analytic("exponent", {18, 18}, exponent, nullptr),
    {"power_of_two", Family::internal, {2, 2}},
    analytic("sin", {26, 32, 150, 180}, [](double x) { return std::sin(x); },
             [](Of x) { return times(apply(Op::cos, x.a)); }, true),
    analytic("cos", {25, 31, 150, 180}, [](double x) { return std::cos(x); },
             [](Of x) { return times(-apply(Op::sin, x.a)); }, true),
    analytic("tan", {30, 38, 190, 220}, [](double x) { return std::tan(x); },
             [](Of x) { return times(1 + x.result * x.result); }, true),
    analytic("asin", {30, 37, 284, 300}, [](double x) { return std::asin(x); },
             [](Of x) { return over(apply(Op::sqrt, one_minus_square(x.a))); }, true),
    analytic("acos", {34, 41, 283, 299}, [](double x) { return std::acos(x); },
             [](Of x) { return over(-apply(Op::sqrt, one_minus_square(x.a))); }, true),
    analytic("atan", {27, 39, 227, 247}, [](double x) { return std::atan(x); },
             [](Of x) { return over(1 + x.a * x.a); }, true),
    analytic("sinh", {37, 46, 150, 180}, [](double x) { return std::sinh(x); },
             [](Of x) { return times(apply(Op::cosh, x.a)); }, true),
    analytic("cosh", {28, 33, 150, 180}, [](double x) { return std::cosh(x); },
             [](Of x) { return times(apply(Op::sinh, x.a)); }, true),
    analytic("tanh", {27, 32, 190, 220}, [](double x) { return std::tanh(x); },
             [](Of x) { return times(1 - x.result * x.result); }, true),
    analytic("asinh", {57, 61, 284, 300}, [](double x) { return std::asinh(x); }, of_asinh, true),
    analytic("acosh", {49, 53, 287, 303}, [](double x) { return std::acosh(x); },
             [](Of x) { return over(apply(Op::sqrt, x.a - 1) * apply(Op::sqrt, x.a + 1)); }, true),
    analytic("atanh", {42, 46, 227, 247}, [](double x) { return std::atanh(x); },
             [](Of x) { return over(one_minus_square(x.a)); }, true),
    analytic("sigmoid", {25, 30}, sigmoid, [](Of x) { return times(x.result * (1 - x.result)); }),
    analytic("mish", {39, 44}, [](double x) { return gated(x, std::tanh(soft_plus(x))); }, of_mish),
    analytic("swish", {28, 33}, [](double x) { return gated(x, sigmoid(x)); }, [](Of x) {
      return times(apply(Op::sigmoid, x.a) * (1 + x.a * apply(Op::sigmoid, -x.a)));
    }),
    analytic("soft_plus", {41, 50}, soft_plus, [](Of x) { return times(apply(Op::sigmoid, x.a)); }),
    analytic("soft_sign", {13, 13}, soft_sign,
             [](Of x) { return over(whole_power(1 + magnitude(x.a), 2)); }),
    analytic("rsqrt", {20, 20, 129, 129}, [](double x) { return 1 / std::sqrt(x); }, [](Of x) {
      return Partial{{{Op::multiply, x.result * -0.5}, {Op::divide, x.a}}};
    }, true),
    analytic("log1p", {41, 45}, [](double x) { return std::log1p(x); },
             [](Of x) { return over(1 + x.a); }),
    analytic("expm1", {20, 25}, [](double x) { return std::expm1(x); },
             [](Of x) { return times(apply(Op::exp, x.a)); }),
    analytic("log2", {36, 40}, [](double x) { return std::log2(x); },
             [](Of x) { return over(x.a * std::numbers::ln2); }),
    analytic("gelu", {58, 77}, gelu, of_gelu),
    analytic("erfc", {58, 77}, [](double x) { return std::erfc(x); },
             [](Of x) { return times(-slope_of_erf(x.a)); }),
    analytic("erf", {32, 54}, [](double x) { return std::erf(x); },
             [](Of x) { return times(slope_of_erf(x.a)); }),
    spelled("+", {"add", Family::arithmetic, {1, 1}, true, unchanged}),
    spelled("*", {"multiply", Family::arithmetic, {1, 1, 7, 7}, true,
                  [](Of x) { return times(x.by == 0 ? x.b : x.a); }}),
    {"max", Family::arithmetic, {3, 3}, false,
     [](Of x) { return of_winner(x, x.by == 0 ? x.b <= x.a : x.a <= x.b); }},
    {"min", Family::arithmetic, {3, 3}, false,
     [](Of x) { return of_winner(x, x.by == 0 ? x.a <= x.b : x.b <= x.a); }},
    spelled("-", {"subtract", Family::arithmetic, {1, 1}, true,
                  [](Of x) { return x.by == 0 ? unchanged(x) : negated(x); }}),
    spelled("/", {"divide", Family::divide, {8, 8, 57, 57}, true, [](Of x) {
      return x.by == 0 ? over(x.b) : Partial{{{Op::multiply, -x.result}, {Op::divide, x.b}}};
    }}),
    spelled("**", {"power", Family::power, {116, 125, 198, 225}, true, of_power}),
    {"scale", Family::arithmetic, {3, 3, 11, 11}, true, of_scale},
    spelled("//", {"floor_divide", Family::floored, {46, 46}}),
    spelled("%", {"remainder", Family::floored, {29, 29}, false, [](Of x) {
      return x.by == 0 ? unchanged(x) : times(-apply(Op::floor_divide, x.a, x.b));
    }}),
    {"atan2", Family::angle, {39, 51}, false, of_atan2},
    {"copy_sign", Family::internal, {3, 3}},
    {"complex"},
    {"at_least", Family::internal, {3, 3}, false, [](Of x) { return of_clamp(x, x.a < x.b); }},
    {"at_most", Family::internal, {3, 3}, false, [](Of x) { return of_clamp(x, x.b < x.a); }},
    spelled("&", {"bit_and", Family::bitwise}),
    spelled("|", {"bit_or", Family::bitwise}),
    spelled("^", {"bit_xor", Family::bitwise}),
    spelled("<<", {"shift_left", Family::shift}),
    spelled(">>", {"shift_right", Family::shift}),
    spelled("==", {"equal", Family::comparison, {1, 1, 5, 5}, true}),
    spelled("!=", {"not_equal", Family::comparison, {1, 1, 4, 4}, true}),
    spelled("<", {"less", Family::comparison}),
    spelled("<=", {"less_equal", Family::comparison}),
    spelled("where", {"select", Family::where, {1, 1, 2, 2}, true,
                      [](Of x) { return Partial{{}, x.by == 1 ? x.a : !x.a}; }}),
    {"whole_power", Family::internal, {1, 1}, true, of_whole_power},
    spelled("var", {"variance", Family::internal, {11, 11}}),
    {"norm", Family::internal, {12, 12}},
    spelled("logsumexp", {"log_sum_exp", Family::internal, {60, 70}}),
    {"argmax", Family::internal, {7, 7}},
    {"argmin", Family::internal, {7, 7}},
    {"max_and_sum_exp", Family::internal, {18, 24}},
    {"exp", Family::internal, {13, 19}, false, [](Of x) { return times(x.result); }},
    {"reinterpret", Family::internal, {0, 0}},
    {"widen_bytes"},
    {"pair", Family::internal, {4, 4}},
    {"lane_product"},
});
// clang-format on
static_assert(kOperators.size() == static_cast<std::size_t>(Op::lane_product) + 1);

}  // namespace

const Operator& operator_of(Op op) { return kOperators[static_cast<int>(op)]; }

std::span<const Operator> all_operators() { return kOperators; }

bool makes_choice(Op op) {
  constexpr std::array kOthers = {Op::abs,          Op::relu,      Op::ceil,     Op::floor,
                                  Op::mantissa,     Op::exponent,  Op::max,      Op::min,
                                  Op::scale,        Op::select,    Op::sign,     Op::round,
                                  Op::floor_divide, Op::remainder, Op::at_least, Op::at_most};
  return compares(op) || std::ranges::count(kOthers, op) > 0;
}

Symbol expand_whole_power(Symbol x, std::int64_t exponent) {
  const auto bits = static_cast<std::uint64_t>(std::abs(exponent));
  Symbol result = x;
  for (std::uint64_t bit = std::bit_floor(bits) / 2; bit > 0; bit /= 2) {
    result = result * result;
    if ((bits & bit) != 0) result = result * x;
  }
  return exponent < 0 ? apply(Op::reciprocal, result) : result;
}

Op without_own_derivative(Op op) {
  if (op == Op::detach) return Op::convert;
  return op == Op::at_least ? Op::max : op == Op::at_most ? Op::min : op;
}

Symbol one_or_nan(Symbol x) { return where(equal(x, x), 1, apply(Op::floor, x)); }

}  // namespace einsmith::core
