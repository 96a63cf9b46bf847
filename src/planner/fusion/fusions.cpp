#include "planner/fusion/fusions.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "planner/step.h"
#include "planner/tuning.h"
#include "runtime/interrupt.h"

namespace einsmith::planner::fusion {
namespace {

using core::Expression;
using core::Op;

/// An expression, and what its arguments stand for.
struct Bound {
  Expression expression;
  std::vector<Use> arguments;

  /// Makes argument `number` the first, and keeps the order of the others.
  void put_first(int number) {
    for (core::Node& node : expression.nodes) {
      if (node.op != Op::argument || node.argument > number) continue;
      node.argument = node.argument == number ? 0 : node.argument + 1;
    }
    const auto moved = arguments.begin() + number;
    std::rotate(arguments.begin(), moved, moved + 1);
  }

  /// Makes `use` the first argument, even if the expression does not read it.
  void begin_with(const Use& use) {
    const auto number = std::ranges::find(arguments, use) - arguments.begin();
    if (number == std::ssize(arguments)) arguments.push_back(use);
    put_first(static_cast<int>(number));
  }
};

/// Spells values out, down to given ones. It recurses no deeper than a step has instructions.
class Expander {
 public:
  /// With `is_term` the value is a term of a sum, where `Values::rounded` matters.
  Expander(const Values& values, std::span<const Use> leaves, bool is_term = false)
      : values_(values), leaves_(leaves), is_term_(is_term) {}

  Bound run(const Use& use) && {
    add(use);
    return std::move(bound_);
  }

 private:
  int add(const Use& use) {
    if (const auto known = nodes_.find(use); known != nodes_.end()) return known->second;
    const Value& value = values_[use.value];
    core::Node node = value.node;
    if (std::ranges::find(leaves_, use) != leaves_.end()) {
      node = {.dtype = node.dtype, .argument = static_cast<int>(bound_.arguments.size())};
      bound_.arguments.push_back(use);
    } else {
      for (std::size_t n = 0; n < value.operands.size(); ++n) {
        node.operands[n] = add(values_.seen_through(use, value.operands[n]));
      }
      const bool is_copy = node.op == Op::convert && values_.dtype(value.operands[0]) == node.dtype;
      if (is_copy && !(is_term_ && bound_.expression.nodes[node.operands[0]].op == Op::multiply)) {
        return node.operands[0];
      }
    }
    bound_.expression.nodes.push_back(node);
    return nodes_[use] = static_cast<int>(bound_.expression.nodes.size()) - 1;
  }

  const Values& values_;
  std::span<const Use> leaves_;
  bool is_term_;
  Bound bound_;
  std::map<Use, int> nodes_;
};

class FusionBuilder {
 public:
  FusionBuilder(const Values& values, const Storing& storing)
      : values_(values), storing_(storing), readers_(values.size()) {}

  std::vector<Fusion> run(std::span<const int> results, bool fuses) && {
    for (const int result : results) ++readers_[result];
    for (int value = values_.size(); value-- > 0;) {
      if (readers_[value] == 0 || values_[value].is_view()) continue;
      const Fusion& fusion = fusions_[value] = values_[value].kind == Value::Kind::irregular
                                                   ? irregular_fusion(value)
                                                   : fusion_of(value);
      for (const Use& input : fusion.inputs) ++readers_[values_.owner_of(input.value)];
    }
    std::vector<Fusion> all;
    for (auto& [value, fusion] : fusions_) {
      if (!fuses) break;
      if (values_[value].indexing.kind() == Irregular::Kind::scatter) join_gathers(fusion);
      if (values_[value].kind == Value::Kind::function && !join_scatter(fusion))
        join_reduction(fusion);
    }
    all.reserve(fusions_.size());
    for (auto& [value, fusion] : fusions_) all.push_back(std::move(fusion));
    return all;
  }

