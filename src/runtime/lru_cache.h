#pragma once

#include <cstddef>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "runtime/fork_safe_mutex.h"

namespace einsmith::runtime {

/// A bounded map that forgets what was used longest ago. Safe across threads and `fork`.
template <class Value>
class LruCache {
 public:
  /// `capacity` bounds the sum of the entries' weights.
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null if there is no such entry.
  std::shared_ptr<const Value> find(std::string_view key) {
    const std::lock_guard lock(fork_safe_mutex());
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Does nothing if the key is there already, or if the entry alone is over capacity.
  void insert(std::string key, std::shared_ptr<const Value> value, std::size_t weight = 1) {
    // These outlive the lock, so no value is destroyed under it.
    Entries added;
    Entries evicted;
    added.push_back({std::move(key), std::move(value), weight});

    const std::lock_guard lock(fork_safe_mutex());
    if (weight > capacity_ || !index_.emplace(added.front().key, added.begin()).second) return;
    entries_.splice(entries_.begin(), added);
    weight_ += weight;
    while (weight_ > capacity_) {
      const auto oldest = std::prev(entries_.end());
      weight_ -= oldest->weight;
      index_.erase(oldest->key);
      evicted.splice(evicted.end(), entries_, oldest);
    }
  }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(fork_safe_mutex());
    return entries_.size();
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    std::size_t weight;
  };
  using Entries = std::list<Entry>;

  std::size_t capacity_;
  std::size_t weight_ = 0;
  Entries entries_;  // the most recently used first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace einsmith::runtime
