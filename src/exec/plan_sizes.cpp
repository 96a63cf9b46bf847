#include "exec/plan_sizes.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace einsmith::exec {
namespace {

using planner::Access;
using planner::Place;

class Tracer {
 public:
  Tracer(const planner::Plan& plan, const Call& call, std::span<const std::int64_t> sizes)
      : plan_(plan), call_(call), sizes_(sizes) {}

  std::optional<PlanSizes> run() && {
    for (const planner::Cut& cut : plan_.cuts) {
      const int extent = extent_for(cut.extent);
      made_.cuts.push_back({extent, table().block(extent, cut)});
    }
    for (int n = 0; n < std::ssize(plan_.results); ++n) add_result(n);
    for (const planner::PlannedStep& planned : plan_.steps) add_step(planned);
    return is_traced_ ? std::optional(std::move(made_)) : std::nullopt;
  }

 private:
  /// One of a tensor's, as it was planned.
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
    int entry;  // of the stride
  };
  /// One of a step's.
  struct Loop {
    std::int64_t whole;  // the extent of its index
    std::int64_t block;
    int entry;  // of the block
  };

  SizeTable& table() { return made_.table; }

  int extent_for(std::int64_t planned) {
    const auto place = std::ranges::find(sizes_, planned) - sizes_.begin();
    return place < std::ssize(sizes_) ? table().size(static_cast<int>(place))
                                      : table().constant(planned);
  }

  std::vector<Axis> axes_at(const Place& place) {
    const auto number = static_cast<int>(place.position);
    std::vector<Axis> axes;
    if (place.kind == Place::Kind::argument) {
      const Tensor& tensor = call_.arguments[number];
      for (int axis = 0; axis < tensor.rank(); ++axis) {
        axes.push_back(
            {tensor.shape()[axis], tensor.strides()[axis], table().argument_stride(number, axis)});
      }
      return axes;
    }
    const planner::Result& result = plan_.results[number];
    for (std::size_t axis = 0; axis < result.shape.size(); ++axis)
      axes.push_back(
          {result.shape[axis], result.strides[axis], made_.results[number].strides[axis]});
    return axes;
  }

  /// That of one axis, or for a diagonal the sum of several. Each planned stride is more than all
  /// smaller ones together.
  int stride_along(std::vector<Axis> axes, std::int64_t extent, std::int64_t stride) {
    std::ranges::sort(axes, std::greater(), &Axis::stride);
    std::optional<int> entry;
    for (const Axis& axis : axes) {
      if (axis.extent != extent || axis.stride == 0 || axis.stride > stride) continue;
      stride -= axis.stride;
      entry = entry ? table().sum(*entry, axis.entry) : axis.entry;
    }
    is_traced_ = is_traced_ && stride == 0;
    return entry ? *entry : table().constant(0);
  }

