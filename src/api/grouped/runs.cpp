#include "api/grouped/runs.h"

#include <cstdint>
#include <vector>

#include "api/cache/tuning.h"
#include "runtime/interrupt.h"
#include "runtime/sharing.h"

namespace einsmith::api {

void share_runs(std::span<const RunOfContractions> runs,
                const std::function<void(std::size_t)>& work_on) {
  std::vector<std::size_t> shared;
  shared.reserve(runs.size());
  std::vector<std::size_t> tasks = {0};
  double in_task = 0;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].takes_all_threads) {
      runtime::check_interrupt();
      work_on(run);
      continue;
    }
    shared.push_back(run);
    in_task += runs[run].work;
    if (in_task < tuning::kWorkOfGroupedTask) continue;
    tasks.push_back(shared.size());
    in_task = 0;
  }
  if (in_task > 0) tasks.push_back(shared.size());
  const std::int64_t count = std::ssize(tasks) - 1;
  const auto run_task = [&](std::int64_t task) {
    for (std::size_t n = tasks[task]; n < tasks[task + 1]; ++n) work_on(shared[n]);
  };
  if (count == 0) return;
  if (count == 1) return run_task(0);
  runtime::share(runtime::threads_for(static_cast<double>(count)), count, run_task);
}

}  // namespace einsmith::api
