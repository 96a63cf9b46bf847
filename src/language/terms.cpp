#include "language/terms.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "core/dtype_traits.h"
#include "core/message.h"

namespace einsmith::language {
namespace {

using core::fail;
using core::Op;
using Family = Function::Family;
using Strength = Value::Strength;

constexpr double kMostInI32 = std::numeric_limits<std::int32_t>::max();

void check_complex(const Function& function, std::span<const Value> operands) {
  for (const Value& operand : operands) {
    if (function.takes_complex || !core::is_complex(operand.dtype)) continue;
    fail(ErrorCode::dtype, "'", function.name, "' does not take ", operand.dtype);
  }
}

/// `narrow` is an i32 that stands for an i64.
Value bounded(Value narrow, double bound) {
  narrow.dtype = DType::i64;
  narrow.bound = bound;
  return narrow;
}

/// Whether multiplying by the reciprocal gives the very same result as dividing, in any float type.
bool has_exact_reciprocal(const Constant& divisor) {
  int exponent = 0;
  const double fraction = std::frexp(std::abs(divisor.value.real()), &exponent);
  return divisor.value.imag() == 0 && fraction == 0.5 && std::abs(exponent) < 100;
}

std::span<core::TermId> operands_of(core::Term& term) {
  if (auto* apply = std::get_if<core::Apply>(&term)) return apply->arguments;
  if (auto* combine = std::get_if<core::Combine>(&term)) return combine->operands;
  if (auto* reduce = std::get_if<core::Reduce>(&term)) return {&reduce->body, 1};
  return {};
}

}  // namespace

/// An `Apply` in the making. Its methods return the number of a node.
class TermWriter::Recipe {
 public:
  explicit Recipe(TermWriter& writer) : writer_(writer) {}

  int operand(const Value& value, DType dtype) {
    if (const Constant* literal = writer_.literal_of(value)) return constant(*literal, dtype);
    const Value term = value.is_weak() ? writer_.convert(value, dtype) : value;
    apply_.arguments.push_back(term.id);
    const int node =
        apply_.function.add_argument(static_cast<int>(apply_.arguments.size()) - 1, term.held_as());
    return term.held_as() == dtype ? node : add(Op::convert, dtype, {node});
  }

  int constant(const Constant& value, DType dtype) {
    const std::optional<ElementBytes> bytes = encode(value, dtype);
    if (!bytes) fail(ErrorCode::invalid_argument, to_string(value), " does not fit ", dtype);
    return push({.op = Op::literal, .dtype = dtype, .bytes = *bytes});
  }

  int integer(WideInteger value, DType dtype) { return constant(Constant::integer(value), dtype); }

  int add(Op op, DType dtype, std::initializer_list<int> operands) {
    return apply_.function.add(op, dtype, operands);
  }

  int push(const core::Node& node) {
    apply_.function.nodes.push_back(node);
    return static_cast<int>(apply_.function.nodes.size()) - 1;
  }

  /// Of the node added last.
  Value finish() {
    const DType dtype = apply_.function.dtype();
    return writer_.add(std::move(apply_), dtype);
  }

