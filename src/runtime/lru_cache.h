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

#include "core/fields.h"
#include "runtime/cache_check.h"
#include "runtime/fork_safe_mutex.h"

namespace einsmith::runtime {

/// A bounded map that forgets what was used longest ago. Safe across threads and `fork`. A key is
/// the whole value that its entry is made from. A view of some text finds its entry with no copy.
template <class Value, class Key = std::string>
class LruCache {
 public:
  struct Rules {
    std::string_view entry;  // what it holds, as in "a kernel"
    std::size_t capacity;    // bounds the sum of the entries' weights
    /// All that tells one value from another, for `checks_caches`.
    std::string (*contents)(const Value&);
    std::size_t (*weight)(const Key&, const Value&) = nullptr;  // 1 by default
    bool checks = checks_caches();
  };

  explicit LruCache(const Rules& rules) : rules_(rules) {}

  /// `make` returns a shared pointer. It runs with no lock held, so threads may each call it.
  template <class KeyView, class Make>
  std::shared_ptr<const Value> find_or_make(const KeyView& key, const Make& make) {
    std::shared_ptr<const Value> found = find(key);
    if (found && !rules_.checks) [[likely]]
      return found;
    std::shared_ptr<const Value> made = make();
    if (!found) {
      insert(Key(key), made);
      return made;
    }
    if (rules_.contents(*found) != rules_.contents(*made)) report_stale(rules_.entry);
    return found;
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
    std::size_t weight;
  };
  using Entries = std::list<Entry>;

  /// The index holds each key by its address in the list.
  struct Lookup {
    using is_transparent = void;

    static const Key& viewed(const Key* key) { return *key; }
    static const auto& viewed(const auto& key) { return key; }
    std::size_t operator()(const auto& key) const { return core::FieldHash()(viewed(key)); }
    bool operator()(const auto& a, const auto& b) const { return viewed(a) == viewed(b); }
  };

  template <class KeyView>
  std::shared_ptr<const Value> find(const KeyView& key) {
    const std::lock_guard lock(fork_safe_mutex());
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  /// Does nothing if the key is there already, or if the entry alone is over capacity.
  void insert(Key key, std::shared_ptr<const Value> value) {
    const std::size_t weight = rules_.weight != nullptr ? rules_.weight(key, *value) : 1;
    // These outlive the lock, so no value is destroyed under it.
    Entries added;
    Entries evicted;
    added.push_back({std::move(key), std::move(value), weight});

    const std::lock_guard lock(fork_safe_mutex());
    if (weight > rules_.capacity || !index_.emplace(&added.front().key, added.begin()).second) {
      return;
    }
    entries_.splice(entries_.begin(), added);
    weight_ += weight;
    while (weight_ > rules_.capacity) {
      const Entry& oldest = entries_.back();
      weight_ -= oldest.weight;
      index_.erase(&oldest.key);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

  Rules rules_;
  std::size_t weight_ = 0;
  Entries entries_;  // the most recently used first
  std::unordered_map<const Key*, typename Entries::iterator, Lookup, Lookup> index_;
};

}  // namespace einsmith::runtime
