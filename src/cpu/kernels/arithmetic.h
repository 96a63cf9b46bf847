#pragma once

#include <span>

#include "core/expression.h"
#include "cpu/ir/builder.h"

namespace einsmith::cpu {

/// Narrower integers and booleans are widened to this many bytes for arithmetic.
inline constexpr int kNarrowestArithmetic = 4;

/// Elements in the first lanes of a vector. Complex numbers are interleaved, as in memory.
struct Value {
  ir::Vector vector;
  DType dtype = DType::f64;
  bool widened = false;  // each lane is an i32, of which only the dtype's low bits count
};

/// Emits the operations of expressions, on every dtype.
class Arithmetic {
 public:
  explicit Arithmetic(ir::Builder& builder) : builder_(builder) {}

  Value evaluate(const core::Expression& expression, std::span<const Value> arguments);

  Value zero(DType dtype);

  /// `a op b`, in the register `result` if one is given.
  Value binary(core::Op op, Value a, Value b, ir::Vector result = {});

  /// The value as arithmetic needs it, and as memory holds it.
  Value widen(Value value);
  Value narrow(Value value);

  /// The value with zeros after its first `lanes`.
  Value keep_lanes(Value value, int lanes);

  /// Lane n of the result is the reduction of all `lanes` of `values[n]`.
  Value reduce_lanes(core::Op op, std::span<const Value> values, int lanes);

  /// A complex vector's real (0) or imaginary (1) parts, each twice.
  ir::Vector repeat_part(Value value, int part);

  /// `a + i * b`, for complex vectors.
  Value add_rotated(Value a, Value b);

 private:
  Value convert(Value value, DType to);
  Value negate(Value value);
  /// Flips the sign of the even and of the odd floats, as asked.
  Value flip_signs(Value value, bool even, bool odd);
  ir::Vector swap_parts(Value value);

  /// Element n of the result is element `source(n)` of a followed by b, or anything if negative.
  template <class Source>
  ir::Vector pick(int element_bytes, ir::Vector a, ir::Vector b, Source source);

  ir::Builder& builder_;
};

}  // namespace einsmith::cpu
