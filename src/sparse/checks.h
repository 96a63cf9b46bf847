#pragma once

// Checks on the values of indices. Each error names the first entry that is at fault.

#include <einsmith/sparse.h>

namespace einsmith::sparse {

/// Of a CSR tensor: that `crow_indices` rises from 0 to nnz.
void check_row_starts(const SparseTensor& tensor);
/// All that memory safety needs.
void check_in_range(const SparseTensor& tensor);
/// Of a CSR tensor that is in range.
bool columns_rise(const SparseTensor& tensor);
/// The range, and that the entries are in order where the layout or the flag says so.
void check_fully(const SparseTensor& tensor);

/// For a bad index in a tensor that has passed these checks.
[[noreturn]] void refuse_changed_indices();

}  // namespace einsmith::sparse
