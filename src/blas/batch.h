#pragma once

#include "blas/checks.h"
#include "blas/sharing.h"
#include "blas/tuning.h"

namespace einsmith::blas {

template <class Batch>
void check_batch(const char* name, const Batch& batch, Index count) {
  check_dense(name, batch.form);
  require_equal("the length of one batch", std::ssize(batch.data), "that of another", count);
  if (count == 0 || is_empty(batch.form)) return;
  check_memory(name, batch[0]);
  if (std::ranges::find(batch.data, nullptr) != batch.data.end()) refuse_null(name);
}

/// Calls `task` with parts of a batch, each a multiple of `unit`, where one matrix takes so many
/// multiply-adds. Matrices that are too few to share out are each left to all threads.
template <class T, class Task>
void share_batch(Index count, Index unit, double terms, const Task& task) {
  constexpr double kFmasForEachCall = 60;
  constexpr Index kTasksPerThread = 8;
  const double each = terms * geometry<T>().fmas_per_term + kFmasForEachCall;
  const double work = each * static_cast<double>(count) / tuning::kVectorFmasPerThread;
  const int threads = threads_for(work);
  const Index units = divide_up(count, unit);
  if (work < 2 || units < threads) return task(Range{0, count});
  const Index tasks = std::min({units, threads * kTasksPerThread, static_cast<Index>(work)});
  share(threads, tasks, [&](Index n) { task(part_of({0, count}, n, tasks, unit)); });
}

}  // namespace einsmith::blas
