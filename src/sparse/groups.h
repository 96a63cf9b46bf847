#pragma once

// Entries that agree in some axes, and sums over them.

#include <einsmith/sparse.h>

#include <cstdint>

#include "runtime/buffer.h"
#include "sparse/parts.h"

namespace einsmith::sparse {

/// The groups are in lexicographic order, and the entries of each in their stored order.
struct Groups {
  /// By those axes of indices that are within `shape`. Knowing that they are sorted saves a look.
  Groups(const Tensor& indices, const Dims& shape, const Dims& axes, bool is_sorted = false);

  [[nodiscard]] std::int64_t size() const { return starts.size() - 1; }
  /// The entry at a place in the grouped order.
  [[nodiscard]] std::int64_t entry(std::int64_t place) const {
    return order.size() > 0 ? order[place] : place;
  }
  [[nodiscard]] runtime::Buffer<std::int64_t> first_entries() const;

  runtime::Buffer<std::int64_t> order;   // empty if it is the stored one
  runtime::Buffer<std::int64_t> starts;  // in that order, and then the end
};

bool rises_or_stays(Positions keys);

/// The coalesced COO tensor whose sparse axes are those `axes` of the pattern, and whose values are
/// the sums of the `values` of the entries that agree in them.
SparseTensor summed_by(const SparseTensor& pattern, const Dims& axes, const Tensor& values);

/// Adds each entry's values to the row of the plain tensor `to` that its key names. `to` has
/// their dtype, or that in double precision.
void add_rows(const Tensor& to, Positions keys, const Tensor& values);

/// The values that a coalesced tensor has at those axes of each of the indices, or else zeros.
Tensor values_at(const SparseTensor& tensor, const Tensor& indices, const Dims& axes);

}  // namespace einsmith::sparse
