#include "ops/aten/distinct.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cpu/simd/loops.h"
#include "cpu/simd/sort.h"
#include "ops/aten/selection.h"
#include "runtime/sharing.h"
#include "runtime/tasks.h"

namespace einsmith::ops {
namespace {

using cpu::simd::for_each_below;
using runtime::Buffer;

constexpr std::int64_t kChunk = 1 << 15;
// Larger tables miss the cache so often that sorting is faster.
constexpr std::int64_t kWidestTable = 1 << 21;
constexpr std::int64_t kMostHashed = 1 << 14;
constexpr std::int64_t kSampleSize = 512;

template <class Key>
std::pair<Key, Key> bounds_of(const Buffer<Key>& keys) {
  std::vector<Key> least(core::divide_up(keys.size(), kChunk));
  std::vector<Key> greatest(least.size());
  cpu::simd::share_loop(keys.size(), kChunk, [&](std::int64_t begin, std::int64_t end) {
    Key low = keys[begin];
    Key high = low;
    for (const Key* key = &keys[begin]; key != keys.data() + end; ++key) {
      low = std::min(low, *key);
      high = std::max(high, *key);
    }
    least[begin / kChunk] = low;
    greatest[begin / kChunk] = high;
  });
  return {std::ranges::min(least), std::ranges::max(greatest)};
}

/// Calls `task(part, begin, end)` for each of so many equal parts of `count` numbers.
template <class Task>
void share_parts(std::int64_t count, int parts, const Task& task) {
  runtime::share(parts, parts, [&](std::int64_t part) {
    task(part, runtime::share_start(count, part, parts),
         runtime::share_start(count, part + 1, parts));
  });
}

template <class Key>
Distinct<Key> by_counting(const Buffer<Key>& keys, Key least, std::int64_t width,
                          std::int64_t* inverse) {
  const int parts = runtime::threads_for(static_cast<double>(keys.size()) /
                                         static_cast<double>(std::max(kChunk, 2 * width)));
  const std::int64_t spacing = core::round_up(width, 16);  // no two parts share a cache line
  const Buffer<std::int64_t> tables(parts * spacing);
  share_parts(keys.size(), parts, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
    std::int64_t* const own = &tables[part * spacing];
    std::fill_n(own, width, 0);
    std::for_each(keys.data() + begin, keys.data() + end, [=](Key key) { ++own[key - least]; });
  });
  std::int64_t* const table = tables.data();
  for (int part = 1; part < parts; ++part) {
    for_each_below(
        width, [table, other = &tables[part * spacing]](std::int64_t n) { table[n] += other[n]; });
  }
  const Selection present(width, [table](std::int64_t n) { return table[n] != 0; });
  Distinct<Key> distinct{Buffer<Key>(present.size()), Buffer<std::int64_t>(present.size())};
  present.for_each([&](std::int64_t slot, std::int64_t n) {
    distinct.keys[slot] = least + static_cast<Key>(n);
    distinct.counts[slot] = std::exchange(table[n], slot);
  });
  if (inverse != nullptr) {
    for_each_below(keys.size(),
                   [=, key = keys.data()](std::int64_t n) { inverse[n] = table[key[n] - least]; });
  }
  return distinct;
}

/// Open addressing, in a table that is kept so empty that a first look seldom fails.
template <class Key>
class Tally {
 public:
  struct Entry {
    Key key = 0;
    std::int64_t number = 0;  // never 0 once it is in use
  };

  /// False if there are too many keys, or too many collisions, which bounds the time of each call.
  [[gnu::always_inline]] bool add(Key key, std::int64_t count) {
    Entry& first = entries_[home_of(key)];
    if (first.key != key || first.number == 0) return add_slowly(key, count);
    first.number += count;
    return true;
  }

  /// Of a key that it has.
  [[nodiscard]] std::int64_t& number_of(Key key) {
    std::size_t at = home_of(key);
    while (entries_[at].key != key) ++at;
    return entries_[at].number;
  }

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::vector<Entry> in_use() const {
    std::vector<Entry> used;
    std::ranges::copy_if(entries_, std::back_inserter(used), &Entry::number);
    return used;
  }

 private:
  static constexpr int kLongestProbe = 24;

  [[nodiscard]] std::size_t home_of(Key key) const {
    const std::uint64_t wide = key;
    return (wide ^ wide >> 29) * 0x9e3779b97f4a7c15 >> (64 - bits_);
  }

  [[gnu::noinline]] bool add_slowly(Key key, std::int64_t count) {
    for (Entry& entry : std::span(entries_).subspan(home_of(key), kLongestProbe)) {
      if (entry.number != 0 && entry.key != key) continue;
      size_ += entry.number == 0 ? 1 : 0;
      entry = {key, entry.number + count};
      return size_ <= kMostHashed && (size_ << 3 <= std::int64_t{1} << bits_ || grow());
    }
    return false;
  }

