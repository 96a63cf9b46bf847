#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/schedule/cost.h"
#include "cpu/schedule/layout.h"

namespace einsmith::cpu {

/// Every choice about how a problem runs.
struct Schedule {
  Layout layout;
  std::vector<std::int64_t> box;
  Traversal traversal;
  int threads = 1;
};

struct ScheduleOptions {
  int threads = 1;  // at most
  std::optional<Strategy> forced;
  bool may_split = true;
  bool is_rough = false;  // a shorter search, for an estimate that will not be run
};

/// The best box of each layout that is expected to be within a factor `margin` of the best of all,
/// which comes first.
std::vector<Schedule> rank_schedules(const Problem& problem, const Target& target,
                                     const ScheduleOptions& options, double margin);

/// The layout and box that the cost model likes best. It depends on nothing but its arguments.
Schedule choose_schedule(const Problem& problem, const Target& target,
                         const ScheduleOptions& options);

}  // namespace einsmith::cpu
