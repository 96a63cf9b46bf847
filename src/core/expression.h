#pragma once

#include <einsmith/dtype.h>

#include <array>
#include <cstdint>
#include <vector>

namespace einsmith::core {

enum class Op : std::uint8_t {
  argument,   // the expression's argument number `Node::argument`
  convert,    // operand 0 as `Node::dtype`, by NumPy's rules
  conjugate,  // of operand 0; real values pass unchanged
  negate,     // of operand 0; not for booleans
  add,        // wraps for integers; OR for booleans
  multiply,   // wraps for integers; AND for booleans
};

struct Node {
  Op op = Op::argument;
  DType dtype = DType::f64;                // of the value; operands have it too, but for `convert`
  std::array<int, 2> operands = {-1, -1};  // earlier nodes
  int argument = -1;

  bool operator==(const Node&) const = default;
};

/// An elementwise function of numbered arguments. Its value is that of the last node.
struct Expression {
  std::vector<Node> nodes;

  /// The function that returns its only argument.
  static Expression identity(DType dtype) { return {{{Op::argument, dtype, {-1, -1}, 0}}}; }

  /// The function `op(argument 0, argument 1)`.
  static Expression binary(Op op, DType dtype) {
    return {{{Op::argument, dtype, {-1, -1}, 0},
             {Op::argument, dtype, {-1, -1}, 1},
             {op, dtype, {0, 1}, -1}}};
  }

  /// This function followed by a unary `op`.
  [[nodiscard]] Expression then(Op op, DType result) const {
    Expression longer = *this;
    longer.nodes.push_back({op, result, {static_cast<int>(nodes.size()) - 1, -1}, -1});
    return longer;
  }

  /// This function followed by a conversion, if `result` is not its type already.
  [[nodiscard]] Expression as(DType result) const {
    return result == dtype() ? *this : then(Op::convert, result);
  }

  [[nodiscard]] DType dtype() const { return nodes.back().dtype; }
  [[nodiscard]] bool is_identity() const { return nodes.size() == 1; }

  bool operator==(const Expression&) const = default;
};

}  // namespace einsmith::core
