#include "blas/long_sums.h"

#include "blas/sharing.h"

namespace einsmith::blas {

template <class T>
int threads_for_terms(Index rows, Index columns, Index terms) {
  if (rows * columns > tuning::kMostSharedSums) return 1;
  const Geometry& sizes = geometry<T>();
  // With so few sums, reading the factors may well take longer than multiplying them.
  const double work_per_term = std::max(
      static_cast<double>(rows * columns) * sizes.fmas_per_term / tuning::kVectorFmasPerThread,
      static_cast<double>((rows + columns) * kBytes<T>) / tuning::kBytesPerThread);
  const int wanted = threads_for(work_per_term * static_cast<double>(terms));
  const Index parts = std::min<Index>(wanted, terms / tuning::kLeastTermsPerThread);
  const Index microtiles =
      divide_up(rows, sizes.microtile_rows) * divide_up(columns, sizes.microtile_columns);
  return parts >= std::min<Index>(wanted, microtiles) ? static_cast<int>(parts) : 1;
}

template <class T>
void multiply_in_pieces(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c) {
  constexpr Index kUnit = 128 / kBytes<T>;  // so that threads share no pair of lines
  const int threads = threads_for_terms<T>(c.rows(), c.columns(), a.columns());
  const Index size = c.stored_rows * c.stored_columns;
  const Index room = round_up(size, kUnit);
  Buffer<T> sums_buffer;
  Buffer<Wide<T>> totals_buffer;
  T* const sums = sums_buffer.hold(threads * room);
  Wide<T>* const totals = totals_buffer.hold(threads * room);
  const bool has_memory = sums != nullptr && totals != nullptr;
  const auto for_each_element = [&](Range columns, const auto& visit) {
    for (Index j = columns.begin; j < columns.end; ++j) {
      const Range rows = stored_rows_of(c, j);
      for (Index i = rows.begin; i < rows.end; ++i) visit(i, j, i + j * c.stored_rows);
    }
  };

  const auto add_part = [&](Index part) {
    MatrixView<T> piece = c;
    piece.data = sums + part * room;
    piece.ld = c.stored_rows;
    Wide<T>* const own = totals + part * room;
    std::fill_n(own, size, Wide<T>{});
    const Range all = part_of({0, a.columns()}, part, threads, kUnit);
    for (Index first = all.begin; first < all.end && !is_stopped();
         first += tuning::kMostSingleTerms) {
      const Range terms = all.within({first, first + tuning::kMostSingleTerms});
      Views<T>::multiply(alpha, window(a, {0, a.rows()}, terms), window(b, terms, {0, b.columns()}),
                         T{}, piece);
      for_each_element({0, c.stored_columns},
                       [&](Index /*i*/, Index /*j*/, Index n) { own[n] += piece.data[n]; });
    }
  };
  if (has_memory) threads == 1 ? add_part(0) : share(threads, threads, add_part);

  const auto total_at = [&](Index i, Index j, Index n) {
    if (!has_memory) {
      // A dot adds its pieces in double precision too, and needs no memory.
      if (c.is_transposed) std::swap(i, j);
      return scaled(alpha, Views<T>::dot(column_of(a.transposed(), i), column_of(b, j)));
    }
    Wide<T> total = totals[n];
    for (Index part = 1; part < threads; ++part) total += totals[part * room + n];
    return static_cast<T>(total);
  };
  const double work =
      static_cast<double>(threads * size * kBytes<Wide<T>>) / tuning::kBytesPerThread;
  share_range(work, {0, c.stored_columns}, 1, [&](Range columns) {
    for_each_element(columns, [&](Index i, Index j, Index n) {
      T& element = c.data[i + j * c.ld];
      const T total = total_at(i, j, n);
      element = beta == T{} ? total : total + scaled(beta, element);
    });
  });
}

#define EINSMITH_INSTANTIATE(T)                                 \
  template decltype(threads_for_terms<T>) threads_for_terms<T>; \
  template decltype(multiply_in_pieces<T>) multiply_in_pieces<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
