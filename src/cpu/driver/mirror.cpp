#include "cpu/driver/mirror.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "core/rounding.h"
#include "cpu/tuning.h"
#include "runtime/tasks.h"
#include "runtime/team.h"

namespace einsmith::cpu {
namespace {

constexpr int kMirroredStrip = 128;  // shorter runs are too short for the CPU's prefetchers
constexpr double kMirroredElementCycles = 1.5;
constexpr double kMirroredInTask = 1 << 15;  // elements

/// Each element in vectors of 16 bytes, which every CPU has.
template <class Part, int kParts, bool kConjugates>
struct MirroredElement {
  static constexpr int kBytes = sizeof(Part) * kParts;
  static constexpr int kLanes = kBytes < 4 ? 1 : 16 / kBytes;

  static void copy(const std::byte* from, std::byte* to) {
    std::array<Part, kParts> parts;
    std::memcpy(parts.data(), from, kBytes);
    if constexpr (kConjugates) parts[1] = 0 - parts[1];  // a sum that cancels is +0 on both sides
    std::memcpy(to, parts.data(), kBytes);
  }

  /// A square of `kLanes` rows.
  static void transpose(const std::byte* from, const std::int64_t* from_rows, std::byte* to,
                        const std::int64_t* to_rows) {
    using Vector [[gnu::vector_size(16)]] = float;
    std::array<Vector, 4> v;
    for (int n = 0; n < kLanes; ++n) std::memcpy(&v[n], from + from_rows[n], 16);
    if constexpr (kLanes == 4) {
      v = {__builtin_shufflevector(v[0], v[1], 0, 4, 1, 5),
           __builtin_shufflevector(v[2], v[3], 0, 4, 1, 5),
           __builtin_shufflevector(v[0], v[1], 2, 6, 3, 7),
           __builtin_shufflevector(v[2], v[3], 2, 6, 3, 7)};
    }
    for (int n = 0; n < kLanes; n += 2) {
      const Vector low = __builtin_shufflevector(v[n], v[n + 1], 0, 1, 4, 5);
      const Vector high = __builtin_shufflevector(v[n], v[n + 1], 2, 3, 6, 7);
      std::memcpy(to + to_rows[n], &low, 16);
      std::memcpy(to + to_rows[n + 1], &high, 16);
    }
  }
};

template <class Visit>
void with_mirrored_element(DType dtype, bool conjugates, const Visit& visit) {
  if (conjugates && dtype == DType::c64) return visit(MirroredElement<float, 2, true>());
  if (conjugates) return visit(MirroredElement<double, 2, true>());
  switch (size_of(dtype)) {
    case 1:
      return visit(MirroredElement<std::uint8_t, 1, false>());
    case 2:
      return visit(MirroredElement<std::uint16_t, 1, false>());
    case 4:
      return visit(MirroredElement<std::uint32_t, 1, false>());
    case 8:
      return visit(MirroredElement<std::uint64_t, 1, false>());
    default:
      return visit(MirroredElement<std::uint64_t, 2, false>());
  }
}

}  // namespace

/// Where some consecutive rows begin, and the columns of the same numbers.
struct Mirror::Strip {
  std::array<std::int64_t, kMirroredStrip> rows;
  std::array<std::int64_t, kMirroredStrip> columns;
  int size;
  bool has_adjacent_columns;
};

Mirror::Mirror(std::vector<planner::Triangle::Digit> digits, std::vector<Batch> batches,
               DType dtype)
    : digits_(std::move(digits)), batches_(std::move(batches)), dtype_(dtype) {
  std::ranges::sort(batches_, {}, &Batch::stride);
  while (!batches_.empty() && batches_.front().stride == run_ * size_of(dtype)) {
    run_ *= batches_.front().extent;
    batches_.erase(batches_.begin());
  }
  for (const planner::Triangle::Digit& digit : digits_) order_ *= digit.extent;
  for (const Batch& batch : batches_) matrices_ *= batch.extent;
  const std::int64_t strips = core::divide_up(order_, kMirroredStrip);
  tiles_ = strips * (strips + 1) / 2;
}

Mirror::Strip Mirror::strip_at(std::int64_t number) const {
  const std::int64_t first = number * kMirroredStrip;
  Strip strip;
  strip.size = static_cast<int>(std::min<std::int64_t>(kMirroredStrip, order_ - first));
  const planner::Triangle::Digit& lowest = digits_.front();
  for (int n = 0; n < strip.size;) {
    std::int64_t row = 0;
    std::int64_t column = 0;
    for (std::int64_t left = first + n; const auto [extent, row_stride, column_stride] : digits_) {
      row += left % extent * row_stride;
      column += left % extent * column_stride;
      left /= extent;
    }
    for (auto at = (first + n) % lowest.extent; at < lowest.extent && n < strip.size; ++at, ++n) {
      strip.rows[n] = std::exchange(row, row + lowest.row_stride);
      strip.columns[n] = std::exchange(column, column + lowest.column_stride);
    }
  }
  const auto are_apart = [&](std::int64_t a, std::int64_t b) { return b - a != size_of(dtype_); };
  const auto columns = std::span(strip.columns).first(strip.size);
  strip.has_adjacent_columns =
      run_ == 1 && std::ranges::adjacent_find(columns, are_apart) == columns.end();
  return strip;
}

void Mirror::fill_tile(std::byte* matrix, const Strip& upper, const Strip& lower,
                       bool conjugates) const {
  const bool is_diagonal = upper.rows[0] == lower.rows[0];
  with_mirrored_element(dtype_, conjugates, [&]<class Element>(Element /*element*/) {
    constexpr int kLanes = Element::kLanes;
    const std::int64_t run_bytes = run_ * Element::kBytes;
    const bool transposes = !conjugates && upper.has_adjacent_columns && lower.has_adjacent_columns;
    const auto copy_part = [&](int row, int begin, int end) {
      const std::byte* const from = matrix + upper.columns[row];
      std::byte* const to = matrix + upper.rows[row];
      for (int n = begin; n < end && run_bytes == Element::kBytes; ++n)
        Element::copy(from + lower.rows[n], to + lower.columns[n]);
      for (int n = begin; n < end && run_bytes > Element::kBytes; ++n) {
        for (std::int64_t at = 0; at < run_bytes; at += Element::kBytes)
          Element::copy(from + lower.rows[n] + at, to + lower.columns[n] + at);
      }
    };
    for (int top = 0; top < upper.size; top += kLanes) {
      const int bottom = std::min(top + kLanes, upper.size);
      const int begin = is_diagonal ? bottom : 0;
      int end = begin;
      if constexpr (kLanes > 1) {
        const std::byte* const from = matrix + upper.columns[top];
        std::byte* const to = matrix + lower.columns[0];
        const int last = transposes ? lower.size - kLanes : -1;
        std::array<std::int64_t, kLanes> rows;  // a copy, which no store can change
        std::copy_n(&upper.rows[top], kLanes, rows.begin());
        for (; end <= last; end += kLanes)
          Element::transpose(from, &lower.rows[end], to + end * Element::kBytes, rows.data());
      }
      for (int row = top; row < bottom; ++row) {
        copy_part(row, row + 1, begin);
        copy_part(row, end, lower.size);
      }
    }
  });
}

// Tiles are numbered along the rows of the lower triangle. So a thread's share of them is about
// what it has computed, and still has in its caches.
void Mirror::fill_tiles(std::byte* output, std::int64_t begin, std::int64_t end,
                        bool conjugates) const {
  while (begin < end) {
    std::byte* matrix = output;
    for (std::int64_t left = begin / tiles_; const auto [extent, stride] : batches_) {
      matrix += left % extent * stride;
      left /= extent;
    }
    auto row = static_cast<std::int64_t>(std::sqrt(begin % tiles_));  // not beyond the true one
    std::int64_t column = begin % tiles_ - row * (row + 1) / 2;
    while (column > row) column -= ++row;
    const Strip lower = strip_at(row);
    for (; column <= row && begin < end; ++column, ++begin) {
      fill_tile(matrix, strip_at(column), lower, conjugates);
    }
  }
}

void Mirror::run(std::byte* output, bool conjugates, int threads) const {
  const std::int64_t tiles = matrices_ * tiles_;
  const double elements = static_cast<double>(matrices_ * run_ * order_ * order_) / 2;
  const double cycles = kMirroredElementCycles * elements;
  threads = static_cast<int>(std::clamp(cycles / tuning::kCyclesPerThread, 1.0, 1.0 * threads));
  const auto tasks = static_cast<std::int64_t>(std::clamp(
      elements / kMirroredInTask, 1.0 * threads, 1.0 * std::max<std::int64_t>(tiles, threads)));
  runtime::Tasks shared(tasks, 1, threads);
  runtime::run_team(
      threads,
      [&](runtime::Member& member) {
        runtime::Tasks::Taker taker(shared);
        for (auto task = taker.take(); task && !member.stopped(); task = taker.take()) {
          fill_tiles(output, runtime::share_start(tiles, *task, tasks),
                     runtime::share_start(tiles, *task + 1, tasks), conjugates);
        }
      },
      cycles / (tuning::kCyclesPerSecond * threads));
}

}  // namespace einsmith::cpu
