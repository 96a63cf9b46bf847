#include "blas/long_sums.h"

#include <vector>

#include "blas/shortage.h"

namespace einsmith::blas {

template <class T>
void multiply_in_pieces(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c) {
  const Index size = c.stored_rows * c.stored_columns;
  auto sums = unless_out_of_memory([&] { return std::vector<T>(size); });
  auto totals = unless_out_of_memory([&] { return std::vector<Wide<T>>(size); });
  const bool has_memory = !sums.empty() && !totals.empty();
  MatrixView<T> piece = c;
  piece.data = sums.data();
  piece.ld = c.stored_rows;
  for (Index first = 0; has_memory && first < a.columns(); first += tuning::kMostSingleTerms) {
    const Range terms = {first, std::min(first + tuning::kMostSingleTerms, a.columns())};
    Views<T>::multiply(alpha, window(a, {0, a.rows()}, terms), window(b, terms, {0, b.columns()}),
                       T{}, piece);
    for (std::size_t n = 0; n < sums.size(); ++n) totals[n] += sums[n];
  }
  // A dot adds its pieces in double precision too, and needs no memory.
  const auto total_at = [&](Index i, Index j) {
    if (has_memory) return static_cast<T>(totals[i + j * c.stored_rows]);
    if (c.is_transposed) std::swap(i, j);
    return scaled(alpha, Views<T>::dot(column_of(a.transposed(), i), column_of(b, j)));
  };
  for (Index j = 0; j < c.stored_columns; ++j) {
    const Range rows = stored_rows_of(c, j);
    for (Index i = rows.begin; i < rows.end; ++i) {
      T& element = c.data[i + j * c.ld];
      const T total = total_at(i, j);
      element = beta == T{} ? total : total + scaled(beta, element);
    }
  }
}

#define EINSMITH_INSTANTIATE(T) template decltype(multiply_in_pieces<T>) multiply_in_pieces<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
