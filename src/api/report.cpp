#include "api/report.h"

#include "core/message.h"

namespace einsmith::api {
namespace {

using core::concat;

/// Such as "tiles of 48 in c, 1 in h"; empty if `numbers` has no cut of that kind.
std::string describe_cuts(const planner::Plan& plan, const std::vector<int>& numbers, bool slices) {
  std::string text;
  for (const int cut : numbers) {
    if ((cut < plan.slice_cuts) != slices) continue;
    text += text.empty() ? (slices ? "slices of " : "tiles of ") : ", ";
    text += concat(plan.cuts[cut].block, " in ", plan.cut_labels[cut]);
  }
  return text;
}

std::string describe_loops(const planner::Plan& plan, const planner::PlannedStep& step) {
  const std::string slices = describe_cuts(plan, step.cuts, true);
  const std::string tiles = describe_cuts(plan, step.cuts, false);
  return concat(slices, slices.empty() || tiles.empty() ? "" : "; ", tiles);
}

}  // namespace

std::vector<StepInfo> list_steps(const Executable& executable) {
  const planner::Plan& plan = executable.plan();
  std::vector<StepInfo> steps;
  for (std::size_t n = 0; n < plan.steps.size(); ++n) {
    const planner::PlannedStep& planned = plan.steps[n];
    const planner::Step& step = planned.step;
    steps.push_back({.formula = planned.formula,
                     .kernel = executable.steps().at(n).describe(),
                     .inputs = planned.sources,
                     .shape = Dims(std::span(step.extents).first(step.kept)),
                     .strides = Dims(std::span(step.output.strides).first(step.kept)),
                     .loops = describe_loops(plan, planned),
                     .runs = planned.runs,
                     .flops = planned.flops,
                     .bytes = planned.bytes,
                     .workspace_bytes = planned.workspace_bytes + executable.steps().own_bytes(n)});
  }
  return steps;
}

std::vector<StepCode> list_code(const Executable& executable, Engine engine,
                                std::string_view target) {
  const cpu::Target* const own = engine.target;
  engine.target = cpu::find_target(target.empty() ? own->name : target);
  if (engine.target == nullptr || engine.target->language.empty()) {
    core::fail(ErrorCode::unsupported, "the target '", target.empty() ? own->name : target, "' ",
               engine.target == nullptr ? "is not in this build" : "generates no code",
               "; choose one of ", cpu::list_generating_targets());
  }
  const CompiledSteps steps =
      engine.target == own ? executable.steps() : CompiledSteps(executable.plan(), engine, {});
  std::vector<StepCode> all;
  for (std::size_t n = 0; n < executable.plan().steps.size(); ++n) {
    all.push_back(
        {steps.at(n).describe(), std::string(engine.target->language), steps.at(n).code()});
  }
  return all;
}

std::string explain(const Executable& executable) {
  const planner::Plan& plan = executable.plan();
  std::string text;
  for (const planner::Result& result : plan.results) {
    text += concat("result", plan.results.size() > 1 ? " " + result.name : "", ": ", result.dtype,
                   ", shape ", result.shape, ", strides ", result.strides,
                   plan.result_is_view ? ", a view of the operand\n" : "\n");
  }
  text += concat("cost: ", executable.flops(), " flops, ", executable.workspace_bytes(),
                 " bytes of workspace",
                 plan.slice_cuts > 0 ? concat(", ", executable.num_slices(), " slices\n") : "\n");
  for (int n = 0; const StepInfo& step : list_steps(executable)) {
    text += concat("step ", n++, ": ", step.formula, "\n  ", step.flops, " flops, ", step.bytes,
                   " bytes; ", step.kernel, "\n  writes shape ", step.shape, ", strides ",
                   step.strides, "; ", step.workspace_bytes, " bytes of workspace in use\n");
    if (step.runs > 1) text += concat("  runs ", step.runs, " times, on ", step.loops, "\n");
  }
  return text;
}

}  // namespace einsmith::api
