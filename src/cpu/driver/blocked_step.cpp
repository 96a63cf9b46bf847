#include "cpu/driver/blocked_step.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <thread>
#include <utility>

#include "cpu/driver/describe.h"
#include "cpu/driver/speculation.h"
#include "cpu/tuning.h"
#include "runtime/memory.h"
#include "runtime/progress.h"
#include "runtime/tasks.h"
#include "runtime/team.h"

namespace einsmith::cpu {

/// One thread's state in one call.
class BlockedStep::Worker {
 public:
  Worker(const BlockedStep& step, const Addresses& call, runtime::Member* member)
      : step_(step), addresses_(call), member_(member) {
    if (step.buffers_.bytes > 0) buffers_ = runtime::thread_scratch(step.buffers_.bytes);
  }

  /// False if the call was stopped.
  bool run_task(std::int64_t number, BlockTask task) {
    const BlockTriangle* const triangle = addresses_.triangle;
    const BlockGrid& grid = step_.grid_;
    const BlockTasks& tasks = step_.tasks_;
    const std::int64_t width = grid.inner.size();
    task = balanced(task);
    // Each thread does about as much, and only the caller is heard.
    const double share_of_block =
        tasks.threads() /
        (static_cast<double>(tasks.count()) * static_cast<double>(task.end - task.begin) *
         static_cast<double>(task.end_term - task.first_term));

    // Each block waits until the next is known, so that it can prefetch that one.
    std::optional<Visit> waiting;
    for (std::int64_t row = task.begin / width; row * width < task.end; ++row) {
      const BlockPlace outer = place_of_row(row, task.part);
      const std::int64_t first = std::max<std::int64_t>(task.begin - row * width, 0);
      const std::int64_t last = std::min(task.end - row * width, width);
      for (std::int64_t term = task.first_term; term < task.end_term; ++term) {
        const BlockPlace middle = outer + grid.reduced.at(term);
        for (std::int64_t column = first; column < last; ++column) {
          const Visit visit = {middle + grid.inner.at(column),
                               term == task.first_term && task.stage == 0,
                               term == task.end_term - 1 && task.stage == tasks.stages() - 1};
          if (member_ != nullptr) {
            if (member_->stopped()) return false;
            runtime::report_progress(std::min(share_done_, 1.0));
            share_done_ += share_of_block;
          }
          if (need_at(visit.place) == Need::none && !(triangle->writes_all() && visit.ends_sum))
            continue;
          if (waiting) run_block(*waiting, visit.place);
          waiting = visit;
        }
      }
    }
    if (!waiting) return true;
    const bool fetches_on = !step_.prefetches_.entries.empty() && number + 1 < tasks.count();
    run_block(*waiting, fetches_on ? first_place(balanced(tasks.at(number + 1))) : waiting->place);
    drain_.finish();
    return true;
  }

  struct Visit {
    BlockPlace place;
    bool begins_sum = true;
    bool ends_sum = true;
  };

