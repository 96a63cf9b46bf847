#pragma once

// The order of an einsum with any number of sparse factors.

#include <einsmith/sparse.h>

#include <vector>

#include "sparse/contraction.h"

namespace einsmith::sparse {

/// The sparse factors have one dtype. If there are several, none has dense axes.
struct Network {
  std::vector<SparseFactor> sparse = {};
  Factors dense = {};
  Dims output = {};
  Extents extents = {};

  /// It follows from the labels alone.
  [[nodiscard]] bool has_sparse_result() const;
};

SparseTensor sparse_result_of(Network network);
/// Of the options it reads `out` and `order`.
Tensor dense_result_of(Network network, const Options& options);

}  // namespace einsmith::sparse
