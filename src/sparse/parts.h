#pragma once

// The parts of a sparse tensor, as its operators see them.

#include <einsmith/sparse.h>

#include <cstdint>
#include <span>

#include "ops/aten/axes.h"
#include "ops/aten/tensors.h"

namespace einsmith::sparse {

using ops::elements;
using Positions = std::span<const std::int64_t>;

/// Makes tensors of plain parts that are known to fit.
struct Assembler {
  static SparseTensor coo(const Dims& shape, Tensor indices, Tensor values, bool is_coalesced);
  static SparseTensor csr(const Dims& shape, Tensor crow_indices, Tensor col_indices,
                          Tensor values);
  /// It shares the model's indices, and has its names.
  static SparseTensor like(SparseTensor model, Tensor values);
};

SparseTensor with_names(SparseTensor tensor, ops::NamesView names);

/// The part of the shape from axis `begin` to before `end`.
Dims extents(const Dims& shape, int begin, int end);
/// `rows`, and then the extents of the dense axes.
Dims values_shape(std::int64_t rows, const Dims& shape, int sparse_dim);
/// The elements in each entry.
std::int64_t width_of(const Tensor& values);

/// The i64 `[sparse_dim, nnz]` indices of either layout. Parts can be changed from outside, so this
/// checks that they are in range. Only a CSR tensor `transposes`, which puts its columns first.
Tensor coordinates(const SparseTensor& tensor, bool transposes = false);

inline Positions positions_in(const Tensor& vector) {
  return {elements<std::int64_t>(vector), static_cast<std::size_t>(vector.size())};
}
/// Of `[axes, entries]` indices.
inline const std::int64_t* axis_of(const Tensor& indices, std::int64_t axis) {
  return elements<std::int64_t>(indices) + axis * indices.shape()[1];
}

/// For each entry, the sum over `axes` of its index times that axis's weight. It may be a view.
Tensor weighted_sums(const Tensor& indices, const Dims& axes, const Dims& weights);
/// Each entry's row-major position within those axes of `shape`, whose volume must fit.
Tensor linear_keys(const Tensor& indices, const Dims& shape, const Dims& axes);
/// Those axes of those entries.
Tensor gathered_indices(const Tensor& indices, const Dims& axes, Positions entries);
/// `[entries, other axes...]`: a dense tensor whose first axes are indexed by `axes` of each entry.
Tensor gathered_at(const Tensor& dense, const Tensor& indices, const Dims& axes);

/// Where each of so many rows starts among rising keys, and then where the last ends.
Tensor row_starts(Positions keys, std::int64_t rows);

/// A matrix row by row, in plain parts whose two kinds of index are of one type.
struct Rows {
  Tensor starts;
  Tensor columns;
  Tensor values;
};

/// From each entry's row, which is in range. The entries of a row keep their order.
Rows sorted_into_rows(const Tensor& rows, std::int64_t count, const Tensor& columns,
                      const Tensor& values);

MatrixView transposed(const MatrixView& matrix);
/// With plain parts, whose shapes and types are checked. Both kinds of index are of one type.
MatrixView with_plain_parts(const MatrixView& matrix);

/// Turns the first `count` dense axes into sparse ones. The result is COO.
SparseTensor with_more_sparse_axes(const SparseTensor& tensor, int count);

/// Calls `body` with a pointer to the elements of a plain tensor of i32 or i64.
template <class Body>
auto with_indices(const Tensor& indices, const Body& body) {
  return indices.dtype() == DType::i32 ? body(elements<const std::int32_t>(indices))
                                       : body(elements<const std::int64_t>(indices));
}

}  // namespace einsmith::sparse
