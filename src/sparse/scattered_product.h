#pragma once

// Products of floats whose entries are in no order of the result's rows. Each thread adds its terms
// to a table of its own, in double precision. All tensors are plain. These functions check the
// indices as they read them, and give nothing if one is out of range. No width is 0.

#include <einsmith/sparse.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace einsmith::sparse {

struct GatheredRows {
  Tensor matrix;
  Tensor rows;  // of the matrix, for each entry
};

constexpr std::size_t kMostGathered = 3;

/// Adds each value, times its row of each factor, to its row of the result. The indices are all
/// i64, or with one factor all i32.
std::optional<Tensor> scatter_entries(const Tensor& values, const Tensor& rows,
                                      std::int64_t row_count,
                                      std::span<const GatheredRows> factors);

/// A CSC matrix times a dense one.
std::optional<Tensor> scatter_columns(const MatrixView& matrix, const Tensor& dense);

}  // namespace einsmith::sparse
