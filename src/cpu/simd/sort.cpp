#include "cpu/simd/sort.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "cpu/simd/loops.h"
#include "runtime/sharing.h"
#include "runtime/tasks.h"

namespace einsmith::cpu::simd {
namespace {

using runtime::Buffer;

constexpr std::int64_t kChunk = 1 << 15;
// A bucket is sorted without a look for interrupts, so a larger one is not made on purpose.
constexpr std::int64_t kLargestBucket = 1 << 24;
constexpr std::int64_t kMostCounted = 1 << 16;  // more places to write to would not fit the caches
constexpr std::int64_t kSamplesPerBucket = 512;

template <class Key>
void sort_on_this_thread(Key* keys, std::int64_t count) {
  // Highway asks the system for a random seed at each call, which is dearer than a short sort.
  constexpr std::int64_t kShort = 96;
  if (count <= kShort) return std::sort(keys, keys + count);
  const hwy::Sorter sorter;
  sorter(keys, count, hwy::SortAscending());
}

/// The keys that begin each bucket but the first.
template <class Key>
std::vector<Key> splitters_of(const Buffer<Key>& keys, std::int64_t buckets) {
  std::vector<Key> sample(buckets * kSamplesPerBucket);
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  for (std::size_t n = 0; n < sample.size(); ++n) sample[n] = keys[n * kGoldenRatio % keys.size()];
  sort_on_this_thread(sample.data(), std::ssize(sample));
  std::vector<Key> splitters;
  for (std::int64_t n = 1; n < buckets; ++n) splitters.push_back(sample[n * kSamplesPerBucket]);
  return splitters;
}

/// Fills `to` from both ends, without a branch. Returns how many keys are below the splitter.
template <class Key>
std::int64_t split_in_two(const Key* from, std::int64_t count, const Key splitter, Key* to) {
  std::int64_t low = 0;
  std::int64_t high = count - 1;
  for (std::int64_t n = 0; n < count; ++n) {
    const Key key = from[n];
    const std::int64_t is_low = key < splitter ? 1 : 0;
    to[low] = key;
    to[high] = key;
    low += is_low;
    high += is_low - 1;
  }
  return low;
}

/// Orders the keys by bucket, with `spare` as room, and notes where each bucket starts.
template <class Key>
void split(Key* keys, Key* spare, std::int64_t count, std::span<const Key> splitters,
           std::int64_t offset, std::vector<std::int64_t>& starts) {
  if (splitters.empty()) return starts.push_back(offset);
  const std::size_t middle = splitters.size() / 2;
  std::vector<std::int64_t> lows(core::divide_up(count, kChunk) + 1);
  runtime::share_chunks(count, kChunk, [&](std::int64_t begin, std::int64_t end) {
    lows[begin / kChunk + 1] =
        split_in_two(keys + begin, end - begin, splitters[middle], spare + begin);
  });
  std::partial_sum(lows.begin(), lows.end(), lows.begin());
  const std::int64_t low = lows.back();
  runtime::share_chunks(count, kChunk, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t before = lows[begin / kChunk];
    Key* const boundary = spare + begin + lows[begin / kChunk + 1] - before;
    std::copy(spare + begin, boundary, keys + before);
    std::copy(boundary, spare + end, keys + low + begin - before);
  });
  split(keys, spare, low, splitters.first(middle), offset, starts);
  split(keys + low, spare + low, count - low, splitters.subspan(middle + 1), offset + low, starts);
}

template <class Key>
void sort_keys(const Buffer<Key>& keys) {
  const int threads = runtime::threads_for(static_cast<double>(keys.size()) / kChunk);
  const std::int64_t buckets = threads * core::divide_up(keys.size(), threads * kLargestBucket);
  if (buckets <= 1) return sort_on_this_thread(keys.data(), keys.size());
  const std::vector<Key> splitters = splitters_of(keys, buckets);
  std::vector<std::int64_t> starts;
  split<Key>(keys.data(), Buffer<Key>(keys.size()).data(), keys.size(), splitters, 0, starts);
  starts.push_back(keys.size());
  runtime::share(threads, buckets, [&](std::int64_t n) {
    sort_on_this_thread(keys.data() + starts[n], starts[n + 1] - starts[n]);
  });
}

/// For keys that take few values.
void sort_by_counting(const Buffer<std::uint64_t>& keys, std::int64_t values,
                      std::int64_t* positions) {
  const std::int64_t count = keys.size();
  const int parts = runtime::threads_for(static_cast<double>(count) /
                                         static_cast<double>(std::max(values, kChunk)));
  const std::int64_t spacing = core::round_up(values, 16);  // no two parts share a cache line
  const Buffer<std::int64_t> tables(parts * spacing);
  std::fill(tables.begin(), tables.end(), 0);
  const auto for_each_key = [&](const auto& visit) {
    runtime::share(parts, parts, [&](std::int64_t part) {
      std::int64_t* const table = &tables[part * spacing];
      const std::uint64_t* const key = keys.data();
      const std::int64_t end = runtime::share_start(count, part + 1, parts);
      for (std::int64_t n = runtime::share_start(count, part, parts); n < end; ++n)
        visit(table[key[n]], n);
    });
  };
  for_each_key([](std::int64_t& tally, std::int64_t /*n*/) { ++tally; });
  for (std::int64_t value = 0, start = 0; value < values; ++value) {
    for (int part = 0; part < parts; ++part)
      start += std::exchange(tables[part * spacing + value], start);
  }
  for_each_key([positions](std::int64_t& next, std::int64_t n) { positions[next++] = n; });
  const std::int64_t* const ends = &tables[(parts - 1) * spacing];
  runtime::share_chunks(values, core::divide_up(values, parts),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (std::int64_t value = begin; value < end; ++value) {
                            std::fill(keys.data() + (value > 0 ? ends[value - 1] : 0),
                                      keys.data() + ends[value], value);
                          }
                        });
}

}  // namespace

void sort(const Buffer<std::uint32_t>& keys) { sort_keys(keys); }
void sort(const Buffer<std::uint64_t>& keys) { sort_keys(keys); }

Buffer<std::int64_t> sort_stably(const Buffer<std::uint64_t>& keys, std::uint64_t greatest) {
  const std::int64_t count = keys.size();
  Buffer<std::int64_t> positions(count);
  std::uint64_t* const key = keys.data();
  std::int64_t* const position = positions.data();
  if (greatest < static_cast<std::uint64_t>(std::min(count, kMostCounted))) {
    sort_by_counting(keys, static_cast<std::int64_t>(greatest) + 1, position);
    return positions;
  }
  const int bits = std::bit_width(static_cast<std::uint64_t>(count));
  if (std::countl_zero(greatest) >= bits) {
    for_each_below(count, [=](std::int64_t n) { key[n] = key[n] << bits | n; });
    sort_keys(keys);
    for_each_below(count, [=](std::int64_t n) {
      position[n] = static_cast<std::int64_t>(key[n] & ((std::uint64_t{1} << bits) - 1));
      key[n] >>= bits;
    });
    return positions;
  }
  const Buffer<hwy::uint128_t> pairs(count);
  hwy::uint128_t* const pair = pairs.data();
  for_each_below(count, [=](std::int64_t n) { pair[n] = {static_cast<std::uint64_t>(n), key[n]}; });
  sort_keys(pairs);
  for_each_below(count, [=](std::int64_t n) {
    position[n] = static_cast<std::int64_t>(pair[n].lo);
    key[n] = pair[n].hi;
  });
  return positions;
}

}  // namespace einsmith::cpu::simd
