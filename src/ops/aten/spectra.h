#pragma once

// What Eigen does for the nuclear norm. Its headers are slow to compile, so they stay in one file.

#include <cstdint>
#include <span>

namespace einsmith::ops {

/// Turns the diagonal of a symmetric tridiagonal matrix into its eigenvalues. `beside` has one
/// element less, and is used up.
void tridiagonal_eigenvalues(std::span<double> diagonal, std::span<double> beside);

/// Of a row-major matrix.
double sum_of_singular_values(const double* matrix, std::int64_t rows, std::int64_t columns);

}  // namespace einsmith::ops
