#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/program.h"
#include "core/symbol.h"
#include "planner/fusion/integer_range.h"
#include "planner/graph/computation.h"

namespace einsmith::planner::fusion {

using Indices = std::vector<core::IndexId>;

/// A value, with one index for each of its own. A repeated index walks a diagonal.
struct Use {
  int value = 0;
  Indices indices;

  auto operator<=>(const Use&) const = default;  // NOLINT(modernize-use-nullptr): it has no 0
};

/// An array that need not be stored. It depends on each of its indices, and none has extent 1.
struct Value {
  enum class Kind : std::uint8_t {
    argument,
    position,
    function,
    reduction,
    window,     // of its one operand, an argument or a stored value, with that one's own indices
    irregular,  // its operands are the step's inputs, but that a scatter's first is its terms
  };

  Kind kind = Kind::function;
  core::Node node;            // its operator, dtype, literal or argument's number; no operands
  std::vector<Use> operands;  // earlier values; a reduction's body, and an argmax's positions
  Indices indices;
  Indices reduced;
  std::vector<std::int64_t> strides;  // of an argument or of many positions, along its indices
  std::string name;                   // of a variable that it is, if any

  // These are as in `Graph::Node`, but with the numbers of a sum of the program and of a value.
  bool is_partial_product = false;
  int sliced_sum = -1;
  bool is_total = false;
  int exponents = -1;

  std::vector<core::Affine> subscripts = {};  // of a window, for each of its operand's indices
  /// Of an irregular value. `reduced` has all the indices that it binds, a gather's axes too.
  Indexing indexing = {};
  /// If not -1, this argument is that result's memory, once all its pieces have been written.
  int result = -1;
  bool flattens = false;         // a gather whose subscripts only split one index into its axes
  std::int64_t table_bytes = 0;  // of an argument that is displaced, as in `Access`
  std::int64_t offset = 0;       // of positions that have strides

  /// Whether a step reads it where it lies, and none makes it.
  [[nodiscard]] bool is_view() const { return operands.empty() || kind == Kind::window; }
  [[nodiscard]] bool is(core::Op op) const { return kind == Kind::function && node.op == op; }
};

/// What a program computes, one operator at a time. Values that differ only in the names of their
/// indices are one value, so nothing is copied where a statement refers to another. Operands come
/// before their users, so a walk needs no stack.
class Values {
 public:
  explicit Values(std::vector<core::Index> indices) : indices_(std::move(indices)) {}

  [[nodiscard]] const Value& operator[](int value) const { return values_[value]; }
  [[nodiscard]] int size() const { return static_cast<int>(values_.size()); }
  [[nodiscard]] std::span<const core::Index> indices() const { return indices_; }
  [[nodiscard]] DType dtype(const Use& use) const { return values_[use.value].node.dtype; }
  [[nodiscard]] double volume(const Indices& indices) const;
  /// Of the loops that make a value: its own, and the reduced ones.
  [[nodiscard]] double points(int value) const;
  /// Whether the subscript is one index alone, and that has the extent of `axis`.
  [[nodiscard]] bool is_whole_axis(const core::Affine& subscript, core::IndexId axis) const {
    return subscript.offset == 0 && subscript.parts.size() == 1 && subscript.parts[0].factor == 1 &&
           indices_[subscript.parts[0].index].extent == indices_[axis].extent;
  }
  /// The value whose memory it is.
  [[nodiscard]] int owner_of(int value) const {
    return values_[value].kind == Value::Kind::window ? values_[value].operands[0].value : value;
  }
  /// Of one value's own operator.
  [[nodiscard]] double instructions(int value) const;

  /// Those of the reductions whose terms are all the same, which the values hold as numbers.
  [[nodiscard]] const Dims& counted_extents() const { return counted_extents_; }

  /// The value, with its own indices.
  [[nodiscard]] Use whole(int value) const { return {value, values_[value].indices}; }
  /// `inner`, which is in the terms of `outer`'s value, in the terms of `outer`'s user.
  [[nodiscard]] Use seen_through(const Use& outer, Use inner) const;

  core::IndexId add_index(core::Index index);
  void set_name(int value, const std::string& name);

  /// It has new indices, one for each axis whose size is not 1.
  Use argument(int number, const core::Variable& variable, const Dims& strides);
  Use position(core::IndexId index, DType dtype);
  Use literal(const core::Node& node);
  Use integer(std::int64_t number, DType dtype);
  Use apply(core::Op op, DType dtype, std::vector<Use> operands);
  Use reduce(core::Op op, const Indices& over, Use body);
  /// A literal, or any operator.
  Use evaluate(const core::Node& node, std::vector<Use> operands);
  /// The same value, which a sum must not fuse into a multiply-add even if it is a product.
  Use rounded(Use use);
  /// A value that equals `source` along all of `indices`, and is shared with no other.
  Use copy(Use source, Indices indices);

  /// From now on the value is read from a result, at these strides along its indices.
  void read_from_result(int value, int result, std::vector<std::int64_t> strides);

  void mark_partial_product(int value);
  /// Until `end_sliced_sum`, new values belong to this sum, and are shared with no other.
  void begin_sliced_sum(int sum) { sliced_sum_ = sum; }
  void end_sliced_sum() { sliced_sum_ = -1; }
  /// A total of that sum, along `indices`. It is a reduction even if it is over nothing.
  Use total(core::Op op, Indices indices, Indices over, Use term, int exponents = -1);

  /// Adds any value, unless an equal one is there.
  Use intern(Value value);

 private:
  /// An `argmax` or an `argmin`.
  Use find_position(core::Op op, core::IndexId index, Use body);
  /// A variance or a norm.
  Use spread(Value reduction);
  /// `op` of `count` times the same value.
  Use repeat(core::Op op, Use use, std::int64_t count);
  [[nodiscard]] IntegerRange range_of(const Use& use) const;
  /// Whether an i64 is a literal or a conversion that could as well be an i32.
  [[nodiscard]] bool is_widened(const Use& use) const;
  [[nodiscard]] Use narrowed(const Use& use);

  std::vector<core::Index> indices_;
  std::vector<Value> values_;
  std::vector<int> arguments_;  // their values
  std::map<std::vector<std::int64_t>, int> known_;
  Dims counted_extents_;
  int sliced_sum_ = -1;
  std::map<int, IntegerRange> ranges_;  // of the integers that take only part of their type's
};

/// Lets formulas be written on values.
class UseAlgebra final : public core::Algebra {
 public:
  explicit UseAlgebra(Values& values) : values_(values) {}

  core::Symbol symbol(Use use);
  [[nodiscard]] const Use& operator[](core::Symbol symbol) const { return uses_[symbol.id]; }

  int add(const core::Node& node) override;
  [[nodiscard]] DType dtype_of(int value) const override { return values_.dtype(uses_[value]); }

 private:
  Values& values_;
  std::vector<Use> uses_;
};

/// `use`, with `to[n]` wherever it has `from[n]`.
Use renamed(Use use, const Indices& from, const Indices& to);

bool lists(const Indices& indices, core::IndexId index);

/// Whether `array` has all the indices of `use`.
bool covers(const Use& array, const Use& use);

/// Without repeats, in the order of their first appearance.
Indices distinct(const Indices& indices);

}  // namespace einsmith::planner::fusion
