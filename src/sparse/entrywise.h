#pragma once

// Contractions of a sparse tensor with dense ones, whose cost follows its entries.

#include <einsmith/sparse.h>

#include <span>
#include <vector>

namespace einsmith::sparse {

/// Labels are numbers from 0, and no tensor has one twice.
struct DenseFactor {
  Tensor tensor;
  Dims labels;
};

struct SparseFactor {
  SparseTensor tensor;
  Dims axes;          // the sparse axes that matter; the others are summed
  Dims labels;        // of those
  Dims dense_labels;  // of the dense axes

  /// The axes of those of the labels that it has as sparse ones.
  [[nodiscard]] Dims axes_of(const Dims& wanted) const;
};

/// Those of `labels` that are, or are not, in `set`.
Dims among(const Dims& labels, const Dims& set);
Dims besides(const Dims& labels, const Dims& set);
Dims joined(const Dims& a, const Dims& b);
/// Where each of `labels` is in `all`.
Dims places_of(const Dims& labels, const Dims& all);

/// Calls are in one dtype, which the sparse values have. `extents` has that of each label.
class Entrywise {
 public:
  Entrywise(const SparseFactor& sparse, const std::vector<std::int64_t>& extents)
      : sparse_(sparse), extents_(extents) {}

  /// The dense einsum, in the sparse values' dtype.
  [[nodiscard]] DenseFactor merged(std::span<const DenseFactor> factors, const Dims& labels) const;
  /// `[entries, labels...]`: the product of each entry with the factors, summed over other labels.
  /// None of `labels` is sparse.
  [[nodiscard]] Tensor per_entry(std::span<const DenseFactor> factors, const Dims& labels) const;
  /// The dense product, which keeps `labels`, with the sparse ones first.
  [[nodiscard]] DenseFactor contracted(std::span<const DenseFactor> factors,
                                       const Dims& labels) const;

  [[nodiscard]] Dims shape_of(const Dims& labels) const;

 private:
  /// A plain view or copy of the factor with its sparse labels first, in the sparse tensor's order.
  [[nodiscard]] DenseFactor arranged(const DenseFactor& factor, const Dims& others) const;
  [[nodiscard]] Tensor as_matrix(const DenseFactor& factor, const Dims& columns) const;
  /// `contracted` as a matrix, where each factor has all of `others` and no other dense label.
  [[nodiscard]] Tensor scattered(std::span<const DenseFactor> factors, const Dims& row_labels,
                                 const Dims& others) const;
  /// Calls `take(begin, end, [entries, labels...])` for runs of entries, whose size is bounded.
  template <class Take>
  void for_each_run(std::span<const DenseFactor> factors, const Tensor& indices, const Dims& labels,
                    const Take& take) const;

  const SparseFactor& sparse_;
  const std::vector<std::int64_t>& extents_;
};

}  // namespace einsmith::sparse
