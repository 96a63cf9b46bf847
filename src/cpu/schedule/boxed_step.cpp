#include "cpu/schedule/boxed_step.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>

#include "cpu/schedule/describe.h"
#include "cpu/tuning.h"
#include "runtime/memory.h"
#include "runtime/progress.h"
#include "runtime/team.h"

namespace einsmith::cpu {
namespace {

/// Where share `n` of `count` near-equal shares of `total` begins.
std::int64_t share_start(std::int64_t total, std::int64_t n, std::int64_t count) {
  return total / count * n + std::min(n, total % count);
}

}  // namespace

/// One thread's state in one call.
class BoxedStep::Worker {
 public:
  Worker(const BoxedStep& step, const Pointers& operands, runtime::Member* member)
      : step_(step), operands_(operands), member_(member) {
    if (step.buffer_bytes_ > 0) buffers_ = runtime::thread_scratch(step.buffer_bytes_);
  }

  /// False if the call was stopped.
  bool run_task(std::int64_t task) {
    const BoxGrid& grid = step_.grid_;
    const std::int64_t part = task / step_.ranges_;
    const std::int64_t range = task % step_.ranges_;
    const std::int64_t first_term = share_start(grid.reduced.size(), part, step_.parts_);
    const std::int64_t end_term = share_start(grid.reduced.size(), part + 1, step_.parts_);
    const std::int64_t width = grid.inner.size();
    const std::int64_t boxes = grid.outer.size() * width;
    const std::int64_t begin = share_start(boxes, range, step_.ranges_);
    const std::int64_t end = share_start(boxes, range + 1, step_.ranges_);

    const auto tasks = static_cast<double>(step_.ranges_ * step_.parts_);
    const double share_of_box =
        1 / (tasks * static_cast<double>(end - begin) * static_cast<double>(end_term - first_term));
    double share_done = static_cast<double>(task) / tasks - share_of_box;

    // Each box waits until the next is known, so that it can prefetch that one.
    std::optional<Visit> waiting;
    for (std::int64_t row = begin / width; row * width < end; ++row) {
      BoxPlace outer = grid.outer.at(row);
      outer.offsets[kOutput] += part * step_.part_bytes_;
      const std::int64_t first = std::max<std::int64_t>(begin - row * width, 0);
      const std::int64_t last = std::min(end - row * width, width);
      for (std::int64_t term = first_term; term < end_term; ++term) {
        const BoxPlace middle = outer + grid.reduced.at(term);
        for (std::int64_t column = first; column < last; ++column) {
          const Visit visit = {middle + grid.inner.at(column), term == first_term,
                               term == end_term - 1};
          if (member_ != nullptr) {
            if (member_->stopped()) return false;
            runtime::report_progress(share_done += share_of_box);
          }
          if (waiting) run_box(*waiting, visit.place);
          waiting = visit;
        }
      }
    }
    if (waiting) run_box(*waiting, waiting->place);
    return true;
  }

  struct Visit {
    BoxPlace place;
    bool begins_sum = true;
    bool ends_sum = true;
  };

  void run_box(const Visit& visit, const BoxPlace& next) {
    const Variant& variant = step_.variants_[visit.place.edges];
    NestArguments arguments;
    for (int operand = 0; operand < kOperands; ++operand) {
      arguments.operands[operand] = operands_[operand] + visit.place.offsets[operand];
      arguments.upcoming[operand] = operands_[operand] + next.offsets[operand];
    }
    auto* const output = const_cast<std::byte*>(arguments.operands[kOutput]);
    const std::byte* const written = step_.drain_offset_ ? buffers_ + *step_.drain_offset_ : output;
    arguments.operands[kOutput] = step_.staged_[kOutput] ? buffer(kOutput) : written;
    for (const int input : step_.inputs_) {
      if (!step_.staged_[input]) continue;
      const std::byte* const source = std::exchange(arguments.operands[input], buffer(input));
      const Source share = {visit.place.offsets, visit.place.edges & step_.input_edges_[input]};
      if (holds(input, share)) continue;
      in_buffers_[input] = share;
      copy(variant.copies[input], arguments, source, buffer(input));
    }
    arguments.accumulate = visit.begins_sum ? 0 : 1;
    arguments.prefetch_table = step_.prefetches_.entries.data();
    const bool streams = variant.streaming.kernel() != nullptr &&
                         reinterpret_cast<std::uintptr_t>(output) % tuning::kLineBytes == 0;
    (streams && !step_.staged_[kOutput] ? variant.streaming : variant.compute).run(arguments);
    if (!visit.ends_sum) return;
    if (step_.staged_[kOutput]) {
      copy(streams ? variant.streaming : variant.copies[kOutput], arguments, buffer(kOutput),
           written);
    }
    if (step_.drain_offset_) variant.drain.run(written, output);
  }

