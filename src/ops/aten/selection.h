#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "cpu/simd/loops.h"
#include "runtime/buffer.h"

namespace einsmith::ops {

/// The numbers below a count that pass a test, as a bit each. The nth of them has the slot n. All
/// loops run on several threads.
class Selection {
 public:
  template <class Test>
  Selection(std::int64_t count, const Test& test) : Selection(count, test, 0) {}

  /// Those that begin a run: 0, and each that `differs` from the one before.
  template <class Test>
  static Selection of_runs(std::int64_t count, const Test& differs) {
    return {count, differs, 1};
  }

  [[nodiscard]] std::int64_t size() const { return before_.back(); }

  /// Calls `visit(slot, number)` for each that passed. Each chunk of them has its own copy of
  /// `visit`, which gets them in order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    cpu::simd::share_loop(count_, kChunk, [&](std::int64_t begin, std::int64_t end) {
      Visit own = visit;
      std::int64_t slot = before_[begin / kChunk];
      for (std::int64_t first = begin; first < end; first += 64) {
        if (words_[first / 64] == ~std::uint64_t{0}) {
          for (int n = 0; n < 64; ++n) own(slot + n, first + n);
          slot += 64;
          continue;
        }
        for (std::uint64_t word = words_[first / 64]; word != 0; word &= word - 1) {
          own(slot++, first + std::countr_zero(word));
        }
      }
    });
  }

  /// Calls `visit(run, number)` for every number, with the slot of the last that passed up to it.
  template <class Visit>
  void for_all_in_runs(const Visit& visit) const {
    cpu::simd::share_loop(count_, kChunk, [&](std::int64_t begin, std::int64_t end) {
      const Visit own = visit;
      std::int64_t run = before_[begin / kChunk] - 1;
      for (std::int64_t first = begin; first < end; first += 64) {
        std::uint64_t word = words_[first / 64];
        for (std::int64_t n = first; n < std::min(first + 64, end); ++n, word >>= 1) {
          run += static_cast<std::int64_t>(word & 1);
          own(run, n);
        }
      }
    });
  }

  /// The numbers that passed, and then the count.
  [[nodiscard]] runtime::Buffer<std::int64_t> starts() const {
    runtime::Buffer<std::int64_t> starts(size() + 1);
    for_each([to = starts.data()](std::int64_t slot, std::int64_t number) { to[slot] = number; });
    starts[size()] = count_;
    return starts;
  }

  /// For each slot, the distance to the next number that passed, or to the count.
  void write_lengths(std::int64_t* lengths) const {
    const runtime::Buffer<std::int64_t> all = starts();
    cpu::simd::for_each_below(size(), [lengths, start = all.data()](std::int64_t slot) {
      lengths[slot] = start[slot + 1] - start[slot];
    });
  }

 private:
  static constexpr std::int64_t kChunk = 1 << 15;

  /// The numbers below `passing` pass untested.
  template <class Test>
  Selection(std::int64_t count, const Test& test, std::int64_t passing)
      : count_(count),
        words_(core::divide_up(count, 64)),
        before_(core::divide_up(count, kChunk) + 1) {
    cpu::simd::share_loop(count, kChunk, [&](std::int64_t begin, std::int64_t end) {
      const Test own = test;
      std::int64_t total = 0;
      for (std::int64_t first = begin; first < end; first += 64) {
        std::array<std::uint8_t, 64> passes{};
        if (first >= passing && end - first >= 64) {
          // The fixed length lets the compiler vectorise it.
          for (int n = 0; n < 64; ++n) passes[n] = own(first + n);
        } else {
          for (std::int64_t n = first; n < std::min(first + 64, end); ++n) {
            passes[n - first] = n < passing || own(n);
          }
        }
        words_[first / 64] = packed(passes, total);
      }
      before_[begin / kChunk + 1] = total;
    });
    std::partial_sum(before_.begin(), before_.end(), before_.begin());
  }

  /// One product gathers eight bytes' bits in its top byte, and another adds bytes up there.
  static std::uint64_t packed(const std::array<std::uint8_t, 64>& passes, std::int64_t& total) {
    std::uint64_t word = 0;
    std::uint64_t sums = 0;
#pragma GCC unroll 8
    for (int part = 0; part < 8; ++part) {
      std::uint64_t bytes = 0;
      std::memcpy(&bytes, &passes[8 * part], 8);
      word |= bytes * 0x0102040810204080 >> 56 << (8 * part);
      sums += bytes;
    }
    total += static_cast<std::int64_t>(sums * 0x0101010101010101 >> 56);
    return word;
  }

  std::int64_t count_;
  runtime::Buffer<std::uint64_t> words_;
  std::vector<std::int64_t> before_;  // how many passed before each chunk, and in all
};

}  // namespace einsmith::ops
