#pragma once

#include <functional>

#include "blas/numbers.h"

namespace einsmith::blas {

int usable_threads();

/// How many threads so much work repays, as a multiple of what repays one. In a task it is 1.
inline int threads_for(double work) {
  return work < 2 ? 1 : static_cast<int>(std::min<double>(work, usable_threads()));
}

/// Calls `task` with each number below `tasks`, on so many threads. Throws if interrupted.
void share(int threads, Index tasks, const std::function<void(Index)>& task);

/// Whether the task that this thread works on should give up.
bool is_stopped();

/// How the work for each number changes along a range.
enum class Slope : std::uint8_t { level, rising, falling };

/// One of `parts` parts that hold equal work, and begin at multiples of `unit` from the start.
Range part_of(Range whole, Index part, Index parts, Index unit, Slope slope = Slope::level);

/// Calls `task` with one part of `whole` for each thread that `work` repays.
template <class Task>
void share_range(double work, Range whole, Index unit, const Task& task) {
  const int threads = threads_for(work);
  if (threads == 1) return task(whole);
  share(threads, threads, [&](Index n) {
    if (const Range part = part_of(whole, n, threads, unit); !part.empty()) task(part);
  });
}

}  // namespace einsmith::blas
