#pragma once

// A total in single precision stops growing once it dwarfs its terms, so long sums go in pieces.

#include "blas/block.h"

namespace einsmith::blas {

/// Of a product whose left factor is `a`.
template <class T>
bool has_long_sums(const MatrixView<const T>& a) {
  return std::is_same_v<Real<T>, float> && a.columns() > tuning::kMostSingleTerms &&
         a.storage == Storage::dense && a.structure == Structure::general;
}

/// C = alpha A B + beta C for general factors, with the pieces added in double precision.
template <class T>
void multiply_in_pieces(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c);

}  // namespace einsmith::blas
