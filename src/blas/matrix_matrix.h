#pragma once

// The level 3 product that the public views do not offer.

#include <einsmith/blas/views.h>

namespace einsmith::blas {

/// C = alpha A B + beta C, plus that product's transpose, or its adjoint if C is Hermitian.
template <class T>
void multiply_both_ways(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c);

}  // namespace einsmith::blas
