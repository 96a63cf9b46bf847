#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/sharing.h"

namespace einsmith::sparse {

/// The row at which so much work is done, where each entry and each row is one. It never falls as
/// the work rises, and goes from 0 to `rows`, whatever lies between the first start and the last.
template <class Index>
std::int64_t row_at(const Index* starts, std::int64_t rows, std::int64_t work) {
  if (work == 0) return 0;
  if (work == starts[rows] + rows) return rows;
  std::int64_t low = 0;
  for (std::int64_t high = rows; low < high;) {
    const std::int64_t middle = (low + high) / 2;
    starts[middle] < work - middle ? low = middle + 1 : high = middle;
  }
  return low;
}

/// Calls `task(first, last)` on runs of rows that hold about equal numbers of entries, on several
/// threads. `starts` goes from 0 to the number of entries. An entry takes about `cost` nanoseconds,
/// and so does a row.
template <class Index, class Task>
void share_rows(const Index* starts, std::int64_t rows, std::int64_t cost, const Task& task) {
  constexpr std::int64_t kNanosecondsOfChunk = 1 << 12;
  constexpr std::int64_t kMostChunks = 1 << 8;
  const std::int64_t work = starts[rows] + rows;
  runtime::share_chunks(
      work,
      std::max(core::divide_up(kNanosecondsOfChunk, std::max<std::int64_t>(cost, 1)),
               work / kMostChunks),
      [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t first = row_at(starts, rows, begin);
        const std::int64_t last = row_at(starts, rows, end);
        if (first < last) task(first, last);
      });
}

/// Calls `visit(n, indices[n])` until it gives false. It reads two indices before either is used:
/// a CPU may hold back each load until it knows the addresses of all earlier stores.
template <class Index, class Visit>
bool visit_indices(const Index* indices, std::int64_t begin, std::int64_t end, const Visit& visit) {
  std::int64_t n = begin;
  for (; n + 1 < end; n += 2) {
    const std::int64_t first = indices[n];
    std::int64_t second = indices[n + 1];
    asm volatile("" : "+r"(second));  // or the compiler moves the load down
    if (!visit(n, first) || !visit(n + 1, second)) return false;
  }
  return n >= end || visit(n, indices[n]);
}

}  // namespace einsmith::sparse
