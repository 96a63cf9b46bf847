#include "planner/graph/array.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/message.h"
#include "core/strides.h"

namespace einsmith::planner {
namespace {

constexpr double kMaxPoints = 0x1p62;

Access access_of(const Array& array, const std::vector<Array::Axis>& loops) {
  Access access{.dtype = array.dtype,
                .is_position = array.place.kind == Place::Kind::positions,
                .table_bytes = array.table_bytes};
  access.strides.reserve(loops.size());
  for (const Array::Axis& loop : loops) {
    const Array::Axis* axis = array.find(loop.index);
    access.strides.push_back(axis == nullptr ? 0 : axis->stride);
  }
  return access;
}

void note_lags(std::span<const Array> arrays, std::span<Access> accesses) {
  for (std::size_t n = 0; n < accesses.size(); ++n) {
    const Place& own = arrays[n].place;
    for (std::size_t other = 0; other < accesses.size(); ++other) {
      const Place& place = arrays[other].place;
      const std::int64_t lag = place.offset - own.offset;
      if (lag > 0 && place.kind == own.kind && place.position == own.position &&
          accesses[other].strides == accesses[n].strides &&
          (accesses[n].lag_bytes == 0 || lag < accesses[n].lag_bytes)) {
        accesses[n].lag_bytes = lag;
      }
    }
  }
}

/// Where a second input is the same array with some axes exchanged, it lags by what those span.
void note_second_order(std::span<const Array> arrays, std::span<const Array::Axis> loops,
                       std::span<Access> accesses) {
  for (std::size_t n = 1; n < accesses.size(); ++n) {
    for (std::size_t other = 0; other < n; ++other) {
      const Place& own = arrays[n].place;
      const Place& place = arrays[other].place;
      const auto& strides = accesses[n].strides;
      if (own.kind != Place::Kind::argument || place.kind != own.kind ||
          place.position != own.position || place.offset != own.offset ||
          !std::ranges::is_permutation(strides, accesses[other].strides)) {
        continue;
      }
      std::int64_t span = 0;
      for (std::size_t loop = 0; loop < loops.size(); ++loop) {
        if (strides[loop] == accesses[other].strides[loop]) continue;
        // The two sides of a product are each read many times, and at other times.
        if (strides[loop] == 0) return;
        span += (loops[loop].extent - 1) * std::abs(strides[loop]);
      }
      if (span <= 0 || accesses[n].lag_bytes > 0) continue;
      accesses[n].lag_bytes = span * size_of(accesses[n].dtype);
      return;
    }
  }
}

/// Turns the indices into loops and strides. An output's axis of size 1 gets a loop too.
Irregular irregular_of(const Indexing& indexing, std::span<const Array> inputs,
                       std::vector<Array::Axis>& loops, int& kept) {
  const auto loop_of = [&](core::IndexId index) {
    if (index != Indexing::kAbsent)
      return static_cast<int>(std::ranges::find(loops, index, &Array::Axis::index) - loops.begin());
    loops.insert(loops.begin() + kept, {index, 1, 0});
    return kept++;
  };
  Irregular irregular = indexing.irregular;
  for (std::size_t n = 0; n < indexing.axes.size(); ++n) {
    Irregular::Subscript& subscript = irregular.subscripts[n];
    if (irregular.kind == Irregular::Kind::check) continue;
    if (subscript.array == Irregular::Subscript::kOutput) {
      subscript.loop = loop_of(indexing.axes[n]);
    } else if (const Array::Axis* axis = inputs[subscript.array].find(indexing.axes[n])) {
      subscript.stride = axis->stride;
    }
  }
  if (irregular.kind == Irregular::Kind::scan || irregular.kind == Irregular::Kind::rank)
    irregular.loop = loop_of(indexing.index);
  return irregular;
}

}  // namespace

const Array::Axis* Array::find(core::IndexId index) const {
  const auto axis = std::ranges::find(axes, index, &Axis::index);
  return axis == axes.end() ? nullptr : &*axis;
}

double Array::size() const { return volume_of(axes); }

IndexSet Array::index_set() const {
  IndexSet set;
  set.reserve(axes.size());
  for (const Axis& axis : axes) set.push_back(axis.index);
  std::ranges::sort(set);
  return set;
}

IndexOrder Array::memory_order() const {
  const auto distance = [this](core::IndexId index) {
    const std::int64_t stride = find(index)->stride;
    return stride == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(stride);
  };
  // By insertion, which is stable and, unlike `stable_sort`, allocates nothing.
  IndexOrder order;
  order.reserve(axes.size());
  for (const Axis& axis : axes) {
    order.insert(std::ranges::upper_bound(order, distance(axis.index), std::greater(), distance),
                 axis.index);
  }
  return order;
}

Array window_of(Array array, std::span<const core::Affine> subscripts,
                std::span<const core::Index> indices) {
  const std::vector<Array::Axis> axes = std::exchange(array.axes, {});
  for (std::size_t n = 0; n < axes.size(); ++n) {
    array.place.offset += subscripts[n].offset * axes[n].stride * size_of(array.dtype);
    for (const auto [index, factor] : subscripts[n].parts) {
      auto axis = std::ranges::find(array.axes, index, &Array::Axis::index);
      if (axis == array.axes.end())
        axis = array.axes.insert(axis, {index, indices[index].extent, 0});
      axis->stride += factor * axes[n].stride;
      if (subscripts[n] == core::Affine{{{axes[n].index}}}) axis->extent = axes[n].extent;
    }
  }
  if (array.subscripts.empty()) {
    array.subscripts.assign(subscripts.begin(), subscripts.end());
    return array;
  }
  for (core::Affine& outer : array.subscripts) {
    for (const auto [axis, factor] : std::exchange(outer.parts, {})) {
      const core::Affine& inner =
          subscripts[std::ranges::find(axes, axis, &Array::Axis::index) - axes.begin()];
      outer.offset += factor * inner.offset;
      for (const core::Affine::Part& part : inner.parts)
        outer.parts.push_back({part.index, factor * part.factor});
    }
  }
  return array;
}

void narrow(std::vector<Array::Axis>& axes, std::span<const Cut> cuts) {
  for (const Cut& cut : cuts) {
    const auto axis = std::ranges::find(axes, cut.index, &Array::Axis::index);
    if (axis != axes.end()) axis->extent = std::min(axis->extent, cut.block);
  }
}

std::vector<Array::Axis> axes_of(const IndexOrder& order, std::span<const core::Index> indices) {
  std::vector<Array::Axis> axes;
  axes.reserve(order.size());
  for (const core::IndexId index : order) axes.push_back({index, indices[index].extent, 0});
  return axes;
}

Array dense_array(std::vector<Array::Axis> axes, DType dtype) {
  Dims shape;
  for (const Array::Axis& axis : axes) shape.push_back(axis.extent);
  core::dense_bytes("an intermediate", shape, dtype);
  const Dims strides = core::row_major_strides(shape);
  for (std::size_t n = 0; n < axes.size(); ++n) axes[n].stride = strides[n];
  return {.dtype = dtype, .axes = std::move(axes)};
}

std::vector<Array::Axis> loops_of(std::span<const Array> inputs, const Array& output,
                                  const Computation& computation) {
  std::vector<Array::Axis> loops;
  loops.reserve(output.axes.size() + (inputs.empty() ? 0 : inputs.front().axes.size()));
  loops = output.axes;
  for (const Array& input : inputs) {
    for (const Array::Axis& axis : input.axes) {
      if (std::ranges::find(loops, axis.index, &Array::Axis::index) == loops.end() &&
          !computation.indexing.spans(axis.index)) {
        loops.push_back(axis);
      }
    }
  }
  if (!computation.term_order.empty()) {
    std::ranges::sort(std::span(loops).subspan(output.axes.size()), {},
                      [&](const Array::Axis& loop) {
                        return std::ranges::find(computation.term_order, loop.index);
                      });
  }
  return loops;
}

double volume_of(std::span<const Array::Axis> axes) {
  double volume = 1;
  for (const Array::Axis& axis : axes) volume *= static_cast<double>(axis.extent);
  return volume;
}

Step make_step(std::span<const Array> inputs, const Array& output, const Computation& computation) {
  std::vector<Array::Axis> loops = loops_of(inputs, output, computation);
  if (computation.indexing.is_regular() && volume_of(loops) > kMaxPoints) {
    core::fail(ErrorCode::limit, "one step has ", volume_of(loops), " terms; the limit is ",
               kMaxPoints);
  }
  Step step{.kept = static_cast<int>(output.axes.size())};
  step.irregular = irregular_of(computation.indexing, inputs, loops, step.kept);
  step.output = access_of(output, loops);
  step.extents.reserve(loops.size());
  for (const Array::Axis& loop : loops) step.extents.push_back(loop.extent);
  const std::size_t count = computation.reads.size();
  step.inputs.reserve(count);
  for (const Array& input : inputs.first(count)) step.inputs.push_back(access_of(input, loops));
  note_lags(inputs, step.inputs);
  note_second_order(inputs, loops, step.inputs);
  auto auxiliary = inputs.begin() + std::ssize(step.inputs);
  const auto complete = [&](Access& access, const core::Expression& expression, int auxiliaries) {
    for (; auxiliaries > 0; --auxiliaries) {
      access.auxiliaries.push_back(access_of(*auxiliary, loops));
      access.auxiliaries.back().expression = core::Expression::identity(auxiliary++->dtype);
    }
    access.expression = expression;
  };
  for (std::size_t n = 0; n < count; ++n) {
    complete(step.inputs[n], computation.reads[n].expression, computation.reads[n].auxiliaries);
  }
  complete(step.output, computation.write, computation.write_auxiliaries);
  step.combine = computation.combine;
  step.reduction = computation.reduction;
  step.is_in_place = computation.is_in_place;
  step.keeps_order = !computation.term_order.empty();
  return step;
}

}  // namespace einsmith::planner