 private:
  TermWriter& writer_;
  core::Apply apply_;
};

Value TermWriter::add(core::Term term, DType dtype) {
  terms_.push_back(std::move(term));
  return {dtype, Strength::strong, static_cast<int>(terms_.size()) - 1};
}

const Constant* TermWriter::literal_of(const Value& value) const {
  return value.is_weak() ? scalars_.literal(value.id) : nullptr;
}

double TermWriter::bound_of(const Value& value) const {
  const Constant* literal = literal_of(value);
  if (literal != nullptr && literal->whole) return std::abs(literal->value);
  return value.bound.value_or(std::numeric_limits<double>::infinity());
}

Value TermWriter::literal(const Constant& constant) {
  return {constant.kind, Strength::weak, scalars_.add_literal(constant)};
}

Value TermWriter::element(core::Element element, DType dtype) {
  return add(std::move(element), dtype);
}

Value TermWriter::position(core::IndexId index, std::int64_t extent) {
  const auto bound = static_cast<double>(extent);
  const DType dtype = bound <= kMostInI32 ? DType::i32 : DType::i64;
  Value value = add(core::Position{index, dtype}, dtype);
  value.strength = Strength::positional;
  return dtype == DType::i32 ? bounded(value, bound) : value;
}

Value TermWriter::convert(const Value& value, DType dtype) {
  if (!value.is_weak() && value.held_as() == dtype) {
    return {.dtype = dtype, .id = value.id, .is_shared = value.is_shared};
  }
  if (value.is_weak() && literal_of(value) == nullptr) {
    return element({flip_slot(scalars_.slot_for(value.id, dtype)), {}}, dtype);
  }
  Recipe recipe(*this);
  recipe.operand(value, dtype);
  return recipe.finish();
}

Value TermWriter::apply(Op op, DType dtype, std::initializer_list<Value> operands, DType result) {
  Recipe recipe(*this);
  core::Node node{op, result};
  std::ranges::transform(operands, node.operands.begin(),
                         [&](const Value& operand) { return recipe.operand(operand, dtype); });
  recipe.push(node);
  return recipe.finish();
}

Value TermWriter::call(std::string_view function, std::initializer_list<Value> operands) {
  return call(*find_function(function), std::span(operands.begin(), operands.size()));
}

Value TermWriter::call(const Function& function, std::span<const Value> operands) {
  if (function.family == Family::cast) return convert(operands[0], function.target);
  check_complex(function, operands);
  const Strength strength = std::ranges::max(operands, {}, &Value::strength).strength;
  if (strength == Strength::weak) return fold(function, operands);

  const Value& a = operands.front();
  const Value& b = operands.back();
  Value result;
  switch (function.family) {
    case Family::arithmetic:
      result = arithmetic(function.op, a, b);
      break;
    case Family::divide:
      result = divide(a, b);
      break;
    case Family::power:
      result = power(a, b);
      break;
    case Family::comparison:
      result = compare(function, a, b);
      break;
    case Family::where:
      result = where(a, operands[1], b);
      break;
    default:
      result = unary(function, a);
  }
  result.strength = strength;
  return result;
}

Value TermWriter::fold(const Function& function, std::span<const Value> operands) {
  std::vector<int> ids;
  for (const Value& operand : operands) ids.push_back(operand.id);
  // As in Python, 10 ** -3 is a float.
  const Constant* exponent = function.family == Family::power ? literal_of(operands[1]) : nullptr;
  if (exponent != nullptr && exponent->kind == DType::i64 && exponent->value.real() < 0) {
    ids[1] = scalars_.add_literal(Constant::real(exponent->value.real()));
  }
  const int id = scalars_.add_call(function, ids);
  return {scalars_.kind(id), Strength::weak, id};
}

Value TermWriter::unary(const Function& function, const Value& x) {
  const Op op = function.op;
  const auto in_type = [&](DType dtype) { return apply(op, dtype, {x}, dtype); };
  switch (function.family) {
    case Family::analytic:
      return in_type(analytic_type(x.dtype));
    case Family::reciprocal:
      return in_type(quotient_type(x.dtype));
    case Family::rounding:
      return core::is_float(x.dtype) ? in_type(x.dtype) : x;
    case Family::relu:
      return x.dtype == DType::boolean ? convert(x, DType::i64) : in_type(x.dtype);
    case Family::sign:
      if (x.bound) return bounded(in_type(DType::i32), *x.bound);
      if (x.dtype != DType::boolean) {
        return apply(op, x.dtype, {x}, op == Op::abs ? core::real_part(x.dtype) : x.dtype);
      }
      if (op == Op::abs) return x;
      fail(ErrorCode::dtype, "cannot negate bool; cast it, or write x == 0");
    default:
      break;
  }
  if (core::is_complex(x.dtype) && op != Op::argument) {
    return apply(op, x.dtype, {x}, op == Op::conjugate ? x.dtype : core::real_part(x.dtype));
  }
  if (op == Op::conjugate && x.dtype == DType::boolean) return convert(x, DType::i8);
  return op == Op::imag ? convert(literal(Constant::integer(0)), x.dtype) : x;
}

Value TermWriter::arithmetic(Op op, const Value& a, const Value& b) {
  const bool multiplies = op == Op::multiply || op == Op::scale;
  const double bound = multiplies ? std::max(bound_of(a), 1.0) * std::max(bound_of(b), 1.0)
                                  : bound_of(a) + bound_of(b);
  if (bound <= kMostInI32) return bounded(apply(op, DType::i32, {a, b}, DType::i32), bound);

  const DType dtype = common_type(a, b);
  if (op == Op::subtract && dtype == DType::boolean) {
    fail(ErrorCode::dtype, "cannot subtract bool from bool; cast one, or write a != b");
  }
  return op == Op::multiply ? product(a, b, dtype) : apply(op, dtype, {a, b}, dtype);
}

/// A chain of one dtype becomes one term.
Value TermWriter::product(const Value& a, const Value& b, DType dtype) {
  core::Combine whole{Op::multiply};
  for (const Value& given : {a, b}) {
    const Value factor = convert(given, dtype);
    auto* part = factor.is_shared ? nullptr : std::get_if<core::Combine>(&terms_[factor.id]);
    if (part == nullptr) {
      whole.operands.push_back(factor.id);
    } else if (whole.operands.empty()) {
      whole.operands = std::move(part->operands);
    } else {
      whole.operands.insert(whole.operands.end(), part->operands.begin(), part->operands.end());
    }
  }
  return add(std::move(whole), dtype);
}

Value TermWriter::divide(const Value& a, const Value& b) {
  const DType dtype = quotient_type(common_type(a, b));
  const Constant* divisor = literal_of(b);
  if (divisor != nullptr && has_exact_reciprocal(*divisor)) {
    return product(a, literal(Constant::real(1 / divisor->value.real())), dtype);
  }
  return apply(Op::divide, dtype, {a, b}, dtype);
}

Value TermWriter::power(const Value& base, const Value& exponent) {
  const DType common = common_type(base, exponent);
  const DType dtype = common == DType::boolean ? DType::i8 : common;
  const Constant* known = literal_of(exponent);
  if (known != nullptr && known->value.imag() == 0) {
    const double n = known->value.real();
    if (n == 0.5) return apply(Op::sqrt, dtype, {base}, dtype);
    if (n < 0 && core::is_integer(dtype)) {
      fail(ErrorCode::dtype, dtype, " has no negative powers; cast it to a float type");
    }
    if (n == std::floor(n) && std::abs(n) < 0x1p53) {
      return whole_power(base, static_cast<std::int64_t>(n), dtype);
    }
  }
  return core::is_integer(dtype) ? integer_power(base, exponent, dtype)
                                 : apply(Op::power, dtype, {base, exponent}, dtype);
}

Value TermWriter::whole_power(const Value& base, std::int64_t exponent, DType dtype) {
  if (exponent == 0) return convert(literal(Constant::integer(1)), dtype);
  if (exponent == 1) return convert(base, dtype);
  const double bound = std::pow(bound_of(base), exponent);
  const bool is_narrow = dtype == DType::i64 && bound <= kMostInI32;
  if (is_narrow) dtype = DType::i32;

  Recipe recipe(*this);
  const int x = recipe.operand(base, dtype);
  const auto bits = static_cast<std::uint64_t>(std::abs(exponent));
  int result = x;
  for (std::uint64_t bit = std::bit_floor(bits) / 2; bit > 0; bit /= 2) {
    result = recipe.add(Op::multiply, dtype, {result, result});
    if ((bits & bit) != 0) result = recipe.add(Op::multiply, dtype, {result, x});
  }
  if (exponent < 0) recipe.add(Op::reciprocal, dtype, {result});
  return is_narrow ? bounded(recipe.finish(), bound) : recipe.finish();
}

/// By squaring, with the exponent's bits taken off from the top. A negative power is cut towards
/// zero, as in PyTorch, since a kernel cannot refuse it.
Value TermWriter::integer_power(const Value& base, const Value& exponent, DType dtype) {
  Recipe recipe(*this);
  const auto select = [&](int condition, int a, int b) {
    return recipe.add(Op::select, dtype, {condition, a, b});
  };
  const int x = recipe.operand(base, dtype);
  int rest = recipe.operand(exponent, dtype);
  const int one = recipe.integer(1, dtype);
  std::optional<int> vanishes;
  if (core::is_signed(dtype)) {
    const int is_negative = recipe.add(Op::less, DType::boolean, {rest, recipe.integer(0, dtype)});
    const int is_not_unit =
        recipe.add(Op::not_equal, DType::boolean, {recipe.add(Op::abs, dtype, {x}), one});
    vanishes = recipe.add(Op::multiply, DType::boolean, {is_negative, is_not_unit});
    // Dropping the sign bit keeps the parity, which is all that a power of 1 or -1 needs.
    const int sign_bit = recipe.integer(lowest_of(dtype), dtype);
    rest = select(is_negative, recipe.add(Op::subtract, dtype, {rest, sign_bit}), rest);
  }
  int result = one;
  for (WideInteger bit = highest_of(dtype) / 2 + 1; bit > 0; bit /= 2) {
    const int weight = recipe.integer(bit, dtype);
    const int is_set = recipe.add(Op::less_equal, DType::boolean, {weight, rest});
    if (bit > 1) rest = select(is_set, recipe.add(Op::subtract, dtype, {rest, weight}), rest);
    result = recipe.add(Op::multiply, dtype, {result, result});
    result = recipe.add(Op::multiply, dtype, {result, select(is_set, x, one)});
  }
  if (vanishes) select(*vanishes, recipe.integer(0, dtype), result);
  return recipe.finish();
}

/// Integers are compared by their true values, as in NumPy 2.
Value TermWriter::compare(const Function& function, const Value& a, const Value& b) {
  const Value& left = function.swaps ? b : a;
  const Value& right = function.swaps ? a : b;
  DType dtype = common_type(a, b);
  if (core::is_integer(a.dtype) && core::is_integer(b.dtype)) {
    if (a.is_weak() || b.is_weak()) return compare_with_any_integer(function, a, b);
    if (core::is_float(dtype)) return compare_signed_with_u64(function.op, left, right);
    if (a.bound && b.bound) dtype = DType::i32;
  }
  return apply(function.op, dtype, {left, right}, DType::boolean);
}

/// A weak integer outside the other's range compares with all of that range as it does with 0.
Value TermWriter::compare_with_any_integer(const Function& function, const Value& a,
                                           const Value& b) {
  const Value& number = a.is_weak() ? a : b;
  const Value& other = a.is_weak() ? b : a;
  const DType dtype = other.held_as();
  const auto compare_pair = [&](const Value& for_number, const Value& for_other) {
    return call(function, a.is_weak() ? std::array{for_number, for_other}
                                      : std::array{for_other, for_number});
  };
  const Value below = call("min", {number, literal(Constant::integer(highest_of(dtype)))});
  const Value clamped = call("max", {below, literal(Constant::integer(lowest_of(dtype)))});
  return where(call("==", {clamped, number}),
               compare_pair(convert(clamped, dtype), convert(other, dtype)),
               compare_pair(number, literal(Constant::integer(0))));
}

Value TermWriter::compare_signed_with_u64(Op op, const Value& a, const Value& b) {
  const bool first_is_signed = core::is_signed(a.dtype);
  const bool if_negative = op == Op::not_equal || (op != Op::equal && first_is_signed);
  return where(call("<", {first_is_signed ? a : b, literal(Constant::integer(0))}),
               literal(Constant::boolean(if_negative)),
               apply(op, DType::u64, {a, b}, DType::boolean));
}

Value TermWriter::where(const Value& condition, const Value& a, const Value& b) {
  const DType dtype = common_type(a, b);
  if (const Constant* known = literal_of(condition)) {
    return convert(known->value != 0.0 ? a : b, dtype);
  }
  Recipe recipe(*this);
  recipe.add(Op::select, dtype,
             {recipe.operand(condition, DType::boolean), recipe.operand(a, dtype),
              recipe.operand(b, dtype)});
  return recipe.finish();
}

Value TermWriter::reduce(const Function& reduction, std::vector<core::IndexId> indices,
                         double count, const Value& body) {
  check_complex(reduction, {&body, 1});
  DType dtype = body.dtype;
  if (reduction.family == Family::total) dtype = total_type(dtype);
  if (reduction.family == Family::mean) dtype = quotient_type(dtype);
  Value result = convert(body, dtype);
  if (!indices.empty()) {
    result = add(core::Reduce{reduction.op, std::move(indices), result.id}, dtype);
  }
  if (reduction.family == Family::mean) {
    result = apply(Op::divide, dtype, {result, literal(Constant::real(count))}, dtype);
  }
  result.strength = std::max(body.strength, Strength::positional);
  return result;
}

std::vector<core::Term> TermWriter::finish(const Value& value, DType dtype) {
  constexpr int kUnused = -1;
  const int root = convert(value, dtype).id;
  std::vector<int> places(root + 1, kUnused);
  places[root] = 0;
  for (int n = root; n >= 0; --n) {
    if (places[n] == kUnused) continue;
    for (const core::TermId operand : operands_of(terms_[n])) places[operand] = 0;
  }
  std::vector<core::Term> needed;
  for (int n = 0; n <= root; ++n) {
    if (places[n] == kUnused) continue;
    for (core::TermId& operand : operands_of(terms_[n])) operand = places[operand];
    places[n] = static_cast<int>(needed.size());
    needed.push_back(std::move(terms_[n]));
  }
  return needed;
}

}  // namespace einsmith::language