  void run_block(const Visit& visit, const BlockPlace& next) {
    const Variant& variant = step_.variants_[visit.place.edges];
    NestArguments arguments;
    for (int operand = 0; operand < kOperands; ++operand) {
      arguments.operands[operand] = addresses_.operands[operand] + visit.place.offsets[operand];
      arguments.upcoming[operand] = addresses_.operands[operand] + next.offsets[operand];
    }
    arguments.accumulate = visit.begins_sum ? 0 : 1;
    arguments.errors_offset = step_.buffers_.plane_bytes;
    arguments.prefetch_table = step_.prefetches_.entries.data();
    for (const int input : step_.fetched_) {
      arguments.upcoming[input] = addresses_.next_tiles[input] + visit.place.offsets[input];
    }
    auto* const output = const_cast<std::byte*>(arguments.operands[kOutput]);
    const std::byte* const written =
        step_.buffers_.copy_offset ? buffers_ + *step_.buffers_.copy_offset + turn_ : output;
    arguments.operands[kOutput] = step_.packed_[kOutput] ? buffer(kOutput) : written;
    const Need need = need_at(visit.place);
    for (const int input : step_.inputs_) {
      if (!step_.packed_[input]) continue;
      const std::byte* const source = std::exchange(arguments.operands[input], buffer(input));
      const Source share = {visit.place.offsets, visit.place.edges & step_.input_edges_[input]};
      if (holds(input, share) || (need == Need::none && step_.packed_[kOutput])) continue;
      in_buffers_[input] = share;
      filled_ |= 1U << input;
      copy(variant.copies[input], arguments, source, buffer(input));
    }
    const bool streams = variant.streaming.kernel() != nullptr &&
                         (reinterpret_cast<std::uintptr_t>(output) & step_.unaligned_bits_) == 0;
    if (need != Need::all) {
      if (need == Need::some || !step_.packed_[kOutput])
        addresses_.triangle->run(variant.compute, arguments, visit.place);
    } else if (streams && !step_.packed_[kOutput]) {
      variant.streaming.run(arguments);
    } else if (drain_.hand_over(variant.drained_bytes, arguments)) {
      variant.draining.run(arguments);
    } else if (variant.watched_flags == 0 || !speculate(variant, arguments)) {
      variant.compute.run(arguments);
    }
    if (!visit.ends_sum) return;
    if (step_.packed_[kOutput]) {
      for (int part = 1; part < step_.state_parts_; ++part)
        arguments.operands[part] = buffer(kOutput) + part * step_.buffers_.plane_bytes;
      copy(streams ? variant.streaming : variant.copies[kOutput], arguments, buffer(kOutput),
           written);
    }
    if (variant.drained_bytes > 0) {
      drain_.hold(written, output, variant.non_temporal_copy.contiguous_bytes());
      turn_ = step_.buffers_.copy_bytes - turn_;
    } else if (step_.buffers_.copy_offset) {
      variant.non_temporal_copy.run(written, output);
    }
  }

 private:
  using Need = BlockTriangle::Need;

  /// The block that a buffer was filled for, with only the edges that bear on it.
  struct Source {
    Offsets offsets;
    unsigned edges;
  };

  [[nodiscard]] Need need_at(const BlockPlace& place) const {
    return addresses_.triangle != nullptr ? addresses_.triangle->need_at(place) : Need::all;
  }

  [[nodiscard]] BlockTask balanced(const BlockTask& task) const {
    return addresses_.triangle != nullptr ? addresses_.triangle->balanced(task) : task;
  }

  /// False if the block must run again, with care.
  bool speculate(const Variant& variant, NestArguments& arguments) {
    const std::int64_t saved = arguments.accumulate != 0 && step_.state_parts_ > 1
                                   ? step_.state_parts_ * step_.buffers_.plane_bytes
                                   : 0;
    std::copy_n(buffer(kOutput), saved, buffer(kOutput) + saved);
    if (watch_.run(variant.speculative, arguments, variant.watched_flags)) return true;
    std::copy_n(buffer(kOutput) + saved, saved, buffer(kOutput));
    return false;
  }

  [[nodiscard]] BlockPlace place_of_row(std::int64_t row, std::int64_t part) const {
    BlockPlace place = step_.grid_.outer.at(row);
    place.offsets[kOutput] += part * step_.part_bytes_;
    return place;
  }

  [[nodiscard]] BlockPlace first_place(const BlockTask& task) const {
    const BlockGrid& grid = step_.grid_;
    return place_of_row(task.begin / grid.inner.size(), task.part) +
           grid.reduced.at(task.first_term) + grid.inner.at(task.begin % grid.inner.size());
  }

  [[nodiscard]] std::byte* buffer(int operand) const {
    return buffers_ + step_.buffers_.offsets[operand];
  }

  /// Auxiliary inputs count too: an input whose elements overlap can have one offset in two blocks.
  [[nodiscard]] bool holds(int input, const Source& share) const {
    const Source& held = in_buffers_[input];
    const auto is_same = [&](int n) { return held.offsets[n] == share.offsets[n]; };
    return (filled_ >> input & 1U) != 0 && held.edges == share.edges && is_same(input) &&
           std::ranges::all_of(step_.auxiliaries_[input], is_same);
  }

