#pragma once

// Elements as unsigned integers that are in the same order. -0 becomes 0, and every NaN the
// greatest key.

#include <einsmith/tensor.h>

#include <cstdint>
#include <limits>

#include "runtime/buffer.h"

namespace einsmith::ops {

/// `Key` has 64 bits for a dtype of 64 bits, and otherwise 32.
template <class Key>
struct SortKeys {
  static constexpr Key kNan = std::numeric_limits<Key>::max();

  /// In row-major order.
  static runtime::Buffer<Key> of(const Tensor& tensor);
  /// A vector of the elements that the first `count` keys stand for.
  static Tensor decode(const Key* keys, std::int64_t count, DType dtype);
};

}  // namespace einsmith::ops
