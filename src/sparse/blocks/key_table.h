#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace einsmith::sparse::blocks {

/// A section's number for each of some labels.
using Key = std::span<const std::int32_t>;

/// Numbers distinct keys of one length, in the order in which they first come.
class KeyTable {
 public:
  static constexpr std::int32_t kAbsent = -1;

  explicit KeyTable(std::size_t length = 0) : length_(length), slots_(kFirstSlots, kAbsent) {}

  [[nodiscard]] std::int32_t size() const { return size_; }
  Key operator[](std::int32_t number) const {
    return Key(keys_).subspan(number * length_, length_);
  }

  [[nodiscard]] std::int32_t find(Key key) const { return slots_[slot_of(key)]; }

  /// Returns its number, whether or not it is new.
  std::int32_t add(Key key) {
    std::int32_t& slot = slots_[slot_of(key)];
    if (slot != kAbsent) return slot;
    keys_.insert(keys_.end(), key.begin(), key.end());
    slot = size_++;
    if (2 * size_ > std::ssize(slots_)) {
      slots_.assign(4 * slots_.size(), kAbsent);
      for (std::int32_t number = 0; number < size_; ++number)
        slots_[slot_of((*this)[number])] = number;
    }
    return size_ - 1;
  }

 private:
  static constexpr std::size_t kFirstSlots = 16;

  /// The key's own, or the free one that it would take.
  [[nodiscard]] std::size_t slot_of(Key key) const {
    std::uint64_t hash = 0;
    for (const std::int32_t section : key) {
      hash = (hash + section) * 0x9e3779b97f4a7c15U;
      hash ^= hash >> 32;
    }
    for (;; ++hash) {
      const std::size_t slot = hash & (slots_.size() - 1);
      if (slots_[slot] == kAbsent ||
          std::ranges::mismatch(key, (*this)[slots_[slot]]).in1 == key.end())
        return slot;
    }
  }

  std::size_t length_;
  std::int32_t size_ = 0;
  std::vector<std::int32_t> keys_;
  std::vector<std::int32_t> slots_;  // a power of two of them
};

}  // namespace einsmith::sparse::blocks
