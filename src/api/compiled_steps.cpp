#include "api/compiled_steps.h"

#include <algorithm>
#include <map>

#include "planner/signature.h"
#include "runtime/interrupt.h"

namespace einsmith::api {
namespace {

// With fewer steps, looking for equal ones costs more than it saves.
constexpr std::size_t kManySteps = 16;

}  // namespace

class CompiledSteps::Compiler {
 public:
  Compiler(const planner::Plan& plan, const Engine& engine) : plan_(plan), engine_(engine) {}

  Entry compile(const planner::PlannedStep& planned, bool on_one_thread) {
    Entry entry;
    entry.variants.push_back(code_for(planned.step, on_one_thread));
    for (unsigned edges = 1; edges < 1U << planned.edges.size(); ++edges) {
      planner::Step step = planned.step;
      for (std::size_t n = 0; n < planned.edges.size(); ++n) {
        const planner::Cut& cut = plan_.cuts[planned.edges[n].cut];
        if ((edges >> n & 1U) != 0) step.extents[planned.edges[n].loop] = cut.extent % cut.block;
      }
      entry.variants.push_back(code_for(step, on_one_thread));
    }
    for (const Code& variant : entry.variants) {
      entry.own_bytes = std::max(entry.own_bytes, variant->workspace_bytes());
    }
    return entry;
  }

 private:
  Code code_for(const planner::Step& step, bool on_one_thread) {
    const cpu::Backend backend(*engine_.target, on_one_thread ? 1 : engine_.threads, engine_.forced,
                               engine_.rival);
    if (plan_.steps.size() < kManySteps) return backend.compile(step);
    Code& code = made_[planner::signature_of(step, on_one_thread)];
    if (!code) code = backend.compile(step);
    return code;
  }

  const planner::Plan& plan_;
  const Engine& engine_;
  std::map<planner::Signature, Code> made_;
};

CompiledSteps::CompiledSteps(const planner::Plan& plan, const Engine& engine,
                             std::optional<std::int64_t> memory_limit) {
  Compiler compiler(plan, engine);
  entries_.reserve(plan.steps.size());
  for (const planner::PlannedStep& planned : plan.steps) {
    if (!entries_.empty()) runtime::check_interrupt();
    Entry& entry = entries_.emplace_back(compiler.compile(planned, planned.on_one_thread));
    if (planned.on_one_thread) {
      entry.own_bytes *= engine.threads;
    } else if (memory_limit && entry.own_bytes > 0 &&
               entry.own_bytes > *memory_limit - plan.workspace_bytes) {
      entry = compiler.compile(planned, /*on_one_thread=*/true);
    }
  }
}

}  // namespace einsmith::api