  /// The auxiliary inputs' pointers are those of the block.
  static void copy(const BoundNest& nest, const NestArguments& block, const std::byte* from,
                   const std::byte* to) {
    NestArguments arguments;
    arguments.operands = block.operands;
    arguments.operands[0] = from;
    arguments.operands[kOutput] = to;
    nest.run(arguments);
  }

  const BlockedStep& step_;
  const Addresses& addresses_;
  runtime::Member* member_;
  std::byte* buffers_ = nullptr;
  double share_done_ = 0;
  unsigned filled_ = 0;
  FlagWatch watch_;
  Drain drain_;
  std::int64_t turn_ = 0;  // where the next block goes, of the two buffers that drain in turn
  std::array<Source, kOutput> in_buffers_;  // left unset: clearing it would slow small calls
};

BlockedStep::BlockedStep(const Formula& ordered, const Offsets& origin, const Schedule& schedule,
                         std::int64_t part_bytes, const Formula* whole)
    : inputs_(ordered.read_inputs()),
      swapped_(schedule.layout.swapped),
      origin_(origin),
      packed_(schedule.layout.packed),
      state_parts_(ordered.state_parts()),
      unaligned_bits_(schedule.layout.streamed_unit - 1),
      triangle_(BlockTriangle::find(ordered, schedule, part_bytes, whole)),
      grid_(schedule, &ordered, triangle_ ? triangle_->slopes() : std::span<const std::int64_t>()),
      tasks_(schedule, grid_),
      part_bytes_(part_bytes),
      seconds_(schedule.traversal.cycles / tuning::kCyclesPerSecond),
      has_one_block_(grid_.outer.size() == 1 && grid_.reduced.size() == 1 &&
                     grid_.inner.size() == 1),
      is_brief_(has_one_block_ ||
                (tasks_.threads() == 1 && schedule.traversal.cycles < tuning::kBriefStepCycles)) {
  for (const int input : inputs_) {
    auxiliaries_[input] = ordered.hosted_by(input);
    if (!schedule.layout.fetched[input].is_empty()) fetched_.add(input);
    packed_[input] = schedule.layout.copies(input);
    if (schedule.layout.prepacked[input]) origin_[swapped_ && input < 2 ? 1 - input : input] = 0;
  }
}

template <class Bind>
void BlockedStep::add_variants(const Schedule& schedule, const Buffers& buffers, const Bind& bind) {
  buffers_ = buffers.places;
  const unsigned count = 1U << grid_.ragged_loops.size();
  variants_.reserve(count);
  variants_.push_back(bind(schedule.block, 0));
  for (unsigned edges = 1; edges < count; ++edges) {
    std::vector<std::int64_t> block = schedule.block;
    for (std::size_t bit = 0; bit < grid_.ragged_loops.size(); ++bit) {
      if ((edges >> bit & 1U) == 0) continue;
      const int n = grid_.ragged_loops[bit];
      block[n] = schedule.layout.loops[n].extent % block[n];
      for (const int input : inputs_) {
        if (packed_[input] && buffers.shapes[input].strides[n] != 0)
          input_edges_[input] |= 1U << bit;
      }
    }
    variants_.push_back(bind(block, edges));
  }
  if (triangle_) triangle_->weigh_blocks(grid_, tasks_);
}

BlockedStep::BlockedStep(const Formula& formula, const Offsets& origin, const Schedule& schedule,
                         std::int64_t part_bytes, const Target& target, const Formula* whole)
    : BlockedStep(schedule.layout.swapped ? formula.swapped() : formula, origin, schedule,
                  part_bytes, whole) {
  const Formula ordered = swapped_ ? formula.swapped() : formula;
  const Buffers buffers(ordered, schedule);
  add_own_kernels(ordered, schedule, buffers, target, [&](Block block) {
    return make_block_nests(ordered, schedule, buffers.shapes, block, target);
  });
}

BlockedStep::BlockedStep(const SharedKernels& kernels, std::span<const Loop> problem,
                         const Offsets& origin, const Schedule& schedule, std::int64_t part_bytes,
                         const Target& target)
    : BlockedStep(kernels.formula, origin, schedule, part_bytes, kernels.whole.get()) {
  add_own_kernels(kernels.formula, schedule, kernels.buffers, target, [&](Block block) {
    return kernels.specialise(problem, schedule, block, target);
  });
}

void BlockedStep::add_own_kernels(const Formula& ordered, const Schedule& schedule,
                                  const Buffers& buffers, const Target& target,
                                  const std::function<BlockNests(Block)>& nests_for) {
  add_variants(schedule, buffers, [&](Block block, unsigned edges) {
    BlockNests nests = nests_for(block);
    if (edges == 0) {
      prefetches_ = plan_prefetches(schedule, ordered, nests.compute, !has_one_block_);
      description_ = describe_schedule(schedule, nests.compute);
      if (triangle_)
        description_ += triangle_->is_mirrored() ? ", one triangle if the factors are one array"
                                                 : ", one triangle";
    }
    return bind(std::move(nests), schedule.layout, buffers, block, target);
  });
}

BlockedStep::BlockedStep(const SharedKernels& kernels, std::span<const Loop> problem,
                         const Offsets& origin, const Schedule& schedule, std::int64_t part_bytes)
    : BlockedStep(kernels.formula, origin, schedule, part_bytes, kernels.whole.get()) {
  add_variants(schedule, kernels.buffers, [&](Block block, unsigned /*edges*/) {
    const Dims sizes = in_problem_order(schedule.layout, block);
    Variant variant{.compute = kernels.compute.bind(problem, sizes),
                    .speculative = kernels.speculative.bind(problem, sizes),
                    .watched_flags = kernels.watched_flags};
    for (int operand = 0; operand < kOperands; ++operand) {
      if (packed_[operand]) variant.copies[operand] = kernels.copies[operand].bind(problem, sizes);
    }
    if (triangle_) {
      triangle_->add_variant(schedule.layout, kernels.buffers.shapes, block,
                             kernels.compute.emitted(), kernels.compute.loops_for(problem, sizes),
                             *kernels.made_for);
    }
    return variant;
  });
}

BlockedStep::Variant BlockedStep::bind(BlockNests nests, const Layout& layout,
                                       const Buffers& buffers, Block block, const Target& target) {
  Nest& compute = nests.compute;
  if (compute.count(prefetches_.prefetching.in_bodies) <= prefetches_.turns) {
    compute.prefetching = prefetches_.prefetching;
  }
  compute.prefetches_output =
      layout.strategy != Strategy::loops && !has_one_block_ && !layout.packed[kOutput] &&
      layout.writing == Writing::cached && compute.prefetching.entries[kOutput] == 0 &&
      compute.lane_loops == 1 &&
      compute.loops[0].strides[kOutput] == compute.formula.element_bytes(kOutput);
  if (layout.strategy != Strategy::loops) {
    fetch_auxiliaries_ahead(compute, layout, target);
    fetch_terms_ahead(compute, target);
  }
  for (const int input : inputs_) {
    std::optional<Nest>& copy = nests.copies[input];
    fetch_rows_ahead(copy ? *copy : compute, layout.cold_bytes[input], copy ? 0 : input, target);
  }
  announce_stores(compute, target);
  for (std::optional<Nest>& copy : nests.copies) {
    if (copy) announce_stores(*copy, target);
  }
  Variant variant;
  if (layout.writing == Writing::non_temporal &&
      stores_whole_units(nests.last(), layout.streamed_unit, target)) {
    Nest streaming = nests.last();
    streaming.streams = true;
    variant.streaming = BoundNest(std::move(streaming), target);
  }
  variant.watched_flags = nests.watched_flags;
  if (variant.watched_flags != 0) {
    Nest speculative = compute;
    speculative.is_speculative = true;
    variant.speculative = BoundNest(std::move(speculative), target);
  }
  if (nests.non_temporal_copy.contiguous_bytes() > 0 && !has_one_block_ &&
      !layout.packed[kOutput] && !compute.accumulates && variant.watched_flags == 0) {
    Nest draining = compute;
    draining.drains = true;
    variant.drained_bytes = count_drained_bytes(draining);
    variant.draining = BoundNest(std::move(draining), target);
  }
  if (triangle_)
    triangle_->add_variant(layout, buffers.shapes, block, compute, compute.loops, target);
  variant.compute = BoundNest(std::move(compute), target);
  for (int operand = 0; operand < kOperands; ++operand) {
    if (std::optional<Nest>& copy = nests.copies[operand])
      variant.copies[operand] = BoundNest(*std::move(copy), target);
  }
  variant.non_temporal_copy = std::move(nests.non_temporal_copy);
  return variant;
}

void BlockedStep::run(const void* const* inputs, void* output) const {
  Addresses call;
  Pointers& operands = call.operands = {};
  const auto exchanged = [&](int input) { return swapped_ && input < 2 ? 1 - input : input; };
  for (const int input : inputs_) {
    operands[exchanged(input)] = static_cast<const std::byte*>(inputs[input]) + origin_[input];
  }
  for (const int input : fetched_) {
    const int given = exchanged(input);
    call.next_tiles[input] =
        static_cast<const std::byte*>(inputs[planner::kMostInputs + given]) + origin_[given];
  }
  operands[kOutput] = static_cast<const std::byte*>(output) + origin_[kOutput];

  const auto address_of = [&](int input) {
    return static_cast<const std::byte*>(inputs[exchanged(input)]) + origin_[exchanged(input)];
  };
  const planner::Triangle::Pairing* const pairing =
      triangle_ ? triangle_->match(address_of) : nullptr;
  if (pairing == nullptr) return run_blocks(call);
  call.triangle = triangle_.get();
  run_blocks(call);
  triangle_->finish(*pairing, static_cast<std::byte*>(output) + origin_[kOutput], tasks_.threads());
}

inline void BlockedStep::run_blocks(const Addresses& call) const {
  if (!is_brief_) return run_on_team(call);
  Worker worker(*this, call, nullptr);
  static constexpr Worker::Visit kOnlyBlock;
  if (has_one_block_) return worker.run_block(kOnlyBlock, kOnlyBlock.place);
  for (std::int64_t n = 0; n < tasks_.count(); ++n) worker.run_task(n, tasks_.at(n));
}

void BlockedStep::run_on_team(const Addresses& call) const {
  runtime::Tasks shared(tasks_.groups(), tasks_.group_size(), tasks_.threads());
  std::vector<std::atomic<std::int64_t>> stages_done(tasks_.stages() > 1 ? tasks_.chains() : 0);
  runtime::run_team(
      tasks_.threads(),
      [&](runtime::Member& member) {
        Worker worker(*this, call, &member);
        runtime::Tasks::Taker taker(shared);
        while (const std::optional<std::int64_t> number = taker.take()) {
          const BlockTask task = tasks_.at(*number);
          // The stage before was handed out earlier, so some thread is at work on it.
          while (task.stage > 0 && stages_done[task.chain] < task.stage) {
            if (member.stopped()) return;
            std::this_thread::yield();
          }
          if (!worker.run_task(*number, task)) return;
          if (!stages_done.empty()) ++stages_done[task.chain];
        }
      },
      seconds_);
}

std::vector<const Kernel*> BlockedStep::kernels() const {
  std::vector<const Kernel*> all = {variants_[0].compute.kernel()};
  for (const BoundNest& copy : variants_[0].copies) {
    if (copy.kernel() != nullptr) all.push_back(copy.kernel());
  }
  return all;
}

std::vector<std::string> BlockedStep::code() const {
  std::vector<std::string> all;
  for (const Kernel* kernel : kernels()) {
    const std::span<const std::uint8_t> bytes = kernel->machine_code();
    if (!bytes.empty()) all.emplace_back(bytes.begin(), bytes.end());
  }
  return all;
}

}  // namespace einsmith::cpu
