#include "language/functions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "core/message.h"

namespace einsmith::language {
namespace {

using core::Op;
using Family = Function::Family;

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

constexpr Function analytic(std::string_view name, Op op, double (*of_real)(double)) {
  return {name, Family::analytic, op, 1, op <= Op::sqrt, of_real};
}

constexpr Function cast(std::string_view name, DType target) {
  return {.name = name, .family = Family::cast, .op = Op::convert, .target = target};
}

constexpr std::array kFunctions = {
    Function{"+", Family::arithmetic, Op::add, 2},
    Function{"-", Family::arithmetic, Op::subtract, 2},
    Function{"*", Family::arithmetic, Op::multiply, 2},
    Function{"/", Family::divide, Op::divide, 2},
    Function{"**", Family::power, Op::power, 2},
    Function{"==", Family::comparison, Op::equal, 2},
    Function{"!=", Family::comparison, Op::not_equal, 2},
    Function{"<", Family::comparison, Op::less, 2, false},
    Function{"<=", Family::comparison, Op::less_equal, 2, false},
    Function{">", Family::comparison, Op::less, 2, false, nullptr, true},
    Function{">=", Family::comparison, Op::less_equal, 2, false, nullptr, true},
    Function{"max", Family::arithmetic, Op::max, 2, false},
    Function{"min", Family::arithmetic, Op::min, 2, false},
    Function{"scale", Family::arithmetic, Op::scale, 2},
    Function{"where", Family::where, Op::select, 3},
    Function{"identity", Family::part, Op::argument},
    Function{"conj", Family::part, Op::conjugate},
    Function{"real", Family::part, Op::real},
    Function{"imag", Family::part, Op::imag},
    Function{"neg", Family::sign, Op::negate},
    Function{"abs", Family::sign, Op::abs},
    Function{"relu", Family::relu, Op::relu, 1, false},
    Function{"rcp", Family::reciprocal, Op::reciprocal},
    Function{"ceil", Family::rounding, Op::ceil, 1, false, [](double x) { return std::ceil(x); }},
    Function{"floor", Family::rounding, Op::floor, 1, false,
             [](double x) { return std::floor(x); }},
    analytic("mantissa", Op::mantissa, mantissa),
    analytic("exponent", Op::exponent, exponent),
    analytic("exp", Op::exp, [](double x) { return std::exp(x); }),
    analytic("log", Op::log, [](double x) { return std::log(x); }),
    analytic("sqrt", Op::sqrt, [](double x) { return std::sqrt(x); }),
    analytic("sin", Op::sin, [](double x) { return std::sin(x); }),
    analytic("cos", Op::cos, [](double x) { return std::cos(x); }),
    analytic("tan", Op::tan, [](double x) { return std::tan(x); }),
    analytic("asin", Op::asin, [](double x) { return std::asin(x); }),
    analytic("acos", Op::acos, [](double x) { return std::acos(x); }),
    analytic("atan", Op::atan, [](double x) { return std::atan(x); }),
    analytic("sinh", Op::sinh, [](double x) { return std::sinh(x); }),
    analytic("cosh", Op::cosh, [](double x) { return std::cosh(x); }),
    analytic("tanh", Op::tanh, [](double x) { return std::tanh(x); }),
    analytic("asinh", Op::asinh, [](double x) { return std::asinh(x); }),
    analytic("acosh", Op::acosh, [](double x) { return std::acosh(x); }),
    analytic("atanh", Op::atanh, [](double x) { return std::atanh(x); }),
    analytic("erf", Op::erf, [](double x) { return std::erf(x); }),
    analytic("sigmoid", Op::sigmoid, sigmoid),
    analytic("soft_plus", Op::soft_plus, soft_plus),
    analytic("soft_sign", Op::soft_sign, soft_sign),
    analytic("swish", Op::swish, [](double x) { return gated(x, sigmoid(x)); }),
    analytic("mish", Op::mish, [](double x) { return gated(x, std::tanh(soft_plus(x))); }),
    cast("bool", DType::boolean),
    cast("i8", DType::i8),
    cast("i16", DType::i16),
    cast("i32", DType::i32),
    cast("i64", DType::i64),
    cast("u8", DType::u8),
    cast("u16", DType::u16),
    cast("u32", DType::u32),
    cast("u64", DType::u64),
    cast("f16", DType::f16),
    cast("bf16", DType::bf16),
    cast("f32", DType::f32),
    cast("f64", DType::f64),
    cast("c64", DType::c64),
    cast("c128", DType::c128),
};

constexpr std::array kReductions = {
    Function{"sum", Family::total, Op::add},
    Function{"prod", Family::total, Op::multiply},
    Function{"mean", Family::mean, Op::add},
    Function{"max", Family::extreme, Op::max, 1, false},
    Function{"min", Family::extreme, Op::min, 1, false},
};

/// What NumPy or PyTorch calls a function, and what we do.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"maximum", "max"},
    {"minimum", "min"},
    {"silu", "swish"},
    {"softplus", "soft_plus"},
    {"softsign", "soft_sign"},
    {"reciprocal", "rcp"},
    {"conjugate", "conj"},
    {"negative", "neg"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"pow", "**"},
    {"power", "**"},
});

const Function* find_in(std::span<const Function> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Function::name);
  return found == table.end() ? nullptr : &*found;
}

}  // namespace

const Function* find_function(std::string_view name) { return find_in(kFunctions, name); }

const Function* find_reduction(std::string_view name) { return find_in(kReductions, name); }

const Function& cast_to(DType dtype) {
  for (const Function& function : kFunctions) {
    if (function.family == Family::cast && function.target == dtype) return function;
  }
  core::fail(ErrorCode::dtype, "there is no dtype number ", static_cast<int>(dtype));
}

std::string describe_unknown_function(std::string_view name) {
  using core::concat;
  if (find_reduction(name) != nullptr) {
    return concat("'", name, "' must name its indices, as in ", name, "[i](x[i])");
  }
  std::string_view ours;
  for (const auto& [theirs, own] : kOtherNames) ours = theirs == name ? own : ours;
  for (const Function& function : kFunctions) {
    if (function.family == Family::cast && name_of(function.target) == name) ours = function.name;
  }
  return concat("unknown function '", name, "'", ours.empty() ? "" : concat(" (write ", ours, ")"));
}

}  // namespace einsmith::language
