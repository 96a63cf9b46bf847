#include "planner/fusion/values.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "core/operators.h"
#include "runtime/interrupt.h"

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

std::int64_t i64_in(const core::Node& literal) {
  return static_cast<std::int64_t>(literal.bytes[0]);
}

}  // namespace

double Values::volume(const Indices& indices) const {
  double volume = 1;
  for (const IndexId index : indices) volume *= static_cast<double>(indices_[index].extent);
  return volume;
}

double Values::points(int value) const {
  const Value& own = values_[value];
  double points = volume(own.indices) * volume(own.reduced);
  for (const IndexId axis : own.indexing.axes) {
    if (axis != Indexing::kAbsent) points /= static_cast<double>(indices_[axis].extent);
  }
  return points;
}

double Values::instructions(int value) const {
  const Value& own = values_[value];
  if (own.kind != Value::Kind::function || own.operands.empty()) return 0;
  core::Expression alone = core::Expression::identity(dtype(own.operands.back()));
  alone.add(own.node.op, own.node.dtype, {0});
  return alone.instructions();
}

Use Values::seen_through(const Use& outer, Use inner) const {
  return renamed(std::move(inner), values_[outer.value].indices, outer.indices);
}

IndexId Values::add_index(core::Index index) {
  indices_.push_back(std::move(index));
  return static_cast<IndexId>(indices_.size()) - 1;
}

void Values::set_name(int value, const std::string& name) {
  if (values_[value].name.empty()) values_[value].name = name;
}

Use Values::argument(int number, const core::Variable& variable, const Dims& strides) {
  // Each reading of the program defines the arguments again, in the same order.
  if (number < std::ssize(arguments_)) return whole(arguments_[number]);
  arguments_.push_back(size());
  Value value{.kind = Value::Kind::argument,
              .node = {.dtype = variable.dtype, .argument = number},
              .name = variable.name};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (variable.shape[axis] == 1) continue;
    value.indices.push_back(add_index({"", variable.shape[axis]}));
    value.strides.push_back(strides[axis]);
  }
  return intern(std::move(value));
}

Use Values::position(IndexId index, DType dtype) {
  const auto extent = static_cast<double>(indices_[index].extent);
  if (extent == 1) return integer(0, dtype);
  const DType own = IntegerRange{0, extent}.fits(DType::i32) ? DType::i32 : DType::i64;
  Use use = intern({.kind = Value::Kind::position, .node = {.dtype = own}, .indices = {index}});
  ranges_[use.value] = {0, extent};
  return apply(Op::convert, dtype, {std::move(use)});
}

Use Values::literal(const core::Node& node) { return intern({.node = node}); }

Use Values::integer(std::int64_t number, DType dtype) {
  core::Expression expression;
  return literal(expression.nodes[expression.add_integer(number, dtype)]);
}

Use Values::apply(Op op, DType dtype, std::vector<Use> operands) {
  const DType from = this->dtype(operands.front());
  if ((op == Op::convert && from == dtype) || (op == Op::conjugate && !core::is_complex(dtype))) {
    return std::move(operands.front());
  }
  if (op == Op::divide) {
    if (const auto factor = core::exact_reciprocal(values_[operands[1].value].node)) {
      core::Expression expression;
      operands[1] = literal(expression.nodes[expression.add_number(*factor, 0, dtype)]);
      op = Op::multiply;
    }
  }
  std::optional<IntegerRange> range;
  if (core::is_integer(from) || (op == Op::convert && from == DType::boolean))
    range = IntegerRange::of(op, range_of(operands.front()), range_of(operands.back()));
  // The widest type in a step sets its lanes.
  if (from == DType::i64 && (core::compares(op) || op == Op::convert || range->fits(DType::i32)) &&
      std::ranges::all_of(operands, [&](const Use& operand) { return is_widened(operand); })) {
    for (Use& operand : operands) operand = narrowed(operand);
    if (dtype != DType::i64) return apply(op, dtype, std::move(operands));
    return apply(Op::convert, dtype, {apply(op, DType::i32, std::move(operands))});
  }
  Value value{.node = {op, dtype}, .operands = std::move(operands)};
  for (const Use& operand : value.operands) {
    value.indices.insert(value.indices.end(), operand.indices.begin(), operand.indices.end());
  }
  value.indices = distinct(value.indices);
  Use use = intern(std::move(value));
  if (range && core::is_integer(dtype) && range->fits(dtype)) ranges_[use.value] = *range;
  return use;
}

IntegerRange Values::range_of(const Use& use) const {
  const Value& value = values_[use.value];
  if (value.is(Op::literal)) return IntegerRange::of(value.node);
  const auto known = ranges_.find(use.value);
  return known == ranges_.end() ? IntegerRange::of(value.node.dtype) : known->second;
}

bool Values::is_widened(const Use& use) const {
  const Value& value = values_[use.value];
  if (!value.is(Op::convert)) return value.is(Op::literal) && range_of(use).fits(DType::i32);
  const DType source = dtype(value.operands[0]);
  return !core::is_inexact(source) && IntegerRange::of(source).fits(DType::i32);
}

