#pragma once

// The operations behind every BLAS routine, on views that say how memory is to be read. They run at
// once. Sizes that disagree throw `Error`, before anything is written. No output may overlap an
// input, unless the operation says so.

#include <einsmith/blas/types.h>
#include <einsmith/export.h>

#include <span>
#include <utility>

namespace einsmith::blas {

/// Element n is at `data[n * stride]`.
template <class T>
struct VectorView {
  T* data = nullptr;
  Index size = 0;
  Index stride = 1;
  bool is_conjugated = false;  // only an input may be

  operator VectorView<const T>() const { return {data, size, stride, is_conjugated}; }
  [[nodiscard]] VectorView conjugated() const { return {data, size, stride, !is_conjugated}; }
};

/// BLAS's three formats, each column by column.
enum class Storage : std::uint8_t { dense, band, packed };

/// But for `general`, a matrix is square and only one triangle of it is stored.
enum class Structure : std::uint8_t { general, symmetric, hermitian, triangular, unit_triangular };

/// A stored matrix, and whether to see it transposed or conjugated.
struct MatrixForm {
  Index stored_rows = 0;
  Index stored_columns = 0;
  Index ld = 0;     // from one stored column to the next; not for `packed`
  Index below = 0;  // diagonals of a `band` under the main one, and over it
  Index above = 0;
  Fill fill = Fill::lower;  // the stored triangle
  Storage storage = Storage::dense;
  Structure structure = Structure::general;
  bool is_transposed = false;
  bool is_conjugated = false;  // only an input may be

  [[nodiscard]] Index rows() const { return is_transposed ? stored_columns : stored_rows; }
  [[nodiscard]] Index columns() const { return is_transposed ? stored_rows : stored_columns; }
};

template <class T>
struct MatrixView : MatrixForm {
  T* data = nullptr;

  operator MatrixView<const T>() const { return changed<const T>(fill, structure, false, false); }

  [[nodiscard]] MatrixView transposed() const { return changed(fill, structure, true, false); }
  [[nodiscard]] MatrixView conjugated() const { return changed(fill, structure, false, true); }
  [[nodiscard]] MatrixView with(Op op) const {
    return changed(fill, structure, op != Op::none, op == Op::adjoint);
  }
  /// Made from the triangle `part` of the matrix as it is seen now.
  [[nodiscard]] MatrixView as(Structure kind, Fill part) const {
    return changed((part == Fill::upper) != is_transposed ? Fill::upper : Fill::lower, kind, false,
                   false);
  }

 private:
  // Field by field, which compilers keep in registers. A copy of the whole goes through memory.
  template <class U = T>
  [[nodiscard]] MatrixView<U> changed(Fill part, Structure kind, bool transposes,
                                      bool conjugates) const {
    return {{stored_rows, stored_columns, ld, below, above, part, storage, kind,
             is_transposed != transposes, is_conjugated != conjugates},
            data};
  }
};

template <class T>
MatrixView<T> dense_view(T* data, Index rows, Index columns, Index ld,
                         Layout layout = Layout::column_major) {
  const bool by_rows = layout == Layout::row_major;
  if (by_rows) std::swap(rows, columns);
  return {{.stored_rows = rows, .stored_columns = columns, .ld = ld, .is_transposed = by_rows},
          data};
}

template <class T>
MatrixView<T> band_view(T* data, Index rows, Index columns, Index below, Index above, Index ld,
                        Layout layout = Layout::column_major) {
  MatrixView<T> view = dense_view(data, rows, columns, ld, layout);
  view.storage = Storage::band;
  view.below = view.is_transposed ? above : below;
  view.above = view.is_transposed ? below : above;
  return view;
}

template <class T>
MatrixView<T> packed_view(T* data, Index order, Structure kind, Fill part,
                          Layout layout = Layout::column_major) {
  MatrixView<T> view = dense_view(data, order, order, 0, layout).as(kind, part);
  view.storage = Storage::packed;
  return view;
}

/// Where alpha is 0, the factors are not read; where beta is 0, nor is what it scales.
template <Element T>
struct EINSMITH_EXPORT Views {
  using Vector = VectorView<T>;
  using ConstVector = VectorView<const T>;
  using Matrix = MatrixView<T>;
  using ConstMatrix = MatrixView<const T>;

