#include "planner/plan.h"

#include <algorithm>
#include <utility>

#include "core/dtype_traits.h"
#include "core/message.h"
#include "core/strides.h"
#include "planner/arena.h"
#include "planner/array.h"
#include "planner/contraction.h"
#include "planner/layouts.h"
#include "planner/ordering.h"

namespace einsmith::planner {
namespace {

using core::Expression;
using core::IndexId;

// Summing an operand by itself costs about this many multiply-adds: for each element, and to start.
constexpr double kCostPerElementSummed = 2;
constexpr double kCostOfStep = 2000;
// A call of two operands should need little memory, so its early sums must be small, or else
// shrink both the operand and the work by a large factor.
constexpr double kSmallSumBytes = 2 << 20;
constexpr double kLargeShrinkage = 16;

/// `expression`, then the layout's lazy flags, which undo themselves and so serve for writing too.
Expression with_flags(Expression expression, const Layout& layout) {
  if (layout.conjugated) expression = expression.then(core::Op::conjugate, expression.dtype());
  if (layout.negated) expression = expression.then(core::Op::negate, expression.dtype());
  return expression;
}

/// `outer(inner(x))`
Expression compose(const Expression& outer, Expression inner) {
  const int argument = static_cast<int>(inner.nodes.size()) - 1;
  std::vector<int> moved;  // where each node of `outer` is now
  for (core::Node node : outer.nodes) {
    if (node.op == core::Op::argument) {
      moved.push_back(argument);
      continue;
    }
    for (int& operand : node.operands) {
      if (operand >= 0) operand = moved[operand];
    }
    moved.push_back(static_cast<int>(inner.nodes.size()));
    inner.nodes.push_back(node);
  }
  return inner;
}

bool has_repeats(std::vector<IndexId> indices) {
  std::ranges::sort(indices);
  return std::ranges::adjacent_find(indices) != indices.end();
}

class Planner {
 public:
  Planner(const core::Program& program, const Request& request, const CostModel& costs)
      : program_(program),
        request_(request),
        costs_(costs),
        contraction_(as_contraction(program)),
        compute_(contraction_.compute_type()),
        fills_diagonal_(has_repeats(contraction_.target.indices)) {}

  Plan run() && {
    plan_.result = program_.variables[contraction_.target.variable];
    plan_.result_strides = fixed_result_strides();

    // With no terms any order will do, and none may be refused for its size.
    const bool has_terms = std::ranges::count(program_.indices, 0, &core::Index::extent) == 0;
    std::vector<Array> arrays;
    Network network{.indices = program_.indices, .output = result_array().index_set()};
    for (const Contraction::Factor& factor : contraction_.factors) {
      arrays.push_back(argument_array(factor));
      network.inputs.push_back(has_terms ? arrays.back().index_set() : IndexSet{});
    }
    const std::vector<Merge> merges = choose_order(network, request_.optimize);
    plan_.path = to_path(merges, arrays.size());

    if (can_be_view()) {
      make_view(arrays.front());
    } else if (!has_terms) {
      add_zero_fill();
    } else {
      add_merges(std::move(arrays), merges);
    }
    plan_.workspace_bytes = arena_.peak_bytes();
    return std::move(plan_);
  }

 private:
  /// Row-major where the planner is free to choose later.
  [[nodiscard]] Dims fixed_result_strides() const {
    const Dims& shape = plan_.result.shape;
    core::dense_bytes("a result", shape, plan_.result.dtype);
    if (!request_.destination) {
      return request_.order == Order::F ? core::column_major_strides(shape)
                                        : core::row_major_strides(shape);
    }
    const Dims& strides = request_.destination->strides;
    if (core::overlaps_itself(shape, strides)) {
      core::fail(ErrorCode::invalid_argument, "out overlaps itself: its shape is ", shape,
                 " and its strides, in elements, are ", strides);
    }
    return strides;
  }