Use Values::narrowed(const Use& use) {
  const Value& value = values_[use.value];
  if (value.is(Op::literal)) return integer(i64_in(value.node), DType::i32);
  return apply(Op::convert, DType::i32, {seen_through(use, value.operands[0])});
}

void Values::mark_partial_product(int value) {
  values_[value].is_partial_product = true;
  if (values_[value].is(Op::convert)) {
    Value& source = values_[values_[value].operands[0].value];
    source.is_partial_product |= source.kind == Value::Kind::reduction;
  }
}

Use Values::reduce(Op op, const Indices& over, Use body) {
  if (core::finds_position(op)) return find_position(op, over.front(), std::move(body));
  const DType type = dtype(body);
  if (std::ranges::any_of(over, [&](IndexId index) { return indices_[index].extent == 0; })) {
    return literal(core::Expression::neutral(op, type).nodes.back());
  }
  // The root of the least term has the bits of the least root, a NaN among them, and is one root.
  if (const Value& root = values_[body.value]; op == Op::min && root.is(Op::sqrt) && !over.empty())
    return apply(Op::sqrt, type, {reduce(op, over, seen_through(body, root.operands[0]))});
  if (op == Op::add && type == DType::i64 && !over.empty() && is_widened(body)) {
    const double terms = volume(over);
    const IntegerRange each = range_of(body);
    if (IntegerRange{terms * each.least, terms * each.most}.fits(DType::i32))
      return apply(Op::convert, type, {reduce(op, over, narrowed(body))});
  }
  Value value{.kind = Value::Kind::reduction,
              .node = {op, core::finished_type(op, type)},
              .operands = {body}};
  for (const IndexId index : distinct(body.indices)) {
    (lists(over, index) ? value.reduced : value.indices).push_back(index);
  }
  Use result = body;
  if (op == Op::norm || op == Op::variance) {
    result = spread(std::move(value));
  } else if (!value.reduced.empty()) {
    result = intern(std::move(value));
  }
  for (const IndexId index : over) {
    if (lists(body.indices, index)) continue;
    counted_extents_.push_back(indices_[index].extent);
    result = repeat(op, std::move(result), indices_[index].extent);
  }
  return result;
}

Use Values::find_position(Op op, IndexId index, Use body) {
  // A position waits in the bits of a term. Below this, those are no NaN's.
  constexpr std::int64_t kMostNarrowPositions = 0x7f800000;
  const std::int64_t extent = indices_[index].extent;
  if (extent == 0 || !lists(body.indices, index)) return integer(0, DType::i64);
  DType type = core::widened(dtype(body));
  if (size_of(type) < 4) type = DType::i32;
  if (size_of(type) == 4 && extent > kMostNarrowPositions)
    type = core::is_float(type) ? DType::f64 : DType::i64;
  const core::Node found{op, core::position_type(type)};
  Use positions =
      intern({.kind = Value::Kind::position, .node = {.dtype = found.dtype}, .indices = {index}});
  Indices kept = distinct(body.indices);
  std::erase(kept, index);
  Use terms = apply(Op::convert, type, {std::move(body)});
  return apply(Op::convert, DType::i64,
               {intern({.kind = Value::Kind::reduction,
                        .node = found,
                        .operands = {std::move(terms), std::move(positions)},
                        .indices = std::move(kept),
                        .reduced = {index}})});
}

Use Values::spread(Value reduction) {
  const Use term = reduction.operands.front();
  const bool is_norm = reduction.node.op == Op::norm;
  if (reduction.reduced.empty()) {
    return is_norm ? apply(Op::abs, DType::f64, {term})
                   : apply(Op::subtract, DType::f64, {term, term});
  }
  const Value& source = values_[term.value];
  if (!is_norm || !source.is(Op::convert) || dtype(source.operands.front()) == DType::f64) {
    return intern(std::move(reduction));
  }
  // A double holds the square of any narrower number, so these need no scale.
  const Use squares =
      reduce(Op::add, reduction.reduced, apply(Op::multiply, DType::f64, {term, term}));
  return apply(Op::sqrt, DType::f64, {squares});
}

Use Values::repeat(Op op, Use use, std::int64_t count) {
  const DType type = dtype(use);
  if (count == 1 || op == Op::max || op == Op::min || op == Op::variance || type == DType::boolean)
    return use;
  if (op == Op::norm) {
    return apply(Op::multiply, type,
                 {std::move(use), apply(Op::sqrt, type, {integer(count, type)})});
  }
  if (op == Op::add && !core::is_complex(type)) {
    return apply(Op::multiply, type, {std::move(use), integer(count, type)});
  }
  Use even = repeat(op, apply(op, type, {use, use}), count / 2);
  return count % 2 == 0 ? even : apply(op, type, {std::move(even), std::move(use)});
}