  static void copy(const ConstVector& x, const Vector& y);
  static void swap(const Vector& x, const Vector& y);
  /// x *= alpha, so a NaN stays one if alpha is 0.
  static void scale(Value<T> alpha, const Vector& x);
  static void scale_parts(Real<T> alpha, const Vector& x);
  /// y += alpha x
  static void add(Value<T> alpha, const ConstVector& x, const Vector& y);
  /// (x, y) = (xx x + xy y, yx x + yy y)
  static void rotate(const Vector& x, const Vector& y, Real<T> xx, T xy, T yx, Real<T> yy);
  static T dot(const ConstVector& x, const ConstVector& y);
  static Real<T> norm(const ConstVector& x);
  /// These three take the magnitude as |re| + |im|. Positions are from 0, and -1 if x is empty.
  static Real<T> sum_magnitudes(const ConstVector& x);
  static Index find_largest(const ConstVector& x);
  static Index find_smallest(const ConstVector& x);

  /// y = alpha A x + beta y, for any storage and structure.
  static void multiply(Value<T> alpha, const ConstMatrix& a, const ConstVector& x, Value<T> beta,
                       const Vector& y);
  /// x = A x and x = A^-1 x, for a triangular A in any storage.
  static void multiply_in_place(const ConstMatrix& a, const Vector& x);
  static void solve(const ConstMatrix& a, const Vector& x);
  /// A += alpha x y^T, in what A stores.
  static void update(Value<T> alpha, const ConstVector& x, const ConstVector& y, const Matrix& a);
  /// The same plus that term's transpose, or its adjoint if A is Hermitian.
  static void update_both_ways(Value<T> alpha, const ConstVector& x, const ConstVector& y,
                               const Matrix& a);

  // From here on, matrices are dense.

  /// C = alpha A B + beta C, in what C stores. A and B are not triangular.
  static void multiply(Value<T> alpha, const ConstMatrix& a, const ConstMatrix& b, Value<T> beta,
                       const Matrix& c);
  /// B = alpha A B and B = alpha A^-1 B, for a triangular A.
  static void multiply_in_place(Value<T> alpha, const ConstMatrix& a, const Matrix& b);
  static void solve(Value<T> alpha, const ConstMatrix& a, const Matrix& b);
  /// C = alpha A + beta B. C may be the same view as either.
  static void add(T alpha, const ConstMatrix& a, T beta, const ConstMatrix& b, const Matrix& c);
  /// C = diag(x) A. C may be the same view as A.
  static void scale_rows(const ConstVector& x, const ConstMatrix& a, const Matrix& c);
  /// Copies the triangle that A and B store. Either may be packed.
  static void copy_triangle(const ConstMatrix& a, const Matrix& b);

  /// Matrices of one form.
  template <class U>
  struct BatchOf {
    MatrixForm form;
    std::span<U* const> data;

    MatrixView<U> operator[](Index n) const { return {form, data[n]}; }
  };
  using Batch = BatchOf<T>;
  using ConstBatch = BatchOf<const T>;

  static void multiply(T alpha, const ConstBatch& a, const ConstBatch& b, T beta, const Batch& c);
  static void solve(T alpha, const ConstBatch& a, const Batch& b);
  /// P A = L U in place. `pivots` and `info` are as in LAPACK, and null `pivots` means no pivoting.
  static void factor(const Batch& a, int* pivots, int* info);
  /// B = op(A)^-1 B, and C = A^-1, from what `factor` left.
  static void solve_factored(Op op, const ConstBatch& factors, const int* pivots, const Batch& b);
  static void invert_factored(const ConstBatch& factors, const int* pivots, const Batch& c,
                              int* info);
  static void invert(const ConstBatch& a, const Batch& c, int* info);
};

}  // namespace einsmith::blas