 private:
  [[nodiscard]] Fusion fusion_of(int number) const {
    runtime::check_interrupt();
    const Value& value = values_[number];
    const bool reduces = value.kind == Value::Kind::reduction;
    Fusion fusion{.output = values_.whole(number),
                  .reduced = value.reduced,
                  .computation = {.reduction = reduces ? value.node.op : Op::add,
                                  .write = Expression::identity(value.node.dtype)},
                  .sliced_sum = value.sliced_sum,
                  .is_total = value.is_total,
                  .exponents = value.exponents};
    const bool takes_positions = core::finds_position(value.node.op);
    if (reduces && !takes_positions && read_sides(fusion)) return fusion;
    Bound body = Expander(values_, storing_.leaves[number], reduces)
                     .run(reduces ? value.operands[0] : fusion.output);
    if (takes_positions) body.begin_with(value.operands[1]);
    fusion.computation.combine = std::move(body.expression);
    fusion.inputs = std::move(body.arguments);
    for (const Use& input : fusion.inputs) {
      fusion.computation.reads.push_back({Expression::identity(values_.dtype(input))});
    }
    return fusion;
  }

  [[nodiscard]] Fusion irregular_fusion(int number) const {
    const Value& value = values_[number];
    const bool scatters = value.indexing.kind() == Irregular::Kind::scatter;
    const Use& first = value.operands.front();
    Bound body = scatters ? Expander(values_, storing_.leaves[number], /*is_term=*/true).run(first)
                          : Bound{Expression::identity(values_.dtype(first)), {first}};
    Fusion fusion{.output = values_.whole(number),
                  .reduced = value.reduced,
                  .inputs = std::move(body.arguments),
                  .computation = {.combine = std::move(body.expression),
                                  .reduction = value.node.op,
                                  .write = Expression::identity(value.node.dtype),
                                  .indexing = value.indexing}};
    std::erase_if(fusion.reduced, [&](core::IndexId index) { return value.indexing.spans(index); });
    for (Irregular::Subscript& subscript : fusion.computation.indexing.irregular.subscripts) {
      if (subscript.input == 0) continue;  // that of a check
      fusion.inputs.push_back(value.operands[subscript.input]);
      subscript.input = static_cast<int>(fusion.inputs.size()) - 1;
    }
    for (const Use& input : fusion.inputs)
      fusion.computation.reads.push_back({Expression::identity(values_.dtype(input))});
    return fusion;
  }

  /// A scatter gathers its terms' elements itself, in the order that it adds them.
  void join_gathers(Fusion& scatter) {
    Indexing& indexing = scatter.computation.indexing;
    const int count = indexing.irregular.subscripts.front().input;  // those that the terms read
    for (int n = 0; n < count; ++n) {
      const Use input = scatter.inputs[n];
      const auto maker = fusions_.find(input.value);
      if (maker == fusions_.end() || readers_[input.value] != 1) continue;
      const Fusion& gather = maker->second;
      const Indexing& own = gather.computation.indexing;
      const auto is_taken = [&](core::IndexId axis) {
        return axis != Indexing::kAbsent && indexing.spans(axis);
      };
      if (own.kind() != Irregular::Kind::gather || std::ranges::any_of(own.axes, is_taken) ||
          scatter.inputs.size() + gather.inputs.size() > kMostInputs) {
        continue;
      }
      const auto seen = [&](int operand) {
        return renamed(gather.inputs[operand], gather.output.indices, input.indices);
      };
      scatter.inputs[n] = seen(0);
      indexing.axes.insert(indexing.axes.end(), own.axes.begin(), own.axes.end());
      for (Irregular::Subscript subscript : own.irregular.subscripts) {
        scatter.inputs.push_back(seen(subscript.input));
        scatter.computation.reads.push_back(gather.computation.reads[subscript.input]);
        subscript.input = static_cast<int>(scatter.inputs.size()) - 1;
        subscript.array = n;
        indexing.irregular.subscripts.push_back(std::move(subscript));
      }
      fusions_.erase(maker);
    }
  }

