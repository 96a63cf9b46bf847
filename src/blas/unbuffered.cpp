#include "blas/unbuffered.h"

#include "blas/block.h"
#include "blas/checks.h"
#include "blas/sweep.h"

namespace einsmith::blas {
namespace {

template <class T>
std::remove_const_t<T> element_of(const VectorView<T>& x, Index n) {
  return conjugate_if(x.is_conjugated, x.data[n * x.stride]);
}

/// A matrix in any storage, row by row as it is seen.
template <class T>
class RowsOf {
 public:
  explicit RowsOf(const MatrixView<const T>& a) : a_(a), stored_(a, a.data) {}

  /// Row i times x, but for the diagonal of a triangle.
  [[nodiscard]] T times_off_diagonal(Index i, const VectorView<const T>& x) const {
    const bool is_mirrored = a_.structure != Structure::general && !is_triangular(a_);
    Wide<T> sum = {};
    // It is stored column i, or stored row i, or for a mirrored matrix both.
    for (const bool is_column : {false, true}) {
      const bool is_image = is_column != a_.is_transposed;
      if (is_image && !is_mirrored) continue;
      const bool conjugates =
          a_.is_conjugated != (is_image && a_.structure == Structure::hermitian);
      const Range reach =
          (is_column ? stored_.rows_of(i) : Range{i - stored_.below(), i + stored_.above() + 1})
              .within({0, x.size});
      for (Index j = reach.begin; j < reach.end; ++j) {
        const T element = is_column ? stored_[i][j] : stored_[j][i];
        sum += times(conjugate_if(conjugates, element), element_of(x, j));
      }
    }
    return static_cast<T>(sum);
  }

  [[nodiscard]] T diagonal(Index i) const { return conjugate_if(a_.is_conjugated, stored_[i][i]); }

  [[nodiscard]] T times_row(Index i, const VectorView<const T>& x) const {
    const T rest = times_off_diagonal(i, x);
    if (a_.structure == Structure::general) return rest;
    const T own = element_of(x, i);
    if (a_.structure == Structure::unit_triangular) return rest + own;
    if (a_.structure == Structure::hermitian) return rest + std::real(diagonal(i)) * own;
    return rest + times(diagonal(i), own);
  }

 private:
  MatrixView<const T> a_;
  StoredColumns<T> stored_;
};

}  // namespace

template <class T>
void Unbuffered<T>::multiply(T alpha, const ConstMatrix& a, const ConstVector& x, T beta,
                             const Vector& y) {
  const RowsOf<T> rows(a);
  for (Index i = 0; i < y.size; ++i) {
    T& element = y.data[i * y.stride];
    const T term = scaled(alpha, rows.times_row(i, x));
    element = beta == T{} ? term : term + scaled(beta, element);
  }
}

template <class T>
void Unbuffered<T>::multiply_in_place(const ConstMatrix& a, const Vector& x) {
  const RowsOf<T> rows(a);
  for (Index n = 0; n < x.size; ++n) {
    const Index i = is_upper(a) ? n : x.size - 1 - n;
    x.data[i * x.stride] = rows.times_row(i, x);
  }
}

template <class T>
void Unbuffered<T>::solve(const ConstMatrix& a, const Vector& x) {
  const RowsOf<T> rows(a);
  for (Index n = 0; n < x.size; ++n) {
    const Index i = is_upper(a) ? x.size - 1 - n : n;
    T& element = x.data[i * x.stride];
    element -= rows.times_off_diagonal(i, x);
    // Like netlib, it leaves a zero undivided unless A is transposed.
    if (a.structure == Structure::triangular && (a.is_transposed || element != T{})) {
      element = quotient(element, rows.diagonal(i));
    }
  }
}

template <class T>
void Unbuffered<T>::update(T alpha, const ConstVector& x, const ConstVector& y,
                           const MatrixView<T>& a, bool both_ways) {
  const StoredColumns<T> columns(a, a.data);
  const bool is_hermitian = a.structure == Structure::hermitian;
  const auto change = [&](Index i, Index j) {
    const T own = times(element_of(x, i), scaled(alpha, element_of(y, j)));
    if (!both_ways) return own;
    const T image = times(element_of(y, i), scaled(alpha, element_of(x, j)));
    return own + conjugate_if(is_hermitian, image);
  };
  for (Index j = 0; j < a.stored_columns; ++j) {
    T* const column = columns[j];
    const Range rows = columns.rows_of(j).within({0, a.stored_rows});
    for (Index i = rows.begin; i < rows.end; ++i) column[i] += change(i, j);
    if (a.structure == Structure::general) continue;
    column[j] =
        is_hermitian ? T{std::real(column[j]) + std::real(change(j, j))} : column[j] + change(j, j);
  }
}

#define EINSMITH_INSTANTIATE(T) template struct Unbuffered<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
