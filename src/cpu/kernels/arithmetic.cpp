#include "cpu/kernels/arithmetic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "core/dtype_traits.h"
#include "core/expansions.h"
#include "core/literals.h"
#include "cpu/kernels/lanes.h"
#include "cpu/math/complex.h"
#include "cpu/math/functions.h"

namespace einsmith::cpu {
namespace {

using core::is_inexact;
using core::Op;
using ir::Opcode;

bool is_narrow(DType dtype) { return size_of(dtype) < kNarrowestArithmetic; }

std::optional<std::uint64_t> natural_number(const core::Node& node) {
  const bool is_negative =
      core::is_signed(node.dtype) && node.bytes[0] >> (8 * size_of(node.dtype) - 1) != 0;
  return node.op == Op::literal && !is_negative ? std::optional(node.bytes[0]) : std::nullopt;
}

}  // namespace

DType Arithmetic::lane_type(DType dtype) {
  if (is_inexact(dtype)) return core::real_part(core::widened(dtype));
  return size_of(dtype) == 8 ? DType::i64 : DType::i32;
}

int Arithmetic::lane_bytes(TypedVector value) {
  return value.widened ? kNarrowestArithmetic : size_of(value.dtype);
}

template <class Source>
ir::Vector Arithmetic::pick(int element_bytes, ir::Vector a, ir::Vector b, Source source) {
  std::vector<int> sources(builder_.vector_bytes() / element_bytes);
  for (int n = 0; n < std::ssize(sources); ++n) sources[n] = source(n);
  return shuffle_elements(builder_, element_bytes, a, b, sources);
}

TypedVector Arithmetic::evaluate(const core::Expression& expression,
                                 std::span<const TypedVector> arguments) {
  if (expression.is_identity()) return arguments[expression.nodes.front().argument];
  return evaluate_nodes(expression, arguments, expression.nodes.size()).back();
}

TypedVector Arithmetic::evaluate_once(const core::Expression& expression,
                                      std::span<const TypedVector> arguments, Known& known) {
  return evaluate_nodes(expression, arguments, expression.nodes.size(), &known).back();
}

VectorState Arithmetic::evaluate(const core::Functions& functions,
                                 std::span<const TypedVector> arguments) {
  const std::vector<TypedVector> all =
      evaluate_nodes(functions.body, arguments, functions.body.nodes.size());
  VectorState values;
  for (const int node : functions.values) values.push_back(all[node]);
  return values;
}

void Arithmetic::add_product_to(TypedVector sum, const core::Expression& product,
                                std::span<const TypedVector> arguments) {
  const std::vector<TypedVector> values =
      evaluate_nodes(product, arguments, product.nodes.size() - 1);
  const std::array<int, 3>& factors = product.nodes.back().operands;
  builder_.multiply_add(sum.dtype, sum.vector, values[factors[0]].vector,
                        values[factors[1]].vector);
}

std::vector<TypedVector> Arithmetic::evaluate_nodes(const core::Expression& expression,
                                                    std::span<const TypedVector> arguments,
                                                    std::size_t count, Known* known) {
  std::vector<TypedVector> values;
  values.reserve(count);
  for (const core::Node& node : std::span(expression.nodes).first(count)) {
    if (node.op == Op::argument) {
      values.push_back(arguments[node.argument]);
    } else if (node.op == Op::literal) {
      values.push_back(literal(node));
    } else if (known == nullptr) {
      values.push_back(evaluate_node(expression, node, values));
    } else {
      std::array<int, 4> key = {static_cast<int>(values.size())};
      for (int n = 0; n < core::count_operands(node.op); ++n) {
        if (expression.nodes[node.operands[n]].op != Op::literal)
          key[n + 1] = values[node.operands[n]].vector.id;
      }
      const auto [entry, is_new] = known->try_emplace(key);
      if (is_new) entry->second = evaluate_node(expression, node, values);
      values.push_back(entry->second);
    }
  }
  return values;
}

TypedVector Arithmetic::evaluate_node(const core::Expression& expression, const core::Node& node,
                                      std::span<const TypedVector> values) {
  // A literal is made anew for each use, so that it holds no register in between.
  const auto operand = [&](int n) {
    const core::Node& source = expression.nodes[node.operands[n]];
    return source.op == Op::literal ? literal(source) : values[node.operands[n]];
  };
  const TypedVector a = operand(0);
  if (const auto expansion = core::expansion_of(node.op, a.dtype))
    return evaluate(*expansion, {&a, 1});
  if (core::count_operands(node.op) == 1) return unary(node.op, a, node.dtype);
  const TypedVector b = operand(1);
  if (node.op == Op::select) return select(a, b, operand(2));
  if (node.op == Op::pair) return pair(a, b);
  if (node.op == Op::lane_product) {
    const TypedVector sum = zero(node.dtype);
    add_dot_to(sum, node, a.vector, b.vector);
    return sum;
  }
  if (node.op == Op::complex) return from_parts(a, b, node.dtype);
  if (node.op >= Op::equal) return compare(node.op, as_single(a), as_single(b));
  if (node.dtype == DType::boolean) return logical(node.op, a, b);

  const core::Node& left = expression.nodes[node.operands[0]];
  const core::Node& right = expression.nodes[node.operands[1]];
  if (node.op >= Op::floor_divide && !is_inexact(node.dtype))
    return of_integers(node.op, a, b, natural_number(right));
  const auto value = [&](const math::Real& result) {
    return TypedVector{result.vector(), node.dtype};
  };
  if (node.op == Op::max || node.op == Op::min) {
    const auto bound = node.op == Op::max ? math::at_least : math::at_most;
    if (!std::isnan(core::real_number(right).value_or(NAN)))
      return value(bound(floats(a), floats(b)));
    if (!std::isnan(core::real_number(left).value_or(NAN)))
      return value(bound(floats(b), floats(a)));
  } else if (node.op == Op::divide) {
    if (const auto factor = core::exact_reciprocal(right)) return value(floats(a) * *factor);
  }
  return binary(node.op, a, b);
}

TypedVector Arithmetic::zero(DType dtype) { return {builder_.zero(), dtype, is_narrow(dtype)}; }

TypedVector Arithmetic::literal(const core::Node& node) {
  if (node.bytes == decltype(node.bytes){}) return zero(node.dtype);
  if (core::is_half(node.dtype)) {
    const auto single =
        std::bit_cast<std::array<std::uint8_t, 4>>(core::half_value(node.bytes[0], node.dtype));
    return {builder_.constant(single), node.dtype, true};
  }
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 16>>(node.bytes);
  const int size = std::max(size_of(node.dtype), kNarrowestArithmetic);
  return {builder_.constant(std::span(bytes).first(size)), node.dtype, is_narrow(node.dtype)};
}

ir::Vector Arithmetic::integer(std::int64_t number, DType type) {
  if (number == 0) return builder_.zero();
  const auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(number);
  return builder_.constant(std::span(bytes).first(size_of(type)));
}

math::Real Arithmetic::floats(TypedVector value) {
  return {builder_, core::real_part(value.dtype), value.vector};
}

TypedVector Arithmetic::unary(Op op, TypedVector value, DType result) {
  if (op == Op::convert) return convert(value, result);
  if (op == Op::widen_bytes) return widen_bytes(value);
  if (op == Op::reinterpret) return {value.vector, result};
  if (core::is_half(value.dtype))
    return {unary(op, as_single(value), DType::f32).vector, result, true};
  if (!is_inexact(value.dtype)) return integer_unary(op, value);
  const math::Real x = floats(value);
  const bool is_complex = core::is_complex(value.dtype);
  switch (op) {
    case Op::conjugate:
      return is_complex ? TypedVector{math::complex::negate_part(x, 1).vector(), result} : value;
    case Op::negate:
      return {(-x).vector(), result};
    case Op::abs:
      if (is_complex) return take_part({math::complex::modulus(x).vector(), value.dtype}, 0);
      return {abs(x).vector(), result};
    case Op::real:
    case Op::imag:
      return take_part(value, op == Op::real ? 0 : 1);
    case Op::relu:
      return {at_least(x, 0).vector(), result};
    default:
      return {(is_complex ? math::complex::apply(op, x) : math::apply(op, x)).vector(), result};
  }
}

TypedVector Arithmetic::integer_unary(Op op, TypedVector value) {
  if (op == Op::negate) return binary(Op::subtract, zero(value.dtype), value);
  if (op == Op::conjugate || !core::is_signed(value.dtype)) return value;
  return binary(Op::max, value,
                op == Op::abs ? integer_unary(Op::negate, value) : zero(value.dtype));
}

TypedVector Arithmetic::binary(Op op, TypedVector a, TypedVector b, ir::Vector result) {
  if (result.valid())
    std::erase_if(masks_, [&](const Mask& mask) { return mask.of.id == result.id; });
  const ir::Vector vector = is_inexact(a.dtype)
                                ? float_binary(op, as_single(a), as_single(b), result)
                                : integer_binary(op, a, b, result);
  if (!result.valid()) return {vector, a.dtype, is_narrow(a.dtype)};
  if (vector.id != result.id) builder_.copy(result, vector);
  return {result, a.dtype, is_narrow(a.dtype)};
}

ir::Vector Arithmetic::float_binary(Op op, TypedVector a, TypedVector b, ir::Vector result) {
  const math::Real x = floats(a);
  const math::Real y = floats(b);
  const bool is_complex = core::is_complex(a.dtype);
  const auto emit = [&](Opcode opcode, ir::Vector into) {
    return builder_.binary(opcode, x.type(), a.vector, b.vector, into);
  };
  switch (op) {
    case Op::add:
      return emit(Opcode::add, result);
    case Op::subtract:
      return emit(Opcode::subtract, result);
    case Op::multiply:
      return is_complex ? math::complex::multiply(x, y).vector() : emit(Opcode::multiply, result);
    case Op::divide:
      return is_complex ? math::complex::divide(x, y).vector() : emit(Opcode::divide, result);
    case Op::power:
      return (is_complex ? math::complex::power : math::power)(x, y).vector();
    case Op::scale:
      if (is_complex) return (math::complex::multiply(x, y) & math::complex::differ(x, 0)).vector();
      return ((x * y) & differs(x, 0)).vector();
    case Op::max:
    case Op::min: {
      // The instruction passes on only b's NaN. The test of a runs beside it, not after it.
      const ir::Vector lost = is_nan(x).vector();
      const ir::Vector extreme = emit(op == Op::max ? Opcode::max : Opcode::min, {});
      return builder_.binary(Opcode::bit_or, x.type(), extreme, lost, result);
    }
    default:
      return math::apply(op, x, y).vector();
  }
}

ir::Vector Arithmetic::integer_binary(Op op, TypedVector a, TypedVector b, ir::Vector result) {
  const bool orders = (op == Op::max || op == Op::min) && a.dtype != DType::boolean;
  a = orders ? extend(a) : widen(a);
  b = orders ? extend(b) : widen(b);
  DType type = lane_type(a.dtype);
  Opcode opcode = op == Op::add        ? Opcode::add
                  : op == Op::subtract ? Opcode::subtract
                                       : Opcode::multiply;
  if (a.dtype == DType::boolean) {
    opcode = op == Op::add || op == Op::max ? Opcode::bit_or : Opcode::bit_and;
  } else if (orders && type == DType::i64) {
    const ir::Vector first = op == Op::max ? greater_integers(a, b) : greater_integers(b, a);
    return builder_.ternary(Opcode::select, type, first, a.vector, b.vector, result);
  } else if (orders) {
    opcode = op == Op::max ? Opcode::max : Opcode::min;
    if (a.dtype == DType::u32) type = DType::u32;
  }
  return builder_.binary(opcode, type, a.vector, b.vector, result);
}

TypedVector Arithmetic::extend(TypedVector value) {
  if (!value.widened || value.extended || value.dtype == DType::boolean) return widen(value);
  const int spare = 8 * (kNarrowestArithmetic - size_of(value.dtype));
  value.vector = core::is_signed(value.dtype)
                     ? builder_.shift_right(
                           DType::i32, builder_.shift_left(DType::i32, value.vector, spare), spare)
                     : builder_.binary(Opcode::bit_and, DType::i32, value.vector,
                                       integer(~0U >> spare, DType::i32));
  return value;
}

TypedVector Arithmetic::widen(TypedVector value) {
  if (value.widened || !is_narrow(value.dtype)) return value;
  if (core::is_half(value.dtype)) return {as_single(value).vector, value.dtype, true};
  return {builder_.convert(DType::i32, value.dtype, value.vector), value.dtype, true};
}

TypedVector Arithmetic::narrow(TypedVector value) {
  if (!value.widened) return value;
  if (core::is_half(value.dtype)) return to_half(value, value.dtype);
  return {builder_.convert(value.dtype, DType::i32, value.vector), value.dtype, false};
}

std::pair<TypedVector, TypedVector> Arithmetic::add_with_error(TypedVector sum, TypedVector term) {
  const math::Real total = floats(sum) + floats(term);
  const math::Real error = floats(term) - (total - floats(sum));
  return {{total.vector(), sum.dtype}, {error.vector(), sum.dtype}};
}

TypedVector Arithmetic::finite_or_zero(TypedVector value) {
  return {(floats(value) & (abs(floats(value)) < math::kInfinity)).vector(), value.dtype};
}

ir::Vector Arithmetic::repeat_part(TypedVector value, int part) {
  return math::complex::repeat_part(floats(value), part).vector();
}

TypedVector Arithmetic::rotated(TypedVector value) {
  return {math::complex::negate_part(math::complex::swap_parts(floats(value)), 0).vector(),
          value.dtype};
}

TypedVector Arithmetic::take_part(TypedVector value, int part) {
  const int numbers = builder_.vector_bytes() / size_of(value.dtype);
  return {pick(size_of(value.dtype) / 2, value.vector, value.vector,
               [&](int n) { return n < numbers ? 2 * n + part : -1; }),
          core::real_part(value.dtype)};
}

TypedVector Arithmetic::from_parts(TypedVector real, TypedVector imag, DType dtype) {
  const int parts = builder_.vector_bytes() / size_of(real.dtype);
  return {pick(size_of(real.dtype), real.vector, imag.vector,
               [&](int n) { return n / 2 + n % 2 * parts; }),
          dtype};
}

TypedVector Arithmetic::convert(TypedVector value, DType to) {
  if (value.dtype == to) return value;
  if (core::is_half(to)) return to_half(value, to);
  if (core::is_half(value.dtype)) return convert(as_single(value), to);
  if (to == DType::boolean) return compare(Op::not_equal, value, zero(value.dtype));
  if (core::is_float(to) && find_mask(value) != nullptr) {
    return {(floats({mask_of(value, size_of(to)), to}) & 1).vector(), to};
  }
  if (value.widened) value = {extend(value).vector, DType::i32};
  if (core::is_complex(value.dtype) && !core::is_complex(to)) value = take_part(value, 0);
  ir::Vector vector = value.vector;
  const DType from_part = core::real_part(value.dtype);
  const DType to_part = core::real_part(to);
  if (from_part != to_part) vector = builder_.convert(to_part, from_part, vector);
  if (core::is_complex(to) && !core::is_complex(value.dtype)) {
    const int parts = builder_.vector_bytes() / size_of(to_part);
    vector = pick(size_of(to_part), vector, builder_.zero(),
                  [&](int n) { return n % 2 == 0 ? n / 2 : parts + n; });
  }
  return {vector, to};
}

}  // namespace einsmith::cpu
