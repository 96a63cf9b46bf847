#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/reduction.h"
#include "cpu/ir/builder.h"
#include "cpu/math/real.h"

namespace einsmith::cpu {

/// Narrower types are widened to this many bytes for arithmetic.
inline constexpr int kNarrowestArithmetic = 4;

/// Elements in the first lanes of a vector. Complex numbers are interleaved, as in memory.
struct TypedVector {
  ir::Vector vector;
  DType dtype = DType::f64;
  /// Each lane is an i32, of which only the dtype's low bits count; or for a half, an f32.
  bool widened = false;
  bool extended = false;  // a widened integer whose other bits are right too
};

/// The parts of a reduction's state.
using VectorState = std::vector<TypedVector>;

/// Emits the operations of expressions, on every dtype.
class Arithmetic {
 public:
  explicit Arithmetic(ir::Builder& builder) : builder_(builder) {}

  TypedVector evaluate(const core::Expression& expression, std::span<const TypedVector> arguments);

  VectorState evaluate(const core::Functions& functions, std::span<const TypedVector> arguments);

  /// Adds, in place and with one rounding, an expression whose last node multiplies real floats.
  void add_product_to(TypedVector sum, const core::Expression& product,
                      std::span<const TypedVector> arguments);

  /// Adds, in place, the `Op::lane_product` that `dot` is.
  void add_dot_to(TypedVector sum, const core::Node& dot, ir::Vector a, ir::Vector b);

  /// The narrow elements that start at these bytes of their lanes.
  TypedVector from_words(ir::Vector words, std::span<const int> places, DType dtype);

  /// Each of the first narrow integers, in two lanes.
  TypedVector each_twice(TypedVector value);

  /// The values of one expression's nodes, by the node and the registers of its operands.
  using Known = std::map<std::array<int, 4>, TypedVector>;
  /// As `evaluate`, but it computes nothing that `known` has, and adds the rest to that.
  TypedVector evaluate_once(const core::Expression& expression,
                            std::span<const TypedVector> arguments, Known& known);

  TypedVector zero(DType dtype);
  TypedVector literal(const core::Node& node);

  /// `a op b`, in the register `result` if one is given. `op` is no comparison.
  TypedVector binary(core::Op op, TypedVector a, TypedVector b, ir::Vector result = {});

  /// The value as arithmetic needs it, and as memory holds it.
  TypedVector widen(TypedVector value);
  TypedVector narrow(TypedVector value);

  /// The value after whose first `lanes` come some that do not change a `reduction`.
  TypedVector keep_lanes(TypedVector value, int lanes, core::Op reduction = core::Op::add);

  /// The first `lanes` of `value`, and the others of `rest`.
  TypedVector first_lanes(TypedVector value, int lanes, TypedVector rest);
  /// Lane n of the result is lane `first + n` of `value`.
  TypedVector lanes_from(int first, TypedVector value);

  /// Lane n of the result is the reduction of all `lanes` of `values[n]`.
  TypedVector reduce_lanes(core::Op op, std::span<const TypedVector> values, int lanes);
  using Merge = std::function<VectorState(const VectorState&, const VectorState&)>;
  VectorState reduce_lanes(const Merge& merge, std::vector<VectorState> states, int lanes);

  /// The sum of floats, and what it rounded away. The second is exact unless the term is the
  /// larger, and is not finite if the sum is not.
  std::pair<TypedVector, TypedVector> add_with_error(TypedVector sum, TypedVector term);
  TypedVector finite_or_zero(TypedVector value);

  /// A complex vector's real (0) or imaginary (1) parts, each twice.
  ir::Vector repeat_part(TypedVector value, int part);

  /// A complex vector times i.
  TypedVector rotated(TypedVector value);

 private:
  /// The lanes in which a boolean vector is true. As long as a boolean is used only through its
  /// mask, the builder drops the instructions that make the vector itself.
  struct Mask {
    ir::Vector of;
    ir::Vector lanes;
    int bytes = 0;
  };

  /// The values of the first `count` nodes.
  std::vector<TypedVector> evaluate_nodes(const core::Expression& expression,
                                          std::span<const TypedVector> arguments, std::size_t count,
                                          Known* known = nullptr);
  TypedVector evaluate_node(const core::Expression& expression, const core::Node& node,
                            std::span<const TypedVector> values);
  TypedVector unary(core::Op op, TypedVector value, DType result);
  TypedVector integer_unary(core::Op op, TypedVector value);
  TypedVector convert(TypedVector value, DType to);
  /// A half as f32; any other value as it is.
  TypedVector as_single(TypedVector value);
  /// Rounded once, to nearest even, and as memory holds it.
  TypedVector to_half(TypedVector value, DType half);
  /// Those two for the float8 types, from and to f32.
  TypedVector widen_float8(TypedVector value);
  TypedVector round_to_float8(const math::Real& x, DType float8);
  TypedVector pair(TypedVector low, TypedVector high);
  /// The two bytes of each element, as the halves of an i32.
  TypedVector widen_bytes(TypedVector value);
  /// The real (0) or imaginary (1) parts of a complex vector, packed.
  TypedVector take_part(TypedVector value, int part);
  TypedVector from_parts(TypedVector real, TypedVector imag, DType dtype);
  ir::Vector float_binary(core::Op op, TypedVector a, TypedVector b, ir::Vector result);
  ir::Vector integer_binary(core::Op op, TypedVector a, TypedVector b, ir::Vector result);

  /// `op` is one from `floor_divide` to `shift_right`. `known` is the value of `b`, if that is an
  /// integer literal that is not negative.
  TypedVector of_integers(core::Op op, TypedVector a, TypedVector b,
                          std::optional<std::uint64_t> known);
  ir::Vector shifted(core::Op op, TypedVector a, TypedVector b, std::optional<std::uint64_t> known);
  ir::Vector floored(core::Op op, TypedVector a, TypedVector b, std::optional<std::uint64_t> known);

  TypedVector compare(core::Op op, TypedVector a, TypedVector b);
  ir::Vector greater_integers(TypedVector a, TypedVector b);
  TypedVector logical(core::Op op, TypedVector a, TypedVector b);
  TypedVector select(TypedVector condition, TypedVector a, TypedVector b);
  TypedVector from_mask(ir::Vector lanes, int bytes);
  [[nodiscard]] const Mask* find_mask(TypedVector value) const;
  /// A boolean as a mask with lanes of 4, 8 or 16 bytes.
  ir::Vector mask_of(TypedVector value, int bytes);

  /// The type that instructions see.
  static DType lane_type(DType dtype);
  static int lane_bytes(TypedVector value);

  /// A widened integer whose lanes are right in all of their bits.
  TypedVector extend(TypedVector value);
  ir::Vector mask_of_first(int lanes, TypedVector value);
  ir::Vector integer(std::int64_t number, DType type);
  math::Real floats(TypedVector value);

  /// Element n of the result is element `source(n)` of a followed by b, or anything if negative.
  template <class Source>
  ir::Vector pick(int element_bytes, ir::Vector a, ir::Vector b, Source source);

  ir::Builder& builder_;
  std::vector<Mask> masks_;
};

}  // namespace einsmith::cpu