  bool grow() {
    const std::vector<Entry> used = in_use();
    entries_.assign((std::size_t{1} << ++bits_) + kLongestProbe, {});
    size_ = 0;
    return std::ranges::all_of(used, [this](const Entry& one) { return add(one.key, one.number); });
  }

  int bits_ = 12;
  std::int64_t size_ = 0;
  std::vector<Entry> entries_ = std::vector<Entry>((std::size_t{1} << bits_) + kLongestProbe);
};

template <class Key>
bool seem_few(const Buffer<Key>& keys) {
  Tally<Key> sample;
  for (std::int64_t n = 0; n < kSampleSize; ++n)
    sample.add(keys[n * (keys.size() / kSampleSize)], 1);
  // With d distinct keys, about kSampleSize^2 / 2d of the sample are repeats.
  const std::int64_t worthwhile = std::min(kMostHashed, keys.size() / 64);
  return (kSampleSize - sample.size()) * 2 * worthwhile > kSampleSize * kSampleSize;
}

template <class Key>
std::optional<Distinct<Key>> by_hashing(const Buffer<Key>& keys, std::int64_t* inverse) {
  const int parts = runtime::threads_for(static_cast<double>(keys.size()) / kChunk);
  std::vector<Tally<Key>> tallies(parts);
  std::atomic<bool> failed = false;
  share_parts(keys.size(), parts, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
    Tally<Key> own;
    if (!std::all_of(keys.data() + begin, keys.data() + end,
                     [&](Key key) { return own.add(key, 1); })) {
      failed = true;
    }
    tallies[part] = std::move(own);
  });
  Tally<Key>& all = tallies.front();
  for (int part = 1; part < parts; ++part) {
    for (const auto& entry : tallies[part].in_use())
      failed = failed || !all.add(entry.key, entry.number);
  }
  if (failed) return std::nullopt;

  Distinct<Key> distinct{Buffer<Key>(all.size()), Buffer<std::int64_t>(all.size())};
  std::ranges::transform(all.in_use(), distinct.keys.data(), &Tally<Key>::Entry::key);
  cpu::simd::sort(distinct.keys);
  for (std::int64_t n = 0; n < all.size(); ++n) {
    distinct.counts[n] = std::exchange(all.number_of(distinct.keys[n]), n);
  }
  if (inverse != nullptr) {
    for_each_below(keys.size(), [&all, inverse, key = keys.data()](std::int64_t n) {
      inverse[n] = all.number_of(key[n]);
    });
  }
  return distinct;
}

/// From sorted keys, to each of which `least` is still to be added.
template <class Key, class Sorted>
Distinct<Key> from_runs(const Buffer<Sorted>& sorted, Key least, const std::int64_t* positions,
                        std::int64_t* inverse, bool needs_counts) {
  const Sorted* const key = sorted.data();
  const auto runs =
      Selection::of_runs(sorted.size(), [key](std::int64_t n) { return key[n] != key[n - 1]; });
  Distinct<Key> distinct{Buffer<Key>(runs.size())};
  runs.for_each([=, to = distinct.keys.data()](std::int64_t slot, std::int64_t n) {
    to[slot] = static_cast<Key>(key[n]) + least;
  });
  if (needs_counts) {
    distinct.counts = Buffer<std::int64_t>(runs.size());
    runs.write_lengths(distinct.counts.data());
  }
  if (inverse != nullptr) {
    runs.for_all_in_runs([=](std::int64_t run, std::int64_t n) { inverse[positions[n]] = run; });
  }
  return distinct;
}

}  // namespace

template <class Key>
Distinct<Key> find_distinct(const Buffer<Key>& keys, std::int64_t* inverse, bool needs_counts) {
  const std::int64_t count = keys.size();
  if (count == 0) return {};
  const std::pair<Key, Key> bounds = bounds_of(keys);
  const Key least = bounds.first;
  const std::uint64_t range = bounds.second - least;
  if (range < static_cast<std::uint64_t>(std::min(2 * count, kWidestTable))) {
    return by_counting(keys, least, static_cast<std::int64_t>(range) + 1, inverse);
  }
  if (count >= kChunk && seem_few(keys)) {
    if (std::optional<Distinct<Key>> distinct = by_hashing(keys, inverse)) return *distinct;
  }
  if (inverse == nullptr) {
    cpu::simd::sort(keys);
    return from_runs(keys, Key{0}, nullptr, nullptr, needs_counts);
  }
  const Buffer<std::uint64_t> offsets(count);
  for_each_below(count, [least, key = keys.data(), to = offsets.data()](std::int64_t n) {
    to[n] = key[n] - least;
  });
  const Buffer<std::int64_t> positions = cpu::simd::sort_stably(offsets, range);
  return from_runs(offsets, least, positions.data(), inverse, needs_counts);
}

template Distinct<std::uint32_t> find_distinct(const Buffer<std::uint32_t>&, std::int64_t*, bool);
template Distinct<std::uint64_t> find_distinct(const Buffer<std::uint64_t>&, std::int64_t*, bool);

}  // namespace einsmith::ops
