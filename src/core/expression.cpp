#include "core/expression.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "core/operators.h"

namespace einsmith::core {
namespace {

constexpr int kRoundingToBf16 = 8;
constexpr int kRoundingToFloat8 = 14;
constexpr int kWideningE4M3 = 6;
constexpr int kWideningE5M2 = 2;

/// The instructions that a conversion takes beyond its first.
int further_instructions(DType from, DType to) {
  const int widening = from == DType::f8_e4m3fn ? kWideningE4M3
                       : from == DType::f8_e5m2 ? kWideningE5M2
                                                : 0;
  return widening + (is_float8(to) ? kRoundingToFloat8 : to == DType::bf16 ? kRoundingToBf16 : 0);
}

int instructions_of(Op op, DType type) {
  const Operator::Cost& facts = operator_of(op).cost;
  if (is_complex(type)) return type == DType::c64 ? facts.c64 : facts.c128;
  return type == DType::f64 ? facts.f64 : facts.f32;
}

int instructions_of(Op op, const Node& left, const Node& right) {
  if (op == Op::divide && exact_reciprocal(right)) return 1;
  if ((op == Op::max || op == Op::min) && (real_number(left) || real_number(right))) return 1;
  return instructions_of(op, right.dtype);
}

template <class Part>
void set_parts(Node& node, Part real, Part imag) {
  const std::array<Part, 2> parts = {real, imag};
  std::memcpy(node.bytes.data(), parts.data(), size_of(node.dtype));
}

/// The least or the greatest value of a boolean or an integer.
std::int64_t extreme_integer(DType dtype, bool greatest) {
  if (!is_signed(dtype)) return greatest ? -1 : 0;
  const std::int64_t most = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
  return greatest ? most : -most - 1;
}

int push(Expression& expression, const Node& node) {
  expression.nodes.push_back(node);
  return static_cast<int>(expression.nodes.size()) - 1;
}

Node with_operands_moved(Node node, std::span<const int> places) {
  for (int& operand : node.operands) operand = operand < 0 ? operand : places[operand];
  return node;
}

int find_or_push(Expression& expression, const Node& node) {
  // An equal node cannot come before its operands.
  const int first = std::ranges::max(node.operands) + 1;
  const auto known = std::find(expression.nodes.begin() + first, expression.nodes.end(), node);
  if (known == expression.nodes.end()) return push(expression, node);
  return static_cast<int>(known - expression.nodes.begin());
}

}  // namespace

std::string_view name_of(Op op) { return operator_of(op).name; }

Expression Expression::identity(DType dtype) { return {{{.dtype = dtype, .argument = 0}}}; }

Expression Expression::binary(Op op, DType dtype) {
  return {
      {{.dtype = dtype, .argument = 0}, {.dtype = dtype, .argument = 1}, {op, dtype, {0, 1, -1}}}};
}

Expression Expression::neutral(Op reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Expression result;
  if (reduction == Op::variance) {
    result.add_number(std::numeric_limits<double>::quiet_NaN(), 0, dtype);
  } else if (reduction != Op::max && reduction != Op::min) {
    result.add_integer(reduction == Op::multiply ? 1 : 0, dtype);
  } else if (is_inexact(dtype)) {
    const double highest = dtype == DType::f8_e4m3fn ? 448 : kInfinity;  // it has no infinity
    result.add_number(reduction == Op::min ? highest : -highest, 0, dtype);
  } else {
    result.add_integer(extreme_integer(dtype, reduction == Op::min), dtype);
  }
  return result;
}

int Expression::add_argument(int number, DType dtype) {
  return push(*this, {.dtype = dtype, .argument = number});
}

int Expression::add_integer(std::int64_t value, DType dtype) {
  if (is_half(dtype)) return add_number(static_cast<double>(value), 0, dtype);
  Node node = {Op::literal, dtype};
  if (real_part(dtype) == DType::f32) {
    set_parts<float>(node, static_cast<float>(value), 0);
  } else if (real_part(dtype) == DType::f64) {
    set_parts<double>(node, static_cast<double>(value), 0);
  } else {
    set_parts<std::int64_t>(node, dtype == DType::boolean && value != 0 ? 1 : value, 0);
  }
  return push(*this, node);
}

int Expression::add_number(double real, double imag, DType dtype) {
  Node node = {Op::literal, dtype};
  if (is_half(dtype)) {
    node.bytes[0] = half_bits(real, dtype);
  } else if (real_part(dtype) == DType::f32) {
    set_parts(node, static_cast<float>(real), static_cast<float>(imag));
  } else {
    set_parts(node, real, imag);
  }
  return push(*this, node);
}

int Expression::add(Op op, DType dtype, std::initializer_list<int> operands) {
  Node node = {op, dtype};
  std::ranges::copy(operands, node.operands.begin());
  return push(*this, node);
}

int Expression::add_call(const Expression& function, std::span<const int> arguments) {
  std::vector<int> places;
  places.reserve(function.nodes.size());
  for (const Node& node : function.nodes) {
    places.push_back(node.op == Op::argument
                         ? arguments[node.argument]
                         : find_or_push(*this, with_operands_moved(node, places)));
  }
  return places.back();
}

Expression Expression::ending_at(int node) const {
  constexpr int kUnused = -1;
  std::vector<int> places(node + 1, kUnused);
  places[node] = 0;
  for (int n = node; n >= 0; --n) {
    for (const int operand : nodes[n].operands) {
      if (operand >= 0 && places[n] != kUnused) places[operand] = 0;
    }
  }
  Expression result;
  for (int n = 0; n <= node; ++n) {
    if (places[n] != kUnused) places[n] = push(result, with_operands_moved(nodes[n], places));
  }
  return result;
}

Expression Expression::then(Op op, DType result) const {
  Expression longer = *this;
  longer.add(op, result, {static_cast<int>(nodes.size()) - 1});
  return longer;
}

Expression Expression::then(const Expression& next) const {
  if (next.is_identity()) return *this;
  Expression longer = *this;
  std::vector<int> places;
  places.reserve(next.nodes.size());
  for (const Node& node : next.nodes) {
    places.push_back(node.argument == 0 ? static_cast<int>(nodes.size()) - 1
                                        : find_or_push(longer, with_operands_moved(node, places)));
  }
  return longer.ending_at(places.back());
}

double Expression::instructions() const {
  double count = 0;
  for (const Node& node : nodes) {
    const auto [first, second, third] = node.operands;
    if (first < 0) continue;
    if (node.op == Op::convert) count += further_instructions(nodes[first].dtype, node.dtype);
    count += second < 0 ? instructions_of(node.op, nodes[first].dtype)
                        : instructions_of(node.op, nodes[first], nodes[second]);
  }
  return count;
}

}  // namespace einsmith::core
