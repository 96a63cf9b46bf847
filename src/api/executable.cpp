#include "api/executable.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/message.h"
#include "core/strides.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/progress.h"
#include "runtime/workspace.h"

namespace einsmith::api {

Executable::Executable(planner::Plan plan, bool allocates_result, const Engine& engine,
                       std::optional<std::int64_t> memory_limit)
    : plan_(std::move(plan)),
      result_bytes_(checked_result_bytes(allocates_result)),
      steps_(plan_, engine, memory_limit) {}

std::int64_t Executable::checked_result_bytes(bool allocates_result) const {
  const std::int64_t bytes = core::dense_bytes("a result", plan_.result.shape, plan_.result.dtype);
  const std::size_t new_bytes = allocates_result && !plan_.result_is_view ? bytes : 0;
  try {
    runtime::require_memory(new_bytes + plan_.workspace_bytes);
  } catch (const Error& error) {
    core::fail(error.code(), "for a result of shape ", plan_.result.shape, " and dtype ",
               plan_.result.dtype, " and a workspace of ", plan_.workspace_bytes, " bytes, ",
               error.what());
  }
  return bytes;
}

Tensor Executable::new_result() const {
  std::shared_ptr<std::byte> memory = runtime::allocate(result_bytes_);
  void* data = memory.get();
  return Tensor::borrow(data, plan_.result.dtype, plan_.result.shape, plan_.result_strides,
                        std::move(memory));
}

Tensor Executable::run(const Call& call) const {
  if (!plan_.loops.empty() || plan_.strips_exponent || plan_.result_is_view ||
      runtime::has_progress_scope()) {
    return run(call, {});
  }
  // The same as below, without what would cost a small call its speed.
  call.check_memory();
  Tensor result = call.out != nullptr ? *call.out : new_result();
  const runtime::Workspace workspace(plan_.workspace_bytes);
  const Memory memory{call.operands, workspace.data(), result.data()};
  for (std::size_t n = 0; n < plan_.steps.size(); ++n) {
    if (n > 0) runtime::check_interrupt();  // many short steps make a long call too
    const planner::PlannedStep& planned = plan_.steps[n];
    std::array<const void*, 2> inputs{};
    std::ranges::transform(planned.inputs, inputs.begin(),
                           [&](const planner::Place& place) { return memory.address(place); });
    steps_.at(n).run(inputs.data(), memory.address(planned.output));
  }
  return result;
}

Tensor Executable::run(const Call& call, const RunOptions& options) const {
  call.check_memory();
  if (plan_.strips_exponent != (options.exponent != nullptr)) {
    core::fail(ErrorCode::invalid_argument,
               "strip_exponent is for Plan::run_scaled, and neither goes without the other");
  }
  const runtime::ProgressOfCall progress;
  if (plan_.result_is_view) {
    progress.finish();
    return call.operands[0].view(plan_.result.shape, plan_.result_strides);
  }
  Tensor result = call.out != nullptr ? *call.out : new_result();
  const runtime::Workspace workspace(plan_.workspace_bytes);
  run_plan(plan_, steps_, {call.operands, workspace.data(), result.data()}, options, progress);
  progress.finish();
  return result;
}

double Executable::flops() const {
  double total = 0;
  for (const planner::PlannedStep& planned : plan_.steps) total += planned.flops;
  return total;
}

std::int64_t Executable::workspace_bytes() const {
  std::int64_t own = 0;
  for (std::size_t n = 0; n < plan_.steps.size(); ++n) own = std::max(own, steps_.own_bytes(n));
  return plan_.workspace_bytes + own;
}

std::int64_t Executable::num_slices() const {
  std::int64_t count = 1;
  for (int cut = 0; cut < plan_.slice_cuts; ++cut) count *= plan_.cuts[cut].count();
  return count;
}

}  // namespace einsmith::api