  [[nodiscard]] Array argument_array(const Contraction::Factor& factor) const {
    const core::Variable& variable = program_.variables[factor.element.variable];
    const Layout& layout = request_.arguments[factor.element.variable];
    return {variable.name,
            {Place::Kind::argument, factor.element.variable},
            variable.dtype,
            compose(factor.read, with_flags(Expression::identity(variable.dtype), layout)),
            fold_axes(factor.element, variable.shape, layout.strides)};
  }

  [[nodiscard]] Array result_array() const {
    return {plan_.result.name,
            {Place::Kind::result},
            plan_.result.dtype,
            with_flags(contraction_.write, request_.destination.value_or(Layout{})),
            fold_axes(contraction_.target, plan_.result.shape, plan_.result_strides)};
  }

  [[nodiscard]] Array dense_array(const IndexOrder& order) const {
    return {.dtype = compute_,
            .expression = Expression::identity(compute_),
            .axes = dense_axes(order, program_.indices, compute_)};
  }

  [[nodiscard]] bool can_be_view() const {
    return request_.allow_view && !request_.destination && contraction_.factors.size() == 1 &&
           !contraction_.reduces && !fills_diagonal_ &&
           contraction_.factors.front().read.is_identity() && contraction_.write.is_identity();
  }

  void make_view(const Array& source) {
    plan_.result_is_view = true;
    take_result_strides(source);
  }

  /// Axes of size 1 keep the strides that they have.
  void take_result_strides(const Array& array) {
    for (std::size_t n = 0; n < plan_.result_strides.size(); ++n) {
      if (const Array::Axis* axis = array.find(contraction_.target.indices[n])) {
        plan_.result_strides[n] = axis->stride;
      }
    }
  }

  void add_merges(std::vector<Array> arrays, const std::vector<Merge>& merges) {
    for (const Merge& merge : merges) {
      std::vector<Array> inputs;
      for (const int tensor : merge.tensors) inputs.push_back(std::move(arrays[tensor]));
      if (inputs.size() == 2) {
        sum_early(inputs[0], inputs[1], merge.kept);
        sum_early(inputs[1], inputs[0], merge.kept);
      }
      if (&merge == &merges.back()) {
        add_result(inputs, merge.kept);
      } else if (inputs.size() == 1 && inputs[0].axes.size() == merge.kept.size()) {
        arrays.push_back(std::move(inputs[0]));  // a path may name an operand with nothing to sum
      } else {
        arrays.push_back(add_intermediate(inputs, layout_for(inputs, merge.kept)));
      }
    }
  }

  /// Sums the indices that only `array` has before it meets `partner`, where that pays.
  void sum_early(Array& array, const Array& partner, const IndexSet& kept) {
    IndexOrder needed = array.memory_order();
    double shrinkage = 1;
    std::erase_if(needed, [&](IndexId index) {
      if (partner.has(index) || std::ranges::binary_search(kept, index)) return false;
      shrinkage *= static_cast<double>(program_.indices[index].extent);
      return true;
    });
    const double fused = volume_of(loops_of({&partner, 1}, array));
    if (fused <= fused / shrinkage + kCostPerElementSummed * array.size() + kCostOfStep) return;
    if (contraction_.factors.size() == 2 && shrinkage < kLargeShrinkage &&
        array.size() / shrinkage * size_of(compute_) > kSmallSumBytes) {
      return;
    }
    array = add_intermediate({&array, 1}, needed);
  }

  [[nodiscard]] IndexOrder layout_for(std::span<const Array> inputs, const IndexSet& kept,
                                      const std::optional<IndexOrder>& preferred = {}) const {
    return choose_layout(inputs, kept, preferred, [&](const IndexOrder& order) {
      return costs_.seconds(step_for(inputs, dense_array(order)));
    });
  }

