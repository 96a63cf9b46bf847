// Level 3 products, alone and in batches.

#include "blas/matrix_matrix.h"

#include "blas/batch.h"
#include "blas/long_sums.h"
#include "blas/product.h"
#include "blas/vectors.h"

namespace einsmith::blas {
namespace {

void check_product(const MatrixForm& a, const MatrixForm& b, const MatrixForm& c) {
  check_dense("A", a);
  check_dense("B", b);
  check_dense("C", c);
  require(!is_triangular(a) && !is_triangular(b) && c.structure != Structure::unit_triangular,
          "a triangular factor needs multiply_in_place");
  require_equal("the width of A", a.columns(), "the height of B", b.rows());
  require_equal("the height of A", a.rows(), "the height of C", c.rows());
  require_equal("the width of B", b.columns(), "the width of C", c.columns());
}

template <class T>
void clear_imaginary_diagonal(const MatrixView<T>& c) {
  if (c.structure == Structure::hermitian) clear_imaginary_diagonal(block_of(c), c.stored_rows);
}

template <class T>
void rescale_stored(T beta, const MatrixView<T>& c) {
  for (Index j = 0; j < c.stored_columns; ++j) {
    const Range rows = stored_rows_of(c, j);
    rescale(beta, VectorView<T>{c.data + j * c.ld + rows.begin, rows.size()});
  }
}

template <class T>
Product<T> product_of(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                      const MatrixView<T>& c) {
  const Finish part = c.structure == Structure::general ? Finish::whole
                      : is_upper(c)                     ? Finish::upper
                                                        : Finish::lower;
  return {c.rows(),
          c.columns(),
          a.columns(),
          alpha,
          {block_of(a), a.structure, is_upper(a)},
          {block_of(b.transposed()), b.structure, !is_upper(b)},
          beta,
          block_of(c),
          part};
}

template <class T>
void multiply_checked(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                      const MatrixView<T>& c) {
  const bool has_terms = alpha != T{} && a.columns() > 0;
  if (is_empty(c) || (!has_terms && beta == T{1})) return;
  const bool is_whole = c.structure == Structure::general;
  if (beta != T{}) clear_imaginary_diagonal(c);
  if (!has_terms) {
    rescale_stored(beta, c);
  } else if (has_long_sums(a) && b.structure == Structure::general) {
    multiply_in_pieces(alpha, a, b, beta, c);
  } else if (is_whole && c.columns() == 1 && b.structure == Structure::general) {
    Views<T>::multiply(alpha, a, column_of(b, 0), beta, column_of(c, 0));
  } else if (is_whole && c.rows() == 1 && a.structure == Structure::general) {
    Views<T>::multiply(alpha, b.transposed(), column_of(a.transposed(), 0), beta,
                       column_of(c.transposed(), 0));
  } else if (shares_terms(a, b)) {
    multiply_in_pieces(alpha, a, b, beta, c);
  } else {
    product_of(alpha, a, b, beta, c).run();
  }
  clear_imaginary_diagonal(c);
}

}  // namespace

template <Element T>
[[gnu::flatten]] void Views<T>::multiply(Value<T> alpha, const ConstMatrix& a, const ConstMatrix& b,
                                         Value<T> beta, const Matrix& c) {
  check_product(a, b, c);
  check_memory("C", c);
  if (alpha != T{} && !is_empty(c)) {
    check_memory("A", a);
    check_memory("B", b);
  }
  multiply_checked(alpha, a, b, beta, c);
}

template <class T>
void multiply_both_ways(T alpha, const MatrixView<const T>& a, const MatrixView<const T>& b, T beta,
                        const MatrixView<T>& c) {
  const bool is_hermitian = kIsComplex<T> && c.structure == Structure::hermitian;
  const Op mirror = is_hermitian ? Op::adjoint : Op::transpose;
  const Index order = c.rows();
  const bool folds =
      order > 0 && order <= tuning::kMostFoldedOrder && alpha != T{} && a.columns() > 0;
  Buffer<T> buffer;
  const Index ld = round_up(order, geometry<T>().lanes);
  T* const product = folds ? buffer.hold(2 * ld * order) : nullptr;
  if (product == nullptr) {
    Views<T>::multiply(alpha, a, b, beta, c);
    return Views<T>::multiply(conjugate_if(is_hermitian, alpha), b.with(mirror), a.with(mirror),
                              T{1}, c);
  }
  check_memory("C", c);
  T* const sum = product + ld * order;
  const Layout layout = c.is_transposed ? Layout::row_major : Layout::column_major;
  Views<T>::multiply(alpha, a, b, T{}, dense_view(product, order, order, ld, layout));
  copy_block<T>({product, ld, 1, is_hermitian}, order, order, panels_in(sum, ld));
  copy_block<T>({product, 1, ld}, order, order, panels_in(sum, ld), PanelCopy::kAdds);
  const Block<T> stored = {c.data, 1, c.ld};
  const bool is_upper = c.fill == Fill::upper;
  if (beta != T{}) clear_imaginary_diagonal(c);
  if (beta != T{} && beta != T{1}) rescale_stored(beta, c);
  copy_half<T>({sum, 1, ld}, order, is_upper, stored,
               beta == T{} ? PanelCopy::kPlain : PanelCopy::kAdds);
  clear_imaginary_diagonal(c);
}

template <Element T>
void Views<T>::multiply(T alpha, const ConstBatch& a, const ConstBatch& b, T beta, const Batch& c) {
  check_product(a.form, b.form, c.form);
  const Index count = std::ssize(c.data);
  if (is_empty(c.form)) return;
  check_batch("C", c, count);
  const bool reads = alpha != T{} && a.form.columns() > 0;
  if (reads) {
    check_batch("A", a, count);
    check_batch("B", b, count);
  }
  const double terms =
      static_cast<double>(c.form.rows() * c.form.columns()) * static_cast<double>(a.form.columns());
  Product<T> product = product_of<T>(alpha, {a.form}, {b.form}, beta, {c.form});
  const bool swaps = product.c.row_stride != 1;
  product.orient();
  share_batch<T>(count, 1, terms, [&](Range part) {
    if (reads && product.part == Finish::whole && product.is_small() &&
        !has_long_sums(ConstMatrix{a.form})) {
      SmallProduct<T> small(product);
      for (Index n = part.begin; n < part.end; ++n)
        small.run((swaps ? b : a).data[n], (swaps ? a : b).data[n], c.data[n]);
      return;
    }
    for (Index n = part.begin; n < part.end; ++n) {
      multiply_checked(alpha, reads ? a[n] : ConstMatrix{a.form},
                       reads ? b[n] : ConstMatrix{b.form}, beta, c[n]);
    }
  });
}

template <Element T>
void Views<T>::solve(T alpha, const ConstBatch& a, const Batch& b) {
  const Index count = std::ssize(b.data);
  check_batch("B", b, count);
  const bool reads = alpha != T{} && !is_empty(b.form);
  if (reads) check_batch("A", a, count);
  const double terms =
      static_cast<double>(b.form.rows() * b.form.columns()) * static_cast<double>(a.form.rows());
  share_batch<T>(count, 1, terms, [&](Range part) {
    for (Index n = part.begin; n < part.end; ++n) {
      solve(alpha, reads ? a[n] : ConstMatrix{a.form}, b[n]);
    }
  });
}

#define EINSMITH_INSTANTIATE(T) template decltype(multiply_both_ways<T>) multiply_both_ways<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE_VIEWS)

}  // namespace einsmith::blas
