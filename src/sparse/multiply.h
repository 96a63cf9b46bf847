#pragma once

// The two products that the sparse operators and `einsum` come down to.

#include <einsmith/sparse.h>

#include <optional>

#include "sparse/parts.h"

namespace einsmith::sparse {

/// Sees a tensor without dense axes as a matrix, whose rows are numbered by some of its axes and
/// whose columns by some, and multiplies it by `dense`. An axis may be in both lists, or in
/// neither. The two have one dtype. The result is a row-major matrix.
Tensor multiply(const SparseTensor& tensor, const Dims& row_axes, const Dims& column_axes,
                const Tensor& dense);

/// The same for a matrix of plain parts, in one pass that also checks the indices. Nothing if one
/// is out of range, or if the entries would have to be sorted.
std::optional<Tensor> multiply_as_stored(const MatrixView& matrix, const Tensor& dense);

/// For each n, the dot product of the rows `left_rows[n]` and `right_rows[n]` of two matrices,
/// which are of one float or complex dtype.
Tensor sampled_dots(const Tensor& left, Positions left_rows, const Tensor& right,
                    Positions right_rows);

}  // namespace einsmith::sparse
