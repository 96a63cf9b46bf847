#include "cpu/driver/split_step.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/driver/blocked_step.h"
#include "cpu/tuning.h"
#include "runtime/memory.h"

namespace einsmith::cpu {
namespace {

using core::Expression;
using Code = std::unique_ptr<const planner::CompiledStep>;

class SplitStep final : public planner::CompiledStep {
 public:
  SplitStep(Code parts, Code total, std::size_t inputs, int state_parts, std::int64_t bytes)
      : parts_(std::move(parts)),
        total_(std::move(total)),
        inputs_(inputs),
        state_parts_(state_parts),
        bytes_(bytes) {}

  void run(const void* const* inputs, void* output) const override {
    const std::shared_ptr<std::byte> workspace = runtime::allocate(bytes_);
    parts_->run(inputs, workspace.get());
    std::array<const void*, kOutput> with_sums = {};
    std::copy_n(inputs, inputs_, with_sums.begin());
    std::fill_n(with_sums.begin(), state_parts_, workspace.get());
    total_->run(with_sums.data(), output);
  }

  [[nodiscard]] std::string describe() const override { return parts_->describe(); }
  [[nodiscard]] std::vector<std::string> code() const override {
    std::vector<std::string> all = parts_->code();
    for (std::string& kernel : total_->code()) all.push_back(std::move(kernel));
    return all;
  }
  [[nodiscard]] std::int64_t workspace_bytes() const override { return bytes_; }

 private:
  Code parts_;
  Code total_;
  std::size_t inputs_;
  int state_parts_;
  std::int64_t bytes_;
};

std::int64_t count_parts(const Schedule& schedule) {
  return std::min(schedule.traversal.parts, BlockGrid(schedule).reduced.size());
}

/// Of one part's totals, or of one plane of its states.
std::int64_t plane_bytes_of(const Problem& problem) {
  std::int64_t bytes = size_of(problem.formula.compute_type());
  for (const int n : memory_order(problem.loops, kOutput)) bytes *= problem.loops[n].extent;
  return round_up(bytes, tuning::kLineBytes);
}

/// Single precision is joined in double, and double with compensation, part by part.
Formula joining_totals(Formula formula) {
  const DType compute = formula.compute_type();
  const DType wide = core::in_double_precision(compute);
  formula.drop_terms();
  formula.inputs[0] = {compute, Expression::identity(compute).as(wide)};
  formula.combine = Expression::identity(wide);
  formula.write = Expression::identity(wide).as(compute).then(formula.write);
  formula.keeps_order = wide == compute && formula.is_compensated();
  if (!formula.keeps_order) formula.summation = planner::Summation::plain;
  return formula;
}

}  // namespace

std::int64_t bytes_of_parts(const Problem& problem, const Schedule& schedule) {
  std::int64_t bytes = 0;
  if (schedule.traversal.parts == 1) return bytes;
  const bool overflows = __builtin_mul_overflow(
      count_parts(schedule), plane_bytes_of(problem) * problem.formula.state_parts(), &bytes);
  return overflows ? std::numeric_limits<std::int64_t>::max() : bytes;
}

Split::Split(const Problem& problem, const Schedule& schedule)
    : partial(problem.formula),
      joining(partial.has_state() ? partial.merging_states() : joining_totals(partial)),
      part_bytes(partial.state_parts() * plane_bytes_of(problem)),
      bytes_(bytes_of_parts(problem, schedule)),
      planes_(partial.state_parts()),
      auxiliaries_(partial.hosted_by(kOutput)),
      strides_(schedule.block.size()) {
  runtime::require_memory(bytes_);
  partial.pack(kOutput);
  if (partial.has_state()) partial.state_pitch = part_bytes / planes_;
  // Partial sums lie densely in the output's order, so what was contiguous still is.
  std::int64_t stride = size_of(partial.compute_type());
  for (const int n : memory_order(schedule.layout.loops, kOutput)) {
    strides_[n] = stride;
    stride *= schedule.layout.loops[n].extent;
  }
}

std::vector<Loop> Split::redirect(Schedule& schedule) const {
  std::vector<Loop> joined;
  for (const int n : memory_order(schedule.layout.loops, kOutput)) {
    Loop& loop = schedule.layout.loops[n];
    joined.push_back({loop.extent, from_to(strides_[n], loop.strides[kOutput])});
    for (const int auxiliary : auxiliaries_) {
      joined.back().strides[auxiliary] = loop.strides[auxiliary];
      // The parts read no position of the epilogue's, but may skip what its bound discards.
      if (!joining.inputs[auxiliary].is_position) loop.strides[auxiliary] = 0;
    }
    loop.strides[kOutput] = strides_[n];
  }
  joined.push_back({count_parts(schedule), from_to(part_bytes, 0), true});
  for (Loop& loop : joined) std::fill_n(loop.strides.begin(), planes_, loop.strides[0]);
  merge_loops(joined);
  schedule.layout.writing = Writing::cached;
  return joined;
}

Offsets Split::origin_of_parts(Offsets origin) {
  origin[kOutput] = 0;
  return origin;
}

Offsets Split::origin_of_join(Offsets origin) const {
  for (int plane = 0; plane < planes_; ++plane) origin[plane] = plane * (part_bytes / planes_);
  return origin;
}

Code Split::chain(Code parts, Code join) const {
  return std::make_unique<SplitStep>(std::move(parts), std::move(join), partial.inputs.size(),
                                     planes_, bytes_);
}

Code compile_schedule(const Problem& problem, Schedule schedule, const Target& target) {
  if (schedule.traversal.parts == 1) {
    return std::make_unique<BlockedStep>(problem.formula, problem.origin, schedule, 0, target);
  }
  const Split split(problem, schedule);
  Problem total = {split.joining};
  total.loops = split.redirect(schedule);
  total.origin = split.origin_of_join(problem.origin);
  const Schedule adding = choose_schedule(total, target, {schedule.threads, std::nullopt, false});
  Code parts = std::make_unique<BlockedStep>(split.partial, Split::origin_of_parts(problem.origin),
                                             schedule, split.part_bytes, target, &problem.formula);
  return split.chain(std::move(parts),
                     std::make_unique<BlockedStep>(total.formula, total.origin, adding, 0, target));
}

}  // namespace einsmith::cpu
