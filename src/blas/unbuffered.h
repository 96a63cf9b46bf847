#pragma once

// Level 2 in plain loops, for when there is no memory to copy a vector to. Nothing is checked.

#include <einsmith/blas/views.h>

namespace einsmith::blas {

/// Each is the operation of that name in `Views`.
template <class T>
struct Unbuffered {
  using Vector = VectorView<T>;
  using ConstVector = VectorView<const T>;
  using ConstMatrix = MatrixView<const T>;

  static void multiply(T alpha, const ConstMatrix& a, const ConstVector& x, T beta,
                       const Vector& y);
  static void multiply_in_place(const ConstMatrix& a, const Vector& x);
  static void solve(const ConstMatrix& a, const Vector& x);
  /// Here x goes along A's stored columns.
  static void update(T alpha, const ConstVector& x, const ConstVector& y, const MatrixView<T>& a,
                     bool both_ways);
};

}  // namespace einsmith::blas
