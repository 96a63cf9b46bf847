#pragma once

// An einsum of one sparse factor and any number of dense ones.

#include <einsmith/sparse.h>

#include <cstdint>
#include <vector>

#include "sparse/entrywise.h"

namespace einsmith::sparse {

using Factors = std::vector<DenseFactor>;
using Extents = std::vector<std::int64_t>;  // by label

/// A view without the axes that broadcast, which walks the diagonal of a repeated label.
DenseFactor dense_factor(const Tensor& tensor, const Dims& given);
/// Keeps only the entries on the diagonal of a repeated label.
SparseFactor sparse_factor(const SparseTensor& tensor, const Dims& given);

Dims labels_of(const Factors& factors);

/// Whether the output has all the sparse labels. The first function below is for such an output,
/// and the second for any other. Of the options they read `out` and `order`.
bool keeps_entries(const SparseFactor& sparse, const Dims& output);
SparseTensor contract_to_sparse(const SparseFactor& sparse, const Factors& dense,
                                const Dims& output, const Extents& extents);
Tensor contract_to_dense(const SparseFactor& sparse, const Factors& dense, const Dims& output,
                         const Extents& extents, const Options& options);

/// What is left once the sparse factors are gone. A single factor has the dtype already.
Tensor contract_dense(const Factors& factors, const Dims& output, DType dtype,
                      const Options& options);

}  // namespace einsmith::sparse
