#include "blas/long_sums.h"

#include <vector>

namespace einsmith::blas {

template <class T>
void multiply_in_pieces(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c) {
  using Wide = std::conditional_t<kIsComplex<T>, std::complex<double>, double>;
  std::vector<T> sums(c.stored_rows * c.stored_columns);
  std::vector<Wide> totals(sums.size());
  MatrixView<T> piece = c;
  piece.data = sums.data();
  piece.ld = c.stored_rows;
  for (Index first = 0; first < a.columns(); first += tuning::kMostSingleTerms) {
    const Range terms = {first, std::min(first + tuning::kMostSingleTerms, a.columns())};
    Views<T>::multiply(alpha, window(a, {0, a.rows()}, terms), window(b, terms, {0, b.columns()}),
                       T{}, piece);
    for (std::size_t n = 0; n < sums.size(); ++n) totals[n] += sums[n];
  }
  for (Index j = 0; j < c.stored_columns; ++j) {
    const Range rows = stored_rows_of(c, j);
    for (Index i = rows.begin; i < rows.end; ++i) {
      T& element = c.data[i + j * c.ld];
      const T total = static_cast<T>(totals[i + j * c.stored_rows]);
      element = beta == T{} ? total : total + scaled(beta, element);
    }
  }
}

#define EINSMITH_INSTANTIATE(T) template decltype(multiply_in_pieces<T>) multiply_in_pieces<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
