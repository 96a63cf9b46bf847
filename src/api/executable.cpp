#include "api/executable.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/message.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/progress.h"
#include "runtime/workspace.h"

namespace einsmith::api {
namespace {

const planner::Plan& affordable(const planner::Plan& plan) {
  std::size_t needed = plan.workspace_bytes;
  for (const planner::Result& result : plan.results) {
    if (result.is_new && !plan.result_is_view) needed += result.bytes;
    try {
      runtime::require_memory(needed);
    } catch (const Error& error) {
      core::fail(error.code(), "for a result of shape ", result.shape, " and dtype ", result.dtype,
                 " and a workspace of ", plan.workspace_bytes, " bytes, ", error.what());
    }
  }
  return plan;
}

}  // namespace

Executable::Executable(planner::Plan plan, const Engine& engine,
                       std::optional<std::int64_t> memory_limit)
    : plan_(std::move(plan)), steps_(affordable(plan_), engine, memory_limit) {}

Tensor Executable::new_result(std::size_t number) const {
  const planner::Result& result = plan_.results[number];
  std::shared_ptr<std::byte> memory = runtime::allocate(result.bytes);
  void* data = memory.get();
  return Tensor::borrow(data, result.dtype, result.shape, result.strides, std::move(memory));
}

inline bool Executable::is_plain() const {
  return plan_.loops.empty() && !plan_.strips_exponent && !plan_.result_is_view &&
         !runtime::has_progress_scope();
}

inline void Executable::run_plainly(std::span<const Tensor> arguments,
                                    std::span<const Tensor> results) const {
  const runtime::Workspace workspace(plan_.workspace_bytes);
  const Memory memory{arguments, workspace.data(), results};
  for (std::size_t n = 0; n < plan_.steps.size(); ++n) {
    if (n > 0) runtime::check_interrupt();  // many short steps make a long call too
    const planner::PlannedStep& planned = plan_.steps[n];
    std::array<const void*, planner::kMostInputs> inputs{};
    std::ranges::transform(planned.inputs, inputs.begin(),
                           [&](const planner::Place& place) { return memory.address(place); });
    steps_.at(n).run(inputs.data(), memory.address(planned.output));
  }
}

Tensor Executable::run(const Call& call) const {
  if (!is_plain()) return run(call, {});
  call.check_memory();
  Tensor result = call.out != nullptr ? *call.out : new_result(0);
  run_plainly(call.operands, {&result, 1});
  return result;
}

std::vector<Tensor> Executable::run(const ProgramCall& call, const RunOptions& options) const {
  call.check_memory(plan_);
  std::vector<Tensor> results;
  results.reserve(plan_.results.size());
  for (std::size_t n = 0; n < plan_.results.size(); ++n) {
    const Tensor* destination = call.destination(n);
    results.push_back(destination != nullptr ? *destination : new_result(n));
  }
  if (is_plain() && options.seconds == nullptr) {
    run_plainly(call.arguments, results);
    return results;
  }
  const runtime::ProgressOfCall progress;
  const runtime::Workspace workspace(plan_.workspace_bytes);
  run_plan(plan_, steps_, {call.arguments, workspace.data(), results}, options, progress);
  progress.finish();
  return results;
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
    return call.operands[0].view(plan_.results[0].shape, plan_.results[0].strides);
  }
  Tensor result = call.out != nullptr ? *call.out : new_result(0);
  const runtime::Workspace workspace(plan_.workspace_bytes);
  run_plan(plan_, steps_, {call.operands, workspace.data(), {&result, 1}}, options, progress);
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
