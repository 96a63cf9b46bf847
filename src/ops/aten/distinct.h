#pragma once

// Finds the distinct keys: by counting in a table if their range is narrow, by hashing if they are
// few, and otherwise by sorting.

#include <cstdint>

#include "runtime/buffer.h"

namespace einsmith::ops {

template <class Key>
struct Distinct {
  runtime::Buffer<Key> keys;             // in rising order
  runtime::Buffer<std::int64_t> counts;  // may be empty unless they were asked for
};

/// Uses `keys` up. Unless `inverse` is null, it gets each key's place among the distinct ones.
template <class Key>
Distinct<Key> find_distinct(const runtime::Buffer<Key>& keys, std::int64_t* inverse,
                            bool needs_counts);

}  // namespace einsmith::ops