  Array add_intermediate(std::span<const Array> inputs, const IndexOrder& order) {
    Array array = dense_array(order);
    array.name = core::concat("t", plan_.steps.size());
    std::int64_t bytes = size_of(compute_);
    for (const Array::Axis& axis : array.axes) bytes *= axis.extent;
    array.place = {Place::Kind::workspace, arena_.reserve(bytes)};
    add_step(inputs, array);
    return array;
  }

  void add_result(std::vector<Array>& inputs, const IndexSet& kept) {
    if (!request_.destination && request_.order == Order::K && !fills_diagonal_) {
      const IndexOrder row_major = result_array().memory_order();
      const IndexOrder order = layout_for(inputs, kept, row_major);
      if (order != row_major) take_result_strides(dense_array(order));
    }
    const Array result = result_array();
    // Arguments that earlier steps read are done with, and may be overwritten.
    const bool reads_argument = std::ranges::any_of(
        inputs, [](const Array& input) { return input.place.kind == Place::Kind::argument; });
    if (request_.destination_overlaps_arguments && reads_argument) {
      inputs = {add_intermediate(inputs, result.memory_order())};
    }
    if (fills_diagonal_) add_zero_fill();
    add_step(inputs, result);
  }

  void add_zero_fill() {
    const core::Variable& result = plan_.result;
    if (std::ranges::count(result.shape, 0) > 0) return;
    const Expression identity = Expression::identity(result.dtype);
    Step step{.output = {.dtype = result.dtype, .expression = identity}, .combine = identity};
    for (std::size_t axis = 0; axis < result.shape.size(); ++axis) {
      if (result.shape[axis] == 1) continue;
      step.extents.push_back(result.shape[axis]);
      step.output.strides.push_back(plan_.result_strides[axis]);
      ++step.kept;
    }
    step.extents.push_back(0);  // an empty sum
    step.output.strides.push_back(0);
    plan_.steps.push_back({.step = std::move(step), .formula = result.name + " = 0"});
  }

  [[nodiscard]] Step step_for(std::span<const Array> inputs, const Array& output) const {
    return make_step(inputs, output, contraction_.combine, contraction_.reduction);
  }

  /// Each intermediate is read once, so this frees the inputs' room.
  void add_step(std::span<const Array> inputs, const Array& output) {
    const std::vector<Array::Axis> loops = loops_of(inputs, output);
    const auto reduced = std::span(loops).subspan(output.axes.size());
    const bool complex = core::is_complex(compute_);
    double flops_per_point = 0;
    if (inputs.size() == 2) {
      flops_per_point = complex ? 8 : 2;
    } else if (!reduced.empty()) {
      flops_per_point = complex ? 2 : 1;
    }

    PlannedStep planned{.step = step_for(inputs, output),
                        .output = output.place,
                        .flops = flops_per_point * volume_of(loops)};
    std::string value;
    for (const Array& input : inputs) {
      planned.inputs.push_back(input.place);
      if (input.place.kind == Place::Kind::workspace) arena_.release(input.place.position);
      value.append(value.empty() ? "" : " * ").append(input.name).append(spell(input.axes));
    }
    if (!reduced.empty()) value = core::concat("sum", spell(reduced), "(", value, ")");
    planned.formula = core::concat(output.name, spell(output.axes), " = ", value);
    plan_.steps.push_back(std::move(planned));
  }

  [[nodiscard]] std::string spell(std::span<const Array::Axis> axes) const {
    std::string names;
    for (const Array::Axis& axis : axes) {
      names.append(names.empty() ? "" : ",").append(program_.indices[axis.index].name);
    }
    return core::concat("[", names, "]");
  }

  const core::Program& program_;
  const Request& request_;
  const CostModel& costs_;
  const Contraction contraction_;
  const DType compute_;
  const bool fills_diagonal_;
  Arena arena_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const core::Program& program, const Request& request, const CostModel& costs) {
  return Planner(program, request, costs).run();
}

}  // namespace einsmith::planner