Use Values::evaluate(const core::Node& node, std::vector<Use> operands) {
  if (node.op == Op::literal) return literal(node);
  if (node.op != Op::whole_power)
    return apply(core::without_own_derivative(node.op), node.dtype, std::move(operands));
  UseAlgebra algebra(*this);
  return algebra[core::expand_whole_power(algebra.symbol(operands.front()), i64_in(node))];
}

// A conversion to its own type generates no code, but hides the product from the back ends.
Use Values::rounded(Use use) {
  const DType type = dtype(use);
  if (!values_[use.value].is(Op::multiply) || !core::is_inexact(type)) return use;
  return intern({.node = {Op::convert, type}, .operands = {use}, .indices = distinct(use.indices)});
}

Use Values::copy(Use source, Indices indices) {
  const DType type = dtype(source);
  values_.push_back({.node = {Op::convert, type},
                     .operands = {std::move(source)},
                     .indices = std::move(indices)});
  return whole(size() - 1);
}

void Values::read_from_result(int value, int result, std::vector<std::int64_t> strides) {
  Value& own = values_[value];
  own = {.kind = Value::Kind::argument,
         .node = {.dtype = own.node.dtype},
         .indices = own.indices,
         .strides = std::move(strides),
         .result = result};
}

Use Values::total(Op op, Indices indices, Indices over, Use term, int exponents) {
  const DType type = dtype(term);
  return intern({.kind = Value::Kind::reduction,
                 .node = {op, type},
                 .operands = {std::move(term)},
                 .indices = std::move(indices),
                 .reduced = std::move(over),
                 .is_total = true,
                 .exponents = exponents});
}

Use Values::intern(Value value) {
  runtime::check_interrupt();
  if (!value.operands.empty()) value.sliced_sum = sliced_sum_;
  if (value.sliced_sum >= 0 || value.kind == Value::Kind::argument || !value.strides.empty()) {
    values_.push_back(std::move(value));
    return whole(size() - 1);
  }
  const core::Node& node = value.node;
  std::vector<std::int64_t> key = {
      static_cast<std::int64_t>(value.kind),    static_cast<std::int64_t>(node.op),
      static_cast<std::int64_t>(node.dtype),    static_cast<std::int64_t>(node.bytes[0]),
      static_cast<std::int64_t>(node.bytes[1]), std::ssize(value.indices)};
  Indices all = value.indices;
  all.insert(all.end(), value.reduced.begin(), value.reduced.end());
  for (const IndexId index : value.indices) key.push_back(indices_[index].extent);
  const auto place_of = [&](IndexId index) { return std::ranges::find(all, index) - all.begin(); };
  for (const Use& operand : value.operands) {
    key.push_back(operand.value);
    if (value.kind != Value::Kind::window)
      std::ranges::transform(operand.indices, std::back_inserter(key), place_of);
  }
  for (const auto& [parts, offset] : value.subscripts) {
    key.insert(key.end(), {offset, std::ssize(parts)});
    for (const auto [index, factor] : parts) key.insert(key.end(), {place_of(index), factor});
  }
  if (const auto& [irregular, axes, index] = value.indexing; value.kind == Value::Kind::irregular) {
    key.insert(key.end(), {static_cast<int>(irregular.kind), irregular.is_reversed ? 1 : 0,
                           place_of(index), value.flattens ? 1 : 0});
    for (std::size_t n = 0; n < axes.size(); ++n) {
      const Irregular::Subscript& subscript = irregular.subscripts[n];
      key.insert(key.end(), {place_of(axes[n]), subscript.size, subscript.name.empty() ? 0 : 1});
    }
  }
  const auto [entry, is_new] = known_.try_emplace(std::move(key), size());
  Use use{entry->second, value.indices};
  if (is_new) values_.push_back(std::move(value));
  return use;
}

core::Symbol UseAlgebra::symbol(Use use) {
  uses_.push_back(std::move(use));
  return {this, static_cast<int>(uses_.size()) - 1};
}

int UseAlgebra::add(const core::Node& node) {
  std::vector<Use> operands(core::count_operands(node.op));
  for (std::size_t n = 0; n < operands.size(); ++n) operands[n] = uses_[node.operands[n]];
  return symbol(values_.evaluate(node, std::move(operands))).id;
}

Use renamed(Use use, const Indices& from, const Indices& to) {
  for (IndexId& index : use.indices) {
    const auto found = std::ranges::find(from, index);
    if (found != from.end()) index = to[found - from.begin()];
  }
  return use;
}

bool lists(const Indices& indices, IndexId index) {
  return std::ranges::find(indices, index) != indices.end();
}

bool covers(const Use& array, const Use& use) {
  return std::ranges::all_of(use.indices,
                             [&](IndexId index) { return lists(array.indices, index); });
}

Indices distinct(const Indices& indices) {
  Indices result;
  result.reserve(indices.size());
  for (const IndexId index : indices) {
    if (!lists(result, index)) result.push_back(index);
  }
  return result;
}

}  // namespace einsmith::planner::fusion
