#pragma once

// What Eigen does for the nuclear norm. Its headers are slow to compile, so they stay in one file.

#include <span>

namespace einsmith::ops {

/// Turns the diagonal of a symmetric tridiagonal matrix into its eigenvalues, in rising order.
/// `beside` has one element less.
void tridiagonal_eigenvalues(std::span<double> diagonal, std::span<const double> beside);

}  // namespace einsmith::ops
