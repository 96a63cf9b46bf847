#include "planner/plan.h"

#include <algorithm>
#include <utility>

#include "core/dtype_traits.h"
#include "core/message.h"
#include "core/strides.h"
#include "planner/contraction.h"
#include "planner/emit.h"
#include "planner/fitted_order.h"
#include "planner/layouts.h"
#include "planner/ordering.h"
#include "planner/slicing.h"
#include "planner/tiling.h"

namespace einsmith::planner {
namespace {

using core::Expression;
using core::IndexId;

/// `expression`, then the layout's lazy flags, which undo themselves and so serve for writing too.
Expression with_flags(Expression expression, const Layout& layout) {
  if (layout.conjugated) expression = expression.then(core::Op::conjugate, expression.dtype());
  if (layout.negated) expression = expression.then(core::Op::negate, expression.dtype());
  return expression;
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
        fills_diagonal_(has_repeats(contraction_.target.indices)),
        has_terms_(std::ranges::count(program.indices, 0, &core::Index::extent) == 0) {
    plan_.compute = contraction_.compute_type();
    const auto& [name, dtype, shape] = program_.variables[contraction_.target.variable];
    plan_.results = {{name, dtype, shape, {}, request.destination(0) == nullptr}};
  }

  Path path() && {
    plan_.results[0].strides = fixed_result_strides();
    const Tree tree = bare_tree();
    return to_path(find_order(network_of(tree), request_.optimize, goal_for(tree)),
                   tree.arguments.size());
  }

  Plan run() && {
    plan_.strips_exponent = request_.strip_exponent;
    if (request_.strip_exponent) check_strippable();
    plan_.results[0].strides = fixed_result_strides();
    std::vector<Cut> slices =
        request_.slices ? *request_.slices : slices_of(request_.sliced_labels, program_.indices);
    Tree tree = bare_tree();

    const Network network = network_of(tree);
    std::vector<Merge> merges = choose_order(network, request_.optimize, goal_for(tree));

    if (can_be_view() && slices.empty()) {
      plan_.result_is_view = true;
      take_result_strides(tree.arguments.front());
    } else if (has_terms_) {
      FittedOrder fitted = fit_order(std::move(tree), network, std::move(merges), slices, request_);
      add_steps(fitted.tree, fitted.nesting);
      merges = std::move(fitted.merges);
    } else if (std::ranges::count(plan_.results[0].shape, 0) == 0) {
      plan_.steps = {zero_fill()};
      plan_.body = {Item{}};
    }
    plan_.path = to_path(merges, network.inputs.size());
    return std::move(plan_);
  }

 private:
  /// With no terms any order will do, and none may be refused for its size.
  [[nodiscard]] Network network_of(const Tree& tree) const {
    Network network{.indices = program_.indices, .output = tree.result.index_set()};
    network.inputs.reserve(tree.arguments.size());
    for (const Array& argument : tree.arguments) {
      network.inputs.push_back(has_terms_ ? argument.index_set() : IndexSet{});
    }
    return network;
  }

  /// It refers to `bare`.
  [[nodiscard]] OrderGoal goal_for(const Tree& bare) const {
    const auto seconds = [this, &bare](const std::vector<Merge>& merges) {
      Tree tree = bare;
      tree.grow(merges);
      Nesting nesting;
      choose_tiles(tree, request_.machine, nesting);
      return estimate_seconds(tree, nesting, request_.machine, costs_);
    };
    return {.dtype = bare.compute, .seconds = seconds};
  }

  void check_strippable() const {
    if (!core::is_float(core::real_part(plan_.compute))) {
      core::fail(ErrorCode::dtype, "strip_exponent needs a real or complex floating type, not ",
                 plan_.compute, "; give one as dtype");
    }
    if (request_.destination(0)) {
      core::fail(ErrorCode::invalid_argument,
                 "strip_exponent makes a new result, and takes no out");
    }
  }

  /// Row-major where the planner is free to choose later.
  [[nodiscard]] Dims fixed_result_strides() const {
    const Dims& shape = plan_.results[0].shape;
    core::dense_bytes("a result", shape, plan_.results[0].dtype);
    if (!request_.destination(0)) {
      return request_.order == Order::F ? core::column_major_strides(shape)
                                        : core::row_major_strides(shape);
    }
    const Dims& strides = request_.destination(0)->strides;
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
            with_flags(Expression::identity(variable.dtype), layout).then(factor.read),
            fold_axes(factor.element, variable.shape, layout.strides)};
  }