  void add_result(int number) {
    const planner::Result& result = plan_.results[number];
    PlanSizes::Result& own = made_.results.emplace_back();
    for (const std::int64_t extent : result.shape) own.shape.push_back(extent_for(extent));
    own.strides.resize(result.shape.size());
    std::vector<int> axes(own.strides.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(
        axes, {}, [&](int axis) { return std::pair(result.strides[axis], result.shape[axis]); });
    int dense = table().constant(1);
    for (const int axis : axes) {
      if (plan_.result_is_view) {
        own.strides[axis] = stride_along(axes_at({Place::Kind::argument}), result.shape[axis],
                                         result.shape[axis] == 1 ? 0 : result.strides[axis]);
      } else if (result.is_new) {
        own.strides[axis] = std::exchange(dense, table().product(dense, own.shape[axis]));
      } else {
        own.strides[axis] = table().destination_stride(number, axis);
      }
    }
  }

  /// An intermediate is dense, and is stored whole or one tile long in each loop.
  void trace_intermediate(const Access& access, std::span<const Loop> loops, std::span<int> row) {
    std::vector<std::size_t> order;
    for (std::size_t n = 0; n < loops.size(); ++n) {
      if (access.strides[n] != 0) order.push_back(n);
    }
    std::ranges::sort(order, {},
                      [&](std::size_t n) { return std::pair(access.strides[n], loops[n].block); });
    std::int64_t planned = 1;
    int entry = table().constant(1);
    const Loop* inner = nullptr;
    for (const std::size_t n : order) {
      if (inner != nullptr) {
        const bool is_whole = access.strides[n] == planned * inner->whole;
        planned *= is_whole ? inner->whole : inner->block;
        entry = table().product(entry, is_whole ? extent_for(inner->whole) : inner->entry);
      }
      is_traced_ = is_traced_ && access.strides[n] == planned;
      row[n] = entry;
      inner = &loops[n];
    }
  }

  void add_array(const Access& access, const Place& place, std::span<const Loop> loops) {
    PlanSizes::Step& step = made_.steps.back();
    is_traced_ = is_traced_ && place.offset == 0;
    step.element_bytes.push_back(access.is_position ? 1 : size_of(access.dtype));
    step.strides.resize(step.strides.size() + loops.size(), table().constant(0));
    const std::span<int> row = std::span(step.strides).last(loops.size());
    if (place.kind == Place::Kind::workspace || place.kind == Place::Kind::tile)
      return trace_intermediate(access, loops, row);
    const std::vector<Axis> axes = access.is_position ? std::vector<Axis>() : axes_at(place);
    for (std::size_t n = 0; n < loops.size(); ++n) {
      row[n] = access.is_position ? table().constant(access.strides[n])
                                  : stride_along(axes, loops[n].whole, access.strides[n]);
    }
  }

  void add_step(const planner::PlannedStep& planned) {
    const planner::Step& step = planned.step;
    std::vector<Loop> loops;
    loops.reserve(step.extents.size());
    for (const std::int64_t extent : step.extents) loops.push_back({extent, extent, -1});
    for (std::size_t n = 0; n < planned.cuts.size(); ++n) {
      if (planned.cut_loops[n] < 0) continue;
      Loop& loop = loops[planned.cut_loops[n]];
      loop.whole = plan_.cuts[planned.cuts[n]].extent;
      loop.entry = made_.cuts[planned.cuts[n]].block;
    }
    PlanSizes::Step& own = made_.steps.emplace_back();
    for (Loop& loop : loops) {
      if (loop.entry < 0) loop.entry = extent_for(loop.whole);
      own.extents.push_back(loop.entry);
    }
    auto place = planned.inputs.begin();
    for (const Access& input : step.inputs) add_array(input, *place++, loops);
    for (const Access& input : step.inputs) {
      for (const Access& auxiliary : input.auxiliaries) add_array(auxiliary, *place++, loops);
    }
    for (const Access& auxiliary : step.output.auxiliaries) add_array(auxiliary, *place++, loops);
    add_array(step.output, planned.output, loops);
    if (planned.output.kind == Place::Kind::result)
      check_whole(plan_.results[planned.output.position], std::span(loops).first(step.kept));
  }

  /// The pieces of a result follow from its true sizes and strides.
  void check_whole(const planner::Result& result, std::span<const Loop> kept) {
    std::int64_t bytes = size_of(result.dtype);
    for (const Loop& loop : kept) bytes *= loop.whole;
    is_traced_ = is_traced_ && bytes == result.bytes;
  }

  const planner::Plan& plan_;
  const Call& call_;
  std::span<const std::int64_t> sizes_;
  PlanSizes made_;
  bool is_traced_ = true;
};

}  // namespace

std::optional<PlanSizes> trace_sizes(const planner::Plan& plan, const Call& canonical,
                                     std::span<const std::int64_t> sizes) {
  const auto is_fixed = [](const planner::CutLoop& loop) {
    return loop.is_summed || loop.grid || loop.band;
  };
  if (plan.slice_cuts > 0 || std::ranges::any_of(plan.loops, is_fixed)) return std::nullopt;
  return Tracer(plan, canonical, sizes).run();
}

}  // namespace einsmith::exec
