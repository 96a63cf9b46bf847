#include "api/compiled_steps.h"

#include <algorithm>

#include "runtime/interrupt.h"

namespace einsmith::api {

CompiledSteps::CompiledSteps(const planner::Plan& plan, const Engine& engine,
                             std::optional<std::int64_t> memory_limit) {
  const cpu::Backend all_threads(*engine.target, engine.threads, engine.forced);
  const cpu::Backend one_thread(*engine.target, 1, engine.forced);
  entries_.reserve(plan.steps.size());
  for (const planner::PlannedStep& planned : plan.steps) {
    if (!entries_.empty()) runtime::check_interrupt();
    Entry& entry = entries_.emplace_back(
        compile(plan, planned, planned.on_one_thread ? one_thread : all_threads));
    if (planned.on_one_thread) {
      entry.own_bytes *= engine.threads;
    } else if (memory_limit && entry.own_bytes > 0 &&
               entry.own_bytes > *memory_limit - plan.workspace_bytes) {
      entry = compile(plan, planned, one_thread);
    }
  }
}

CompiledSteps::Entry CompiledSteps::compile(const planner::Plan& plan,
                                            const planner::PlannedStep& planned,
                                            const planner::Backend& backend) {
  Entry entry;
  entry.variants.push_back(backend.compile(planned.step));
  for (unsigned edges = 1; edges < 1U << planned.edges.size(); ++edges) {
    planner::Step step = planned.step;
    for (std::size_t n = 0; n < planned.edges.size(); ++n) {
      const planner::Cut& cut = plan.cuts[planned.edges[n].cut];
      if ((edges >> n & 1U) != 0) step.extents[planned.edges[n].loop] = cut.extent % cut.block;
    }
    entry.variants.push_back(backend.compile(step));
  }
  for (const auto& variant : entry.variants) {
    entry.own_bytes = std::max(entry.own_bytes, variant->workspace_bytes());
  }
  return entry;
}

}  // namespace einsmith::api
