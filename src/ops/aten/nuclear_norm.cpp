// The singular values of A are the roots of the eigenvalues of A A^H. That product, and its
// reduction to a tridiagonal matrix, run on einsmith's kernels. Eigen finds the eigenvalues, and
// takes over where squaring would lose digits.

#include <einsmith/blas/views.h>
#include <einsmith/ops.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <vector>

#include "api/call.h"
#include "core/dtype_traits.h"
#include "core/message.h"
#include "ops/aten/results.h"
#include "ops/aten/spectra.h"
#include "ops/aten/tensors.h"
#include "runtime/buffer.h"
#include "runtime/interrupt.h"
#include "runtime/sharing.h"

namespace einsmith::ops {
namespace {

using core::concat;
using core::fail;
using runtime::Buffer;

template <class T>
blas::MatrixView<T> hermitian_view(T* data, std::int64_t order, std::int64_t ld) {
  constexpr auto kKind =
      blas::RealElement<T> ? blas::Structure::symmetric : blas::Structure::hermitian;
  return blas::dense_view(data, order, order, ld).as(kKind, blas::Fill::lower);
}

/// Householder's reduction of the lower triangle of a column-major Hermitian matrix. Only the sizes
/// of the elements beside the diagonal matter.
template <class T>
void tridiagonalise(T* matrix, std::int64_t order, double* diagonal, double* beside) {
  using Blas = blas::Views<T>;
  const Buffer<T> product(order);
  for (std::int64_t k = 0; k < order; ++k) {
    T* const corner = matrix + k * (order + 1);
    diagonal[k] = std::real(*corner);
    const std::int64_t rest = order - k - 1;
    if (rest == 0) return;
    const blas::VectorView<T> v{corner + 1, rest};
    const double length = beside[k] = Blas::norm(v);
    // The matrix is scaled, so such a column is as good as zero.
    if (rest == 1 || length < 0x1p-300) continue;
    const double first = std::abs(v.data[0]);
    v.data[0] += first < 0x1p-400 ? T{length} : v.data[0] * (length / first);
    const double tau = 1 / (length * (length + first));
    const blas::MatrixView<T> trailing = hermitian_view(corner + order + 1, rest, order);
    const blas::VectorView<T> w{product.data(), rest};
    Blas::multiply(tau, trailing, v, 0, w);
    Blas::add(-tau / 2 * std::real(Blas::dot(v.conjugated(), w)), v, w);
    Blas::update_both_ways(-1, v, w.conjugated(), trailing);
    runtime::check_interrupt();
  }
}

double by_svd(const double* matrix, std::int64_t rows, std::int64_t columns) {
  return sum_of_singular_values(matrix, rows, columns);
}

/// The real matrix that acts as a complex one has each of its singular values twice.
double by_svd(const std::complex<double>* matrix, std::int64_t rows, std::int64_t columns) {
  const Buffer<std::complex<double>> doubled(2 * rows * columns);
  std::transform(matrix, matrix + rows * columns,
                 std::copy_n(matrix, rows * columns, doubled.data()),
                 [](std::complex<double> z) { return std::complex(-z.imag(), z.real()); });
  return sum_of_singular_values(reinterpret_cast<double*>(doubled.data()), 2 * rows, 2 * columns) /
         2;
}

/// Of a row-major matrix that is no taller than wide, and whose greatest element is about 1 or 0.
template <class T>
double nuclear_norm_of(const T* matrix, std::int64_t rows, std::int64_t columns,
                       bool needs_all_digits) {
  const Buffer<T> gram(rows * rows);
  const auto a = blas::dense_view(matrix, rows, columns, columns, blas::Layout::row_major);
  blas::Views<T>::multiply(1, a, a.with(blas::Op::adjoint), 0,
                           hermitian_view(gram.data(), rows, rows));
  std::vector<double> values(rows);
  std::vector<double> beside(rows - 1);
  tridiagonalise(gram.data(), rows, values.data(), beside.data());
  tridiagonal_eigenvalues(values, beside);

  const double greatest = std::sqrt(std::max(values.back(), 0.0));
  double sum = 0;
  double loss = 0;  // the error, as a multiple of what an SVD may have in one singular value
  for (const double value : values) {
    const double singular = std::sqrt(std::max(value, 0.0));
    sum += singular;
    loss += greatest / (2 * singular);
  }
  constexpr double kMostMeanLoss = 32;
  const bool is_exact = greatest == 0 || loss <= kMostMeanLoss * static_cast<double>(rows);
  return is_exact || !needs_all_digits ? sum : by_svd(matrix, rows, columns);
}

/// Of each matrix in the last two axes, in double precision.
Tensor nuclear_norms(const Tensor& x) {
  const std::int64_t rows = x.shape()[x.rank() - 2];
  const std::int64_t columns = x.shape()[x.rank() - 1];
  const DType wide = core::in_double_precision(x.dtype());
  const std::string_view size = core::is_complex(wide)
                                    ? "max(abs(real(x[...,i,j])), abs(imag(x[...,i,j])))"
                                    : "abs(x[...,i,j])";
  const std::vector<Tensor> scaled = run_all(
      concat("s[...] = f64(max[i,j](", size, ")); f[...] = 2 ** min(-exponent(s[...]), 1023); ",
             "a[...,i,j] = ", cast_name(wide), "(x[...,i,j]) * f[...]; return a, s, f"),
      {{"x", x}});
  const Tensor& norms = scaled[1];
  auto* const norm = elements<double>(norms);
  for (std::int64_t n = 0; n < norms.size(); ++n) {
    if (!std::isfinite(norm[n]))
      fail(ErrorCode::invalid_argument, "matrix ", n, " holds ",
           std::isnan(norm[n]) ? "NaN" : "an infinity");
  }
  const bool needs_all_digits = x.dtype() == wide;
  constexpr std::int64_t kWorkOfChunk = 1 << 17;
  const std::int64_t chunk =
      std::max<std::int64_t>(kWorkOfChunk / (rows * (rows * columns + 1000)), 1);
  runtime::share_chunks(norms.size(), chunk, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t n = begin; n < end; ++n) {
      const auto of = [&](const auto* matrices) {
        return nuclear_norm_of(matrices + n * rows * columns, rows, columns, needs_all_digits);
      };
      norm[n] = (core::is_complex(wide) ? of(elements<std::complex<double>>(scaled[0]))
                                        : of(elements<double>(scaled[0]))) /
                elements<double>(scaled[2])[n];
    }
  });
  return norms;
}

}  // namespace

Tensor nuclear_norm(const Tensor& input, const Axes& dim, bool keepdim, Tensor* out) {
  return api::named("nuclear_norm", [&] {
    check_floating(input.dtype(), "input", true);
    check_readable(input, "input");
    if (input.rank() < 2) check_matrix(input.shape(), "input");
    const Reduction reduction = Reduction::over(input, dim.empty() ? Axes{-2, -1} : dim, keepdim);
    if (reduction.reduced().size() != 2) {
      fail(ErrorCode::invalid_argument, "dim must be 2 axes, but is ", reduction.reduced());
    }
    Result result(out, OutTypes::exact, core::real_part(input.dtype()), input.device(),
                  reduction.result_shape());
    Tensor x = reduction.arranged(input);
    Dims axes = axes_between(0, x.rank());
    if (x.shape()[x.rank() - 2] > x.shape()[x.rank() - 1]) {
      std::swap(axes[x.rank() - 2], axes[x.rank() - 1]);
    }
    if (x.size() == 0) {
      fill_with_zeros(result.tensor());
    } else {
      copy_into(reduction.squeezed(result.tensor()), nuclear_norms(permuted(x, axes)));
    }
    return result.finish(reduction.result_names());
  });
}

}  // namespace einsmith::ops
