#pragma once

// Highway's vectorised quicksort, on all threads.

#include <cstdint>

#include "runtime/buffer.h"

namespace einsmith::cpu::simd {

/// In rising order.
void sort(const runtime::Buffer<std::uint32_t>& keys);
void sort(const runtime::Buffer<std::uint64_t>& keys);

/// Sorts the keys, which are at most `greatest`, and returns where each stood. Equal keys keep
/// their order.
runtime::Buffer<std::int64_t> sort_stably(const runtime::Buffer<std::uint64_t>& keys,
                                          std::uint64_t greatest);

}  // namespace einsmith::cpu::simd
