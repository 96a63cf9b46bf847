#include "api/executable.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/message.h"
#include "core/strides.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"

namespace einsmith::api {

using core::concat;
using planner::Place;

Executable::Executable(planner::Plan plan, bool allocates_result, const planner::Backend& backend)
    : plan_(std::move(plan)),
      result_bytes_(core::dense_bytes("a result", plan_.result.shape, plan_.result.dtype)) {
  const std::size_t new_bytes = allocates_result && !plan_.result_is_view ? result_bytes_ : 0;
  try {
    runtime::require_memory(new_bytes + plan_.workspace_bytes);
  } catch (const Error& error) {
    core::fail(error.code(), "for a result of shape ", plan_.result.shape, " and dtype ",
               plan_.result.dtype, " and a workspace of ", plan_.workspace_bytes, " bytes, ",
               error.what());
  }
  for (const planner::PlannedStep& planned : plan_.steps) {
    if (!compiled_.empty()) runtime::check_interrupt();
    compiled_.push_back(backend.compile(planned.step));
  }
}

Tensor Executable::new_result() const {
  std::shared_ptr<std::byte> memory = runtime::allocate(result_bytes_);
  void* data = memory.get();
  return Tensor::borrow(data, plan_.result.dtype, plan_.result.shape, plan_.result_strides,
                        std::move(memory));
}

Tensor Executable::run(const Call& call) const {
  call.check_memory();
  if (plan_.result_is_view) return call.operands[0].view(plan_.result.shape, plan_.result_strides);

  Tensor result = call.out != nullptr ? *call.out : new_result();
  const std::shared_ptr<std::byte> workspace =
      plan_.workspace_bytes > 0 ? runtime::allocate(plan_.workspace_bytes) : nullptr;
  const auto address = [&](const Place& place) -> void* {
    if (place.kind == Place::Kind::argument) return call.operands[place.position].data();
    if (place.kind == Place::Kind::workspace) return workspace.get() + place.position;
    return result.data();
  };
  for (std::size_t n = 0; n < compiled_.size(); ++n) {
    if (n > 0) runtime::check_interrupt();  // many short steps make a long call too
    const planner::PlannedStep& planned = plan_.steps[n];
    std::array<const void*, 2> inputs{};
    std::ranges::transform(planned.inputs, inputs.begin(), address);
    compiled_[n]->run(inputs.data(), address(planned.output));
  }
  return result;
}

double Executable::flops() const {
  double total = 0;
  for (const planner::PlannedStep& planned : plan_.steps) total += planned.flops;
  return total;
}

std::int64_t Executable::workspace_bytes() const {
  std::int64_t within_steps = 0;
  for (const auto& step : compiled_) within_steps = std::max(within_steps, step->workspace_bytes());
  return plan_.workspace_bytes + within_steps;
}

std::string Executable::explain() const {
  std::string text =
      concat("result: ", plan_.result.dtype, ", shape ", plan_.result.shape, ", strides ",
             plan_.result_strides, plan_.result_is_view ? ", a view of the operand\n" : "\n",
             "cost: ", flops(), " flops, ", workspace_bytes(), " bytes of workspace\n");
  for (std::size_t n = 0; n < compiled_.size(); ++n) {
    const planner::PlannedStep& planned = plan_.steps[n];
    text += concat("step ", n, ": ", planned.formula, "\n  ", planned.flops, " flops; ",
                   compiled_[n]->describe(), "\n");
  }
  return text;
}

}  // namespace einsmith::api
