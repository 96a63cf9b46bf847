#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/simd/loops.h"
#include "runtime/buffer.h"
#include "runtime/sharing.h"
#include "runtime/tasks.h"

namespace einsmith::sparse {

/// Sums in no order of the slots. Each thread has a table of its own, to which `add(begin, end,
/// table)` adds the terms of those entries. The first `slots` of the result hold the totals.
template <class Sum, class Add>
runtime::Buffer<Sum> scattered_sums(std::int64_t entries, std::int64_t slots, const Add& add) {
  const int parts = runtime::threads_for(
      static_cast<double>(entries) / static_cast<double>(std::max<std::int64_t>(slots, 1 << 14)));
  const std::int64_t spacing = core::round_up(slots, 16);  // no two tables share a cache line
  runtime::Buffer<Sum> tables(parts * spacing);
  runtime::share(parts, parts, [&](std::int64_t part) {
    Sum* const table = tables.data() + part * spacing;
    std::fill_n(table, slots, Sum{});
    add(runtime::share_start(entries, part, parts), runtime::share_start(entries, part + 1, parts),
        table);
  });
  for (int part = 1; part < parts; ++part) {
    cpu::simd::for_each_below(
        slots, [total = tables.data(), other = tables.data() + part * spacing](std::int64_t n) {
          total[n] += other[n];
        });
  }
  return tables;
}

}  // namespace einsmith::sparse
