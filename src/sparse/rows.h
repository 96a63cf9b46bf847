#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/sharing.h"

namespace einsmith::sparse {

/// Calls `task(first, last)` on runs of rows that hold about equal numbers of entries, on several
/// threads. `starts` rises from 0. An entry takes about `cost` nanoseconds, and so does a row.
template <class Index, class Task>
void share_rows(const Index* starts, std::int64_t rows, std::int64_t cost, const Task& task) {
  const auto row_at = [&](std::int64_t work) {
    std::int64_t low = 0;
    for (std::int64_t high = rows; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      starts[middle] + middle < work ? low = middle + 1 : high = middle;
    }
    return low;
  };
  constexpr std::int64_t kNanosecondsOfChunk = 1 << 12;
  constexpr std::int64_t kMostChunks = 1 << 10;
  const std::int64_t work = starts[rows] + rows;
  runtime::share_chunks(
      work,
      std::max(core::divide_up(kNanosecondsOfChunk, std::max<std::int64_t>(cost, 1)),
               work / kMostChunks),
      [&](std::int64_t begin, std::int64_t end) {
        const std::int64_t first = row_at(begin);
        const std::int64_t last = row_at(end);
        if (first < last) task(first, last);
      });
}

}  // namespace einsmith::sparse
