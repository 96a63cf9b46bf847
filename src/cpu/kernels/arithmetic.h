#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/expression.h"
#include "cpu/ir/builder.h"
#include "cpu/math/real.h"

namespace einsmith::cpu {

/// Narrower types are widened to this many bytes for arithmetic.
inline constexpr int kNarrowestArithmetic = 4;

/// Elements in the first lanes of a vector. Complex numbers are interleaved, as in memory.
struct Value {
  ir::Vector vector;
  DType dtype = DType::f64;
  /// Each lane is an i32, of which only the dtype's low bits count; or for a half, an f32.
  bool widened = false;
};

/// Emits the operations of expressions, on every dtype.
class Arithmetic {
 public:
  explicit Arithmetic(ir::Builder& builder) : builder_(builder) {}

  Value evaluate(const core::Expression& expression, std::span<const Value> arguments);

  /// Adds, in place and with one rounding, an expression whose last node multiplies real floats.
  void add_product_to(Value sum, const core::Expression& product, std::span<const Value> arguments);

  Value zero(DType dtype);
  Value literal(const core::Node& node);

  /// `a op b`, in the register `result` if one is given. `op` is no comparison.
  Value binary(core::Op op, Value a, Value b, ir::Vector result = {});

  /// The value as arithmetic needs it, and as memory holds it.
  Value widen(Value value);
  Value narrow(Value value);

  /// The value after whose first `lanes` come some that do not change a `reduction`.
  Value keep_lanes(Value value, int lanes, core::Op reduction = core::Op::add);

  /// Lane n of the result is the reduction of all `lanes` of `values[n]`.
  Value reduce_lanes(core::Op op, std::span<const Value> values, int lanes);

  /// The sum of floats, and what it rounded away. The second is exact unless the term is the
  /// larger, and is not finite if the sum is not.
  std::pair<Value, Value> add_with_error(Value sum, Value term);
  Value finite_or_zero(Value value);

  /// A complex vector's real (0) or imaginary (1) parts, each twice.
  ir::Vector repeat_part(Value value, int part);

  /// A complex vector times i.
  Value rotated(Value value);

 private:
  /// The lanes in which a boolean vector is true. As long as a boolean is used only through its
  /// mask, the builder drops the instructions that make the vector itself.
  struct Mask {
    ir::Vector of;
    ir::Vector lanes;
    int bytes = 0;
  };

  /// The values of the first `count` nodes.
  std::vector<Value> evaluate_nodes(const core::Expression& expression,
                                    std::span<const Value> arguments, std::size_t count);
  Value evaluate_node(const core::Expression& expression, const core::Node& node,
                      std::span<const Value> values);
  Value unary(core::Op op, Value value, DType result);
  Value integer_unary(core::Op op, Value value);
  Value convert(Value value, DType to);
  /// A half as f32; any other value as it is.
  Value as_single(Value value);
  /// Rounded once, to nearest even, and as memory holds it.
  Value to_half(Value value, DType half);
  Value pair(Value low, Value high);
  Value pair_product(Value a, Value b);
  /// The real (0) or imaginary (1) parts of a complex vector, packed.
  Value take_part(Value value, int part);
  ir::Vector float_binary(core::Op op, Value a, Value b, ir::Vector result);
  ir::Vector integer_binary(core::Op op, Value a, Value b, ir::Vector result);

  Value compare(core::Op op, Value a, Value b);
  ir::Vector greater_integers(Value a, Value b);
  Value logical(core::Op op, Value a, Value b);
  Value select(Value condition, Value a, Value b);
  Value from_mask(ir::Vector lanes, int bytes);
  [[nodiscard]] const Mask* find_mask(Value value) const;
  /// A boolean as a mask with lanes of 4, 8 or 16 bytes.
  ir::Vector mask_of(Value value, int bytes);

  /// The type that instructions see.
  static DType lane_type(DType dtype);
  static int lane_bytes(Value value);

  /// A widened integer whose lanes are right in all of their bits.
  Value extend(Value value);
  ir::Vector integer(std::int64_t number, DType type);
  math::Real floats(Value value);

  /// Element n of the result is element `source(n)` of a followed by b, or anything if negative.
  template <class Source>
  ir::Vector pick(int element_bytes, ir::Vector a, ir::Vector b, Source source);

  ir::Builder& builder_;
  std::vector<Mask> masks_;
};

}  // namespace einsmith::cpu
