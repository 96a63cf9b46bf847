#include "core/expression.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/dtype_traits.h"

namespace einsmith::core {
namespace {

struct OpFacts {
  std::string_view name;
  double instructions;  // in single precision; a division counts for as long as it takes
};

constexpr std::array<OpFacts, static_cast<int>(Op::select) + 1> kOps = {{
    {"argument", 0},   {"literal", 0},    {"convert", 1},   {"conjugate", 1}, {"negate", 1},
    {"abs", 1},        {"real", 1},       {"imag", 1},      {"relu", 1},      {"reciprocal", 8},
    {"exp", 14},       {"log", 24},       {"sqrt", 12},     {"ceil", 1},      {"floor", 1},
    {"sin", 28},       {"cos", 28},       {"tan", 36},      {"asin", 32},     {"acos", 32},
    {"atan", 28},      {"sinh", 32},      {"cosh", 26},     {"tanh", 28},     {"asinh", 56},
    {"acosh", 56},     {"atanh", 42},     {"sigmoid", 26},  {"mish", 34},     {"swish", 28},
    {"soft_plus", 46}, {"soft_sign", 11}, {"erf", 32},      {"add", 1},       {"multiply", 1},
    {"max", 3},        {"min", 3},        {"subtract", 1},  {"divide", 8},    {"power", 70},
    {"scale", 3},      {"equal", 1},      {"not_equal", 1}, {"less", 1},      {"less_equal", 1},
    {"select", 1},
}};
static_assert(kOps.back().name == "select");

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
  return {
      {{.dtype = dtype, .argument = 0}, {.dtype = dtype, .argument = 1}, {op, dtype, {0, 1, -1}}}};
}

Expression Expression::neutral(Op reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Expression result;
  if (reduction == Op::add || reduction == Op::multiply) {
    result.add_integer(reduction == Op::add ? 0 : 1, dtype);
  } else if (is_float(dtype)) {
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
  if (real_part(dtype) == DType::f32) {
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
    const double single = kOps[static_cast<int>(node.op)].instructions;
    const DType type = node.operands[0] < 0 ? node.dtype : nodes[node.operands[0]].dtype;
    if (!is_complex(type)) {
      // Double precision needs longer series.
      count += single > 1 && type == DType::f64 && node.op < Op::add ? 1.5 * single : single;
    } else if (node.op == Op::abs) {
      count += 30;
    } else {
      count += single > 1 || node.op == Op::multiply ? 5 * single : single;
    }
  }
  return count;
}

}  // namespace einsmith::core
