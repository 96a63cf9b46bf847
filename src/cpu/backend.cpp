#include "cpu/backend.h"

#include <utility>
#include <vector>

#include "cpu/schedule/paired_step.h"
#include "cpu/schedule/problem.h"
#include "cpu/schedule/schedule.h"
#include "cpu/schedule/small_step.h"
#include "cpu/schedule/split_step.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {

double Backend::seconds(const planner::Step& step) const {
  const Problem problem = simplify(step);
  if (problem.is_empty) return 0;
  return choose_schedule(problem, *target_,
                         {.threads = threads_, .forced = forced_, .is_rough = true})
             .traversal.cycles /
         tuning::kCyclesPerSecond;
}

std::unique_ptr<const planner::CompiledStep> Backend::compile(const planner::Step& step) const {
  if (target_->multiplies_pairs) {
    const std::optional<PairedStep> paired = pair_terms(step);
    if (paired && (forced_ || seconds(paired->step) < seconds(step))) {
      return with_unpaired_inputs(*paired, compile(paired->step));
    }
  }
  Problem problem = simplify(step);
  if (problem.is_empty) return std::make_unique<planner::EmptyStep>();
  if (!forced_ && is_small(problem)) return compile_small(std::move(problem), *target_);
  Schedule schedule = choose_schedule(problem, *target_, {threads_, forced_});
  if (rival_ > 0) {
    std::vector<Schedule> rivals = list_rivals(problem, *target_, schedule);
    if (rival_ <= std::ssize(rivals)) schedule = std::move(rivals[rival_ - 1]);
  }
  return compile_schedule(problem, std::move(schedule), *target_);
}

}  // namespace einsmith::cpu
