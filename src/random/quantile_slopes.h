#pragma once

// How a draw moves with a parameter while its quantile stays fixed, in vector code. The arrays have
// a whole number of `kSlopeLanes` elements. `tolerance` is the relative error at which to stop.

namespace einsmith::random {

constexpr int kSlopeLanes = 8;

void gamma_slopes(const double* alpha, const double* x, double* slopes, int count,
                  double tolerance);
/// Over `1 - x`.
void beta_slopes(const double* x, const double* alpha, const double* total, double* slopes,
                 int count, double tolerance);

}  // namespace einsmith::random