  [[nodiscard]] Array result_array() const {
    return {plan_.results[0].name,
            {Place::Kind::result},
            plan_.results[0].dtype,
            with_flags(contraction_.write,
                       request_.destination(0) ? *request_.destination(0) : Layout{}),
            fold_axes(contraction_.target, plan_.results[0].shape, plan_.results[0].strides)};
  }

  /// With no steps yet.
  [[nodiscard]] Tree bare_tree() const {
    Tree tree{.indices = program_.indices,
              .compute = plan_.compute,
              .combine = contraction_.combine,
              .reduction = contraction_.reduction,
              .result = result_array(),
              .result_layout_is_free =
                  !request_.destination(0) && request_.order == Order::K && !fills_diagonal_,
              .result_overlaps_arguments = !request_.overlaps.empty(),
              .strips_exponent = request_.strip_exponent};
    if (fills_diagonal_) tree.zero_fill = zero_fill();
    tree.arguments.reserve(contraction_.factors.size());
    for (const Contraction::Factor& factor : contraction_.factors) {
      tree.arguments.push_back(argument_array(factor));
    }
    return tree;
  }

  [[nodiscard]] bool can_be_view() const {
    return request_.allow_view && !request_.destination(0) && contraction_.factors.size() == 1 &&
           !contraction_.reduces && !fills_diagonal_ && !request_.strip_exponent &&
           contraction_.factors.front().read.is_identity() && contraction_.write.is_identity();
  }

  /// Axes of size 1 keep the strides that they have.
  void take_result_strides(const Array& array) {
    for (std::size_t n = 0; n < plan_.results[0].strides.size(); ++n) {
      if (const Array::Axis* axis = array.find(contraction_.target.indices[n])) {
        plan_.results[0].strides[n] = axis->stride;
      }
    }
  }

  void add_steps(const Tree& tree, const Nesting& nesting) {
    const std::vector<IndexOrder> layouts = choose_layouts(tree, nesting, request_.machine, costs_);
    if (tree.result_layout_is_free && layouts.back() != tree.result.memory_order()) {
      take_result_strides(
          dense_array(axes_of(layouts.back(), tree.indices), plan_.results[0].dtype));
    }
    emit(tree, nesting, layouts, result_array(), request_.machine.threads, plan_);
  }

  [[nodiscard]] PlannedStep zero_fill() const {
    const Result& result = plan_.results[0];
    const Expression identity = Expression::identity(result.dtype);
    Step step{.output = {.dtype = result.dtype, .expression = identity}, .combine = identity};
    double bytes = size_of(result.dtype);
    for (std::size_t axis = 0; axis < result.shape.size(); ++axis) {
      if (result.shape[axis] == 1) continue;
      step.extents.push_back(result.shape[axis]);
      step.output.strides.push_back(plan_.results[0].strides[axis]);
      ++step.kept;
      bytes *= static_cast<double>(result.shape[axis]);
    }
    step.extents.push_back(0);  // an empty sum
    step.output.strides.push_back(0);
    return {.step = std::move(step), .formula = result.name + " = 0", .bytes = bytes};
  }

  const core::Program& program_;
  const Request& request_;
  const CostModel& costs_;
  const Contraction contraction_;
  const bool fills_diagonal_;
  const bool has_terms_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const core::Program& program, const Request& request, const CostModel& costs) {
  return Planner(program, request, costs).run();
}

Path make_path(const core::Program& program, const Request& request, const CostModel& costs) {
  return Planner(program, request, costs).path();
}

}  // namespace einsmith::planner
