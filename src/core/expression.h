#pragma once

#include <einsmith/dtype.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace einsmith::core {

/// Operands have the node's dtype, unless a comment says otherwise. Integers wrap.
enum class Op : std::uint8_t {
  argument,  // the expression's argument number `Node::argument`
  literal,   // `Node::bytes`

  // Of one operand, for every dtype.
  convert,    // from any dtype, by NumPy's rules
  conjugate,  // real values pass unchanged
  negate,     // not for booleans
  abs,        // of a complex operand too; then the node has its real type
  real,       // only of a complex operand; the node has its real type
  imag,       // the same
  relu,       // max(x, 0); not for complex numbers
  sign,       // -1, 0, 1 or NaN; not for booleans or complex numbers
  isnan,      // gives a boolean; only of floats and complex numbers
  isinf,      // the same
  invert,     // flips each bit; only of integers
  detach,     // the operand, with no derivative; the planner drops it

  // Of one float. Some take complex numbers too: see `Operator::takes_complex`.
  reciprocal,
  exp,
  log,
  sqrt,
  ceil,
  floor,
  round,         // to the nearest, and a tie to the even one
  mantissa,      // m of x = m * 2^e, in size from 1/2 to under 1; 0, NaN and infinities pass
  exponent,      // that e, as a float; 0 for those
  power_of_two,  // of a whole number, exactly; the result must be a normal number
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  sigmoid,
  mish,
  swish,
  soft_plus,
  soft_sign,
  rsqrt,
  log1p,
  expm1,
  log2,
  gelu,
  erfc,
  erf,

  // Of two operands. The first four also serve as reductions.
  add,       // OR for booleans
  multiply,  // AND for booleans
  max,       // NaN if either is; not for complex numbers
  min,       // the same
  subtract,  // not for booleans
  divide,    // for floats and complex numbers
  power,     // for floats and complex numbers
  scale,     // operand 0 times operand 1, but exactly 0 wherever operand 0 is

  // Of two integers or floats, as in NumPy: an integer divisor of 0 gives 0.
  floor_divide,
  remainder,  // with the sign of the divisor

  // Of two floats.
  atan2,
  copy_sign,  // the size of operand 0 with the sign bit of operand 1
  complex,    // the number with these parts; the node has their complex type
  // `max` and `min`, but operand 0 gets all of the derivative at a tie. The planner replaces them.
  at_least,
  at_most,

  // Of two integers. A count that is negative, or not below the width, shifts every bit out.
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,  // a signed number keeps its sign

  // These give a boolean, from operands of one dtype. Complex numbers have no order.
  equal,
  not_equal,
  less,
  less_equal,

  select,  // operand 1 where the boolean operand 0 is true, and else operand 2

  // A number to the power of `Node::bytes[0]`, an i64. The planner expands it.
  whole_power,

  // These are only reductions, of f64. See `core/reduction.h`.
  variance,  // the mean of the squared deviations from the mean
  norm,      // the Euclidean one
  // This is only a scan's, of floats.
  log_sum_exp,
  // These are only reductions too, and their values have another type than their terms.
  argmax,  // the first position of the greatest term, or of a NaN
  argmin,
  max_and_sum_exp,  // a complex number: the maximum, and the sum of `exp(term - shift_for(that))`

  // `exp` of a float that has been shifted to below 64. Beyond that it may be infinite too early.
  shifted_exp,
  // The bits of an operand of 4 or 8 bytes, as another type of that size. No program has it.
  reinterpret,

  // Only back ends make these.
  widen_bytes,  // the two bytes of an i16 or a u16, signed as that is, as the halves of an i32
  pair,         // two bf16 as the low and the high half of an f32's bits
  // The dot product of the parts of two values of 4 bytes. `Node::bytes` has each one's parts'
  // type.
  lane_product,
};

constexpr int count_operands(Op op) {
  if (op < Op::convert) return 0;
  if (op < Op::add || op == Op::whole_power || (op >= Op::shifted_exp && op <= Op::widen_bytes))
    return 1;
  return op == Op::select ? 3 : 2;
}

constexpr bool finds_position(Op op) { return op == Op::argmax || op == Op::argmin; }

constexpr bool compares(Op op) { return op >= Op::equal && op <= Op::less_equal; }

/// As it is written above.
std::string_view name_of(Op op);

struct Node {
  Op op = Op::argument;
  DType dtype = DType::f64;                    // of the value
  std::array<int, 3> operands = {-1, -1, -1};  // earlier nodes
  int argument = -1;
  std::array<std::uint64_t, 2> bytes = {};  // of a literal, as memory holds it; then zeros

  bool operator==(const Node&) const = default;
};

/// An elementwise function of numbered arguments. Its value is that of the last node.
struct Expression {
  std::vector<Node> nodes;

  /// The function that returns its first argument.
  static Expression identity(DType dtype);

  /// The function `op(argument 0, argument 1)`.
  static Expression binary(Op op, DType dtype);

  /// The function whose value is that of a reduction over nothing.
  static Expression neutral(Op reduction, DType dtype);

  // Each of these adds a node, and returns its position.
  int add_argument(int number, DType dtype);
  int add_integer(std::int64_t value, DType dtype);       // as any dtype
  int add_number(double real, double imag, DType dtype);  // as a float or a complex number
  int add(Op op, DType dtype, std::initializer_list<int> operands);

  /// Adds a call of `function` on the nodes `arguments`, and returns the position of its value. A
  /// node that is here already is used again, so that position need not be the last.
  int add_call(const Expression& function, std::span<const int> arguments);

  /// The function whose value is that of one node, without the nodes that it does not need.
  [[nodiscard]] Expression ending_at(int node) const;

  /// This function followed by a unary `op`.
  [[nodiscard]] Expression then(Op op, DType result) const;

  /// `next`, with this function's value in the place of its first argument. Their other arguments
  /// keep their numbers.
  [[nodiscard]] Expression then(const Expression& next) const;

  /// This function followed by a conversion, if `result` is not its type already.
  [[nodiscard]] Expression as(DType result) const {
    return result == dtype() ? *this : then(Op::convert, result);
  }

  [[nodiscard]] DType dtype() const { return nodes.back().dtype; }
  [[nodiscard]] bool is_identity() const { return nodes.size() == 1 && nodes[0].argument == 0; }

  /// Roughly how many vector instructions it takes. Arguments and literals are free.
  [[nodiscard]] double instructions() const;

  bool operator==(const Expression&) const = default;
};

}  // namespace einsmith::core