  /// An array plus a scatter becomes the scatter with that base.
  bool join_scatter(Fusion& sum) {
    const Expression& combine = sum.computation.combine;
    if (sum.inputs.size() != 2 || combine.nodes.size() != 3 || combine.nodes[2].op != Op::add)
      return false;
    for (const int side : {1, 0}) {
      const Use& input = sum.inputs[side];
      const Use& base = sum.inputs[1 - side];
      if (values_[input.value].indexing.kind() != Irregular::Kind::scatter ||
          readers_[input.value] != 1 || !covers(input, sum.output) ||
          input.indices.size() != sum.output.indices.size() ||
          values_[base.value].kind == Value::Kind::position) {
        continue;
      }
      Fusion scatter = std::move(fusions_.extract(input.value).mapped());
      const Indices kept = scatter.output.indices;
      scatter.inputs.push_back(renamed(base, input.indices, kept));
      scatter.output = renamed(sum.output, input.indices, kept);
      scatter.computation.write = Expression::binary(Op::add, combine.dtype());
      scatter.computation.write_auxiliaries = 1;
      sum = std::move(scatter);
      return true;
    }
    return false;
  }

  /// A product with a vector has two sides too, though only one is read again.
  [[nodiscard]] std::vector<Use> sides_of(int reduction) const {
    if (!storing_.sides[reduction].empty()) return storing_.sides[reduction];
    const Use& body = values_[reduction].operands[0];
    const Value& product = values_[body.value];
    if (!product.is(Op::multiply) || std::ranges::count(storing_.leaves[reduction], body) > 0) {
      return {};
    }
    std::vector<Use> sides = product.operands;
    for (Use& side : sides) side = values_.seen_through(body, std::move(side));
    // A dot product too reads each factor by itself, if that is one array.
    const bool is_dot = sides[0] != sides[1] && storing_.leaves[reduction].size() == 2 &&
                        std::ranges::all_of(sides, [&](const Use& side) {
                          return values_[side.value].operands.size() <= 1;
                        });
    if (covers(sides[0], sides[1]) && covers(sides[1], sides[0]) && !is_dot) sides.clear();
    return sides;
  }

  /// Makes it a step whose inputs are its sides, with auxiliary inputs, if it can be one.
  bool read_sides(Fusion& fusion) const {
    const int number = fusion.output.value;
    const std::vector<Use> sides = sides_of(number);
    if (sides.empty()) return false;
    Bound body = Expander(values_, sides, /*is_term=*/true).run(values_[number].operands[0]);
    std::vector<Computation::Read> reads;
    std::vector<Use> inputs(body.arguments.size());
    for (const Use& side : body.arguments) {
      Bound read = Expander(values_, storing_.leaves[number]).run(side);
      const std::optional<int> carrier = find_carrier(read.arguments, side);
      if (!carrier) return false;
      read.put_first(*carrier);
      inputs[reads.size()] = read.arguments.front();
      inputs.insert(inputs.end(), read.arguments.begin() + 1, read.arguments.end());
      reads.push_back({std::move(read.expression), static_cast<int>(read.arguments.size()) - 1});
    }
    if (inputs.size() > kMostInputs) return false;
    fusion.inputs = std::move(inputs);
    fusion.computation.reads = std::move(reads);
    fusion.computation.combine = std::move(body.expression);
    return true;
  }

  /// One with memory, if there is the choice.
  [[nodiscard]] std::optional<int> find_carrier(std::span<const Use> arrays,
                                                const Use& side) const {
    std::optional<int> found;
    for (int n = 0; n < std::ssize(arrays); ++n) {
      if (!covers(arrays[n], side)) continue;
      if (values_[arrays[n].value].kind != Value::Kind::position) return n;
      found = n;
    }
    for (int n = 0; n < std::ssize(arrays) && !found; ++n) {
      if (is_packed_in(values_, side, arrays[n])) found = n;
    }
    return found;
  }

