#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace einsmith::api {

/// Contractions that write the same memory, and so follow each other.
struct RunOfContractions {
  double work = 0;  // roughly, in multiply-adds
  bool takes_all_threads = false;
};

/// Calls `work_on` with each run's number. Those that do not take all threads by themselves are put
/// together in tasks that repay one.
void share_runs(std::span<const RunOfContractions> runs,
                const std::function<void(std::size_t)>& work_on);

}  // namespace einsmith::api
