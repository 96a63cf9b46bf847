#include "core/expression.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "core/scaling.h"

namespace einsmith::core {
namespace {

/// The counts are those of the generated code. A division counts as 8 and a square root as 12, for
/// the time that they take. Integers and booleans are taken to be like f32.
struct OpFacts {
  std::string_view name;
  int f32;
  int f64;
  int c64 = f32;
  int c128 = f64;
};

constexpr std::array<OpFacts, static_cast<int>(Op::pair_product) + 1> kOps = {{
    {"argument", 0, 0},
    {"literal", 0, 0},
    {"convert", 1, 1},
    {"conjugate", 1, 1},
    {"negate", 1, 1},
    {"abs", 1, 1, 32, 32},
    {"real", 1, 1},
    {"imag", 1, 1},
    {"relu", 1, 1},
    {"reciprocal", 8, 8, 58, 58},
    {"exp", 17, 23, 64, 75},
    {"log", 36, 40, 115, 131},
    {"sqrt", 12, 12, 71, 71},
    {"ceil", 1, 1},
    {"floor", 1, 1},
    {"mantissa", 12, 12},
    {"exponent", 18, 18},
    {"power_of_two", 2, 2},
    {"sin", 26, 32},
    {"cos", 25, 31},
    {"tan", 30, 38},
    {"asin", 30, 37},
    {"acos", 34, 41},
    {"atan", 27, 39},
    {"sinh", 37, 46},
    {"cosh", 28, 33},
    {"tanh", 27, 32},
    {"asinh", 57, 61},
    {"acosh", 49, 53},
    {"atanh", 42, 46},
    {"sigmoid", 25, 30},
    {"mish", 39, 44},
    {"swish", 28, 33},
    {"soft_plus", 41, 50},
    {"soft_sign", 13, 13},
    {"erf", 32, 54},
    {"add", 1, 1},
    {"multiply", 1, 1, 7, 7},
    {"max", 3, 3},
    {"min", 3, 3},
    {"subtract", 1, 1},
    {"divide", 8, 8, 57, 57},
    {"power", 116, 125, 198, 225},
    {"scale", 3, 3, 11, 11},
    {"multiply_mantissas", 13, 13, 55, 55},
    {"equal", 1, 1, 5, 5},
    {"not_equal", 1, 1, 4, 4},
    {"less", 1, 1},
    {"less_equal", 1, 1},
    {"select", 1, 1, 2, 2},
    {"pair", 4, 4},
    {"pair_product", 1, 1},
}};
static_assert(kOps.back().name == "pair_product");

constexpr int kRoundingToBf16 = 8;

int instructions_of(Op op, DType type) {
  const OpFacts& facts = kOps[static_cast<int>(op)];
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

std::string_view name_of(Op op) { return kOps[static_cast<int>(op)].name; }

Expression Expression::identity(DType dtype) { return {{{.dtype = dtype, .argument = 0}}}; }

Expression Expression::binary(Op op, DType dtype) {
  if (op == Op::multiply_mantissas) return binary(Op::multiply, dtype).then(mantissa_of(dtype));
  return {
      {{.dtype = dtype, .argument = 0}, {.dtype = dtype, .argument = 1}, {op, dtype, {0, 1, -1}}}};
}

Expression Expression::neutral(Op reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Expression result;
  if (reduction != Op::max && reduction != Op::min) {
    result.add_integer(reduction == Op::add ? 0 : 1, dtype);
  } else if (is_inexact(dtype)) {
    result.add_number(reduction == Op::min ? kInfinity : -kInfinity, 0, dtype);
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
    if (node.op == Op::convert && node.dtype == DType::bf16) count += kRoundingToBf16;
    count += second < 0 ? instructions_of(node.op, nodes[first].dtype)
                        : instructions_of(node.op, nodes[first], nodes[second]);
  }
  return count;
}

}  // namespace einsmith::core
