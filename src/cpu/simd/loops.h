#pragma once

// Plain loops over arrays, on several threads. The compiler vectorises each for the baseline and,
// on x86, for AVX2 too. Both give the same bits.

#include <cstdint>

#include "cpu/simd/dispatch.h"
#include "runtime/sharing.h"

namespace einsmith::cpu::simd {

#ifdef __x86_64__
template <class Task>
[[gnu::target("avx2,bmi,bmi2,popcnt"), gnu::flatten]] void run_with_avx2(const Task& task,
                                                                         std::int64_t begin,
                                                                         std::int64_t end) {
  task(begin, end);
}
#endif

/// As `runtime::share_chunks`. All that the task calls is inlined into it, so it should be small.
template <class Task>
void share_loop(std::int64_t count, std::int64_t chunk, const Task& task) {
  runtime::share_chunks(count, chunk, [&](std::int64_t begin, std::int64_t end) {
#ifdef __x86_64__
    if (level() != Level::baseline) return run_with_avx2(task, begin, end);
#endif
    task(begin, end);
  });
}

/// Calls `body` with each number below `count`, where a call takes about a nanosecond.
template <class Body>
void for_each_below(std::int64_t count, const Body& body) {
  share_loop(count, 1 << 15, [&](std::int64_t begin, std::int64_t end) {
    // No store can change a local copy, so what it has captured stays in registers.
    const Body own = body;
    for (std::int64_t n = begin; n < end; ++n) own(n);
  });
}

}  // namespace einsmith::cpu::simd