 private:
  /// The box that a buffer was filled for, with only the edges that bear on it.
  using Source = BoxPlace;

  [[nodiscard]] std::byte* buffer(int operand) const {
    return buffers_ + step_.buffer_offsets_[operand];
  }

  /// Riders count too: an input whose elements overlap can have one offset in two boxes.
  [[nodiscard]] bool holds(int input, const Source& share) const {
    const std::optional<Source>& held = in_buffers_[input];
    const auto is_same = [&](int n) { return held->offsets[n] == share.offsets[n]; };
    return held && held->edges == share.edges && is_same(input) &&
           std::ranges::all_of(step_.riders_[input], is_same);
  }

  /// The riders' pointers are those of the box.
  static void copy(const BoundNest& nest, const NestArguments& box, const std::byte* from,
                   const std::byte* to) {
    NestArguments arguments = {box.operands};
    arguments.operands[0] = from;
    arguments.operands[kOutput] = to;
    nest.run(arguments);
  }

  const BoxedStep& step_;
  const Pointers& operands_;
  runtime::Member* member_;
  std::byte* buffers_ = nullptr;
  std::array<std::optional<Source>, kOutput> in_buffers_;
};

BoxedStep::BoxedStep(const Formula& formula, const Offsets& origin, const Schedule& schedule,
                     std::int64_t part_bytes, const Target& target)
    : inputs_(formula.read_inputs()),
      swapped_(schedule.layout.swapped),
      origin_(origin),
      staged_(schedule.layout.staged),
      grid_(schedule),
      parts_(std::min(schedule.traversal.parts, grid_.reduced.size())),
      part_bytes_(part_bytes),
      has_one_box_(grid_.outer.size() == 1 && grid_.reduced.size() == 1 &&
                   grid_.inner.size() == 1) {
  const Layout& layout = schedule.layout;
  const Formula ordered = swapped_ ? formula.swapped() : formula;
  for (const int input : inputs_) riders_[input] = ordered.hosted_by(input);
  BufferShapes buffers;
  place_buffers(ordered, schedule, buffers);

  variants_.resize(std::size_t{1} << grid_.ragged_loops.size());
  for (unsigned edges = 0; edges < variants_.size(); ++edges) {
    std::vector<std::int64_t> box = schedule.box;
    for (std::size_t bit = 0; bit < grid_.ragged_loops.size(); ++bit) {
      if ((edges >> bit & 1U) == 0) continue;
      const int n = grid_.ragged_loops[bit];
      box[n] = layout.loops[n].extent % box[n];
      for (const int input : inputs_) {
        if (staged_[input] && buffers[input].strides[n] != 0) input_edges_[input] |= 1U << bit;
      }
    }
    BoxNests nests = make_box_nests(ordered, schedule, buffers, box, target);
    if (edges == 0) {
      if (!has_one_box_) prefetches_ = plan_prefetches(schedule, ordered, target, nests.compute);
      description_ = describe_schedule(schedule, nests.compute);
    }
    variants_[edges] = bind(std::move(nests), layout, target);
  }
  share_out(schedule);
}

void BoxedStep::place_buffers(const Formula& formula, const Schedule& schedule,
                              BufferShapes& shapes) {
  for (int operand = 0; operand < kOperands; ++operand) {
    if (!staged_[operand]) continue;
    shapes[operand] = shape_buffer(schedule.layout, schedule.box, operand, formula);
    buffer_offsets_[operand] = buffer_bytes_;
    buffer_bytes_ += round_up(shapes[operand].bytes, tuning::kLineBytes);
  }
  if (schedule.layout.writing != Writing::drained) return;
  std::int64_t bytes = formula.element_bytes(kOutput);
  for (const int n : memory_order(schedule.layout.loops, kOutput)) bytes *= schedule.box[n];
  drain_offset_ = buffer_bytes_;
  buffer_bytes_ += bytes;
}

BoxedStep::Variant BoxedStep::bind(BoxNests nests, const Layout& layout,
                                   const Target& target) const {
  Nest& compute = nests.compute;
  if (compute.count(prefetches_.prefetching.in_bodies) <= prefetches_.turns) {
    compute.prefetching = prefetches_.prefetching;
  }
  compute.prefetches_output =
      layout.strategy != Strategy::loops && !has_one_box_ && !layout.staged[kOutput] &&
      layout.writing == Writing::cached && compute.prefetching.entries[kOutput] == 0 &&
      compute.lane_loops == 1 &&
      compute.loops[0].strides[kOutput] == compute.formula.element_bytes(kOutput);
  if (layout.strategy != Strategy::loops) fetch_riders_ahead(compute, layout, target);
  Variant variant;
  if (layout.writing == Writing::streamed && stores_whole_lines(nests.last(), target)) {
    Nest streaming = nests.last();
    streaming.streams = true;
    variant.streaming = BoundNest(std::move(streaming), target);
  }
  variant.compute = BoundNest(std::move(compute), target);
  for (int operand = 0; operand < kOperands; ++operand) {
    if (std::optional<Nest>& copy = nests.copies[operand])
      variant.copies[operand] = BoundNest(*std::move(copy), target);
  }
  variant.drain = std::move(nests.drain);
  return variant;
}

void BoxedStep::share_out(const Schedule& schedule) {
  // A task that begins in the middle of a row of boxes stages the resident input once more.
  const std::int64_t threads = divide_up(schedule.threads, parts_);
  std::int64_t per_thread = schedule.threads == 1 ? 1 : tuning::kTasksPerThread;
  if (grid_.reduced.size() > 1 && grid_.inner.size() > 1) {
    per_thread = std::clamp<std::int64_t>(grid_.outer.size() / threads, 1, per_thread);
  }
  ranges_ = std::min(grid_.outer.size() * grid_.inner.size(), threads * per_thread);
  threads_ = static_cast<int>(std::min<std::int64_t>(schedule.threads, ranges_ * parts_));
  is_brief_ = has_one_box_ || (threads_ == 1 && schedule.traversal.cycles < 1e5);
}

void BoxedStep::run(const void* const* inputs, void* output) const {
  Pointers operands = {};
  for (const int input : inputs_) {
    operands[swapped_ && input < 2 ? 1 - input : input] =
        static_cast<const std::byte*>(inputs[input]) + origin_[input];
  }
  operands[kOutput] = static_cast<const std::byte*>(output) + origin_[kOutput];

  const std::int64_t tasks = ranges_ * parts_;
  if (is_brief_) {
    Worker worker(*this, operands, nullptr);
    if (has_one_box_) return worker.run_box({}, {});
    for (std::int64_t task = 0; task < tasks; ++task) worker.run_task(task);
    return;
  }
  std::atomic<std::int64_t> next_task = 0;
  runtime::run_team(threads_, [&](runtime::Member& member) {
    Worker worker(*this, operands, &member);
    for (std::int64_t task = next_task++; task < tasks && worker.run_task(task);)
      task = next_task++;
  });
}

std::vector<const Kernel*> BoxedStep::kernels() const {
  std::vector<const Kernel*> all = {variants_[0].compute.kernel()};
  for (const BoundNest& copy : variants_[0].copies) {
    if (copy.kernel() != nullptr) all.push_back(copy.kernel());
  }
  return all;
}

}  // namespace einsmith::cpu
