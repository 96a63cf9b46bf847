#pragma once

// A long sum goes in pieces, for two reasons. A total in single precision stops growing once it
// dwarfs its terms. And a small output has too little for threads to share, so they share the
// terms.

#include "blas/block.h"

namespace einsmith::blas {

/// Of a product whose left factor is `a`.
template <class T>
bool has_long_sums(const MatrixView<const T>& a) {
  return std::is_same_v<Real<T>, float> && a.columns() > tuning::kMostSingleTerms &&
         a.storage == Storage::dense && a.structure == Structure::general;
}

/// How many threads should each take a part of the terms. It is 1 if they should share the output.
template <class T>
int threads_for_terms(Index rows, Index columns, Index terms);

/// Whether that is more than one.
template <class T>
bool shares_terms(const MatrixView<const T>& a, const MatrixView<const T>& b) {
  return a.columns() >= 2 * tuning::kLeastTermsPerThread && a.structure == Structure::general &&
         b.structure == Structure::general &&
         threads_for_terms<T>(a.rows(), b.columns(), a.columns()) > 1;
}

/// C = alpha A B + beta C for general factors. The pieces are added in double precision, in an
/// order that only the sizes and the thread count decide.
template <class T>
void multiply_in_pieces(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c);

}  // namespace einsmith::blas
