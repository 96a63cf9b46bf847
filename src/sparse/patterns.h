#pragma once

// The lists of entries that an index program with sparse arguments works on.

#include <einsmith/sparse.h>

#include <optional>
#include <vector>

#include "sparse/covers.h"

namespace einsmith::sparse {

/// Each has a number. Its entries are distinct, and in lexicographic order.
class Patterns {
 public:
  /// That of a coalesced tensor. Tensors with the same entries get the same number.
  int add(const SparseTensor& tensor);

  /// The places at which any read of the cover has an entry. It repeats no index.
  PatternRead united(const Cover& cover);

  [[nodiscard]] const Dims& shape(int pattern) const { return all_[pattern].shape; }
  /// Of each entry.
  [[nodiscard]] Tensor indices(int pattern, std::int64_t axis) const;
  /// For each entry of `space`, which has all the indices of `read`: the entry that `read` finds
  /// there, or -1.
  [[nodiscard]] Tensor places(const PatternRead& read, const PatternRead& space) const;
  /// A tensor with these entries, whose axis n is the pattern's `axes[n]`.
  [[nodiscard]] SparseTensor tensor(int pattern, const Dims& axes) const;

 private:
  struct Pattern {
    SparseTensor given;
    Dims shape;
    mutable std::optional<SparseTensor> entries = {};
  };

  /// As COO without dense axes, which is made when it is first needed.
  [[nodiscard]] const SparseTensor& entries(int pattern) const;

  std::vector<Pattern> all_;
};

}  // namespace einsmith::sparse
