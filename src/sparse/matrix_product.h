#pragma once

// Products of two sparse matrices of one dtype, whose indices are in range. The columns of the
// result's rows rise. Each sum adds its terms in their stored order, on any number of threads.

#include <cstdint>

#include "sparse/parts.h"

namespace einsmith::sparse {

/// Entries may repeat and be in any order. Each thread takes memory for a row of `columns`.
Rows matrix_product(const Rows& left, const Rows& right, std::int64_t columns);

/// Element by element. The columns of each row must rise.
Rows elementwise_product(const Rows& left, const Rows& right);

}  // namespace einsmith::sparse