  [[nodiscard]] static bool takes_epilogue(const Fusion& reduction, const Fusion& elementwise) {
    if (reduction.computation.state_parts() > 1 && elementwise.inputs.size() > 1) return false;
    if (!reduction.is_total) return reduction.sliced_sum == elementwise.sliced_sum;
    // A mantissa is of no use before its exponents are, which take one more reduction.
    return elementwise.sliced_sum < 0 && reduction.exponents < 0 &&
           reduction.computation.reduction == Op::add;
  }

  [[nodiscard]] bool can_join(const Fusion& elementwise, const Use& input) const {
    const auto maker = fusions_.find(input.value);
    return maker != fusions_.end() && takes_epilogue(maker->second, elementwise) &&
           readers_[input.value] == 1 && covers(input, elementwise.output) &&
           input.indices.size() == elementwise.output.indices.size() &&
           maker->second.inputs.size() + elementwise.inputs.size() - 1 <= kMostInputs &&
           values_[input.value].kind == Value::Kind::reduction &&
           std::ranges::none_of(elementwise.inputs, [&](const Use& other) {
             return other != input && could_share_pass(input.value, other.value);
           });
  }

  /// Whether both are long reductions of one large array. Then they can be summed tile by tile
  /// together, unless one is the other's auxiliary input.
  [[nodiscard]] bool could_share_pass(int reduction, int other) const {
    const auto sibling = fusions_.find(other);
    const std::vector<Use>& inputs = fusions_.at(reduction).inputs;
    if (sibling == fusions_.end() || sibling->second.reduced.empty() ||
        !storing_.sides[reduction].empty() || std::ranges::count(inputs, other, &Use::value) > 0) {
      return false;
    }
    const double outputs = values_.volume(values_[reduction].indices);
    return std::ranges::any_of(inputs, [&](const Use& input) {
      const double volume = values_.volume(input.indices);
      return volume >= tuning::kLargeElements && outputs * outputs <= volume &&
             std::ranges::count(sibling->second.inputs, input.value, &Use::value) > 0;
    });
  }

  /// Of several reductions it takes the last, so that the others' arrays are ready.
  void join_reduction(Fusion& elementwise) {
    runtime::check_interrupt();
    int chosen = -1;
    for (int n = 0; n < std::ssize(elementwise.inputs); ++n) {
      const Use& input = elementwise.inputs[n];
      if (can_join(elementwise, input) && (chosen < 0 || input > elementwise.inputs[chosen])) {
        chosen = n;
      }
    }
    if (chosen < 0) return;
    Bound write{std::move(elementwise.computation.combine), std::move(elementwise.inputs)};
    write.put_first(chosen);
    const Use& joined = write.arguments.front();
    Fusion fusion = std::move(fusions_.extract(joined.value).mapped());
    const Indices kept = fusion.output.indices;
    for (std::size_t n = 1; n < write.arguments.size(); ++n) {
      fusion.inputs.push_back(renamed(write.arguments[n], joined.indices, kept));
    }
    fusion.output = renamed(elementwise.output, joined.indices, kept);
    fusion.computation.write = std::move(write.expression);
    fusion.computation.write_auxiliaries = static_cast<int>(write.arguments.size()) - 1;
    elementwise = std::move(fusion);
  }

  const Values& values_;
  const Storing& storing_;
  std::vector<int> readers_;  // of each value; the caller counts as one
  std::map<int, Fusion> fusions_;
};

}  // namespace

std::vector<Fusion> list_fusions(const Values& values, const Storing& storing,
                                 std::span<const int> results, bool fuses) {
  return FusionBuilder(values, storing).run(results, fuses);
}

Fusion copy_fusion(const Values& values, Use source, Use output) {
  const Expression identity = Expression::identity(values.dtype(source));
  return {.output = std::move(output),
          .inputs = {std::move(source)},
          .computation = {.reads = {{identity}}, .combine = identity, .write = identity}};
}

}  // namespace einsmith::planner::fusion
