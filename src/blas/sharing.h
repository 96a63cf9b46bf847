#pragma once

#include "blas/numbers.h"
#include "runtime/sharing.h"

namespace einsmith::blas {

using runtime::is_stopped;
using runtime::threads_for;
using runtime::usable_threads;

/// By reference, so that no closure is copied to the heap.
template <class Task>
void share(int threads, Index tasks, const Task& task) {
  runtime::share(threads, tasks, std::cref(task));
}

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
