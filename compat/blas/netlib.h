#pragma once

// What the Fortran and CBLAS symbols share.

#include <einsmith/blas.h>

#include <cmath>
#include <cstddef>

#define NETLIB_EXPORT extern "C" EINSMITH_EXPORT

// A program may define these two itself.
NETLIB_EXPORT void xerbla_(const char* routine, const int* position, std::size_t length);
NETLIB_EXPORT void cblas_xerbla(int position, const char* routine, const char* format, ...);

namespace einsmith::blas {

/// These give the exception that is being handled to the program's handler.
void report_to_fortran(const char* routine);
void report_to_cblas(const char* routine);
/// Reports an argument by its place among CBLAS's.
void refuse_in_cblas(const char* routine, int position);

/// Calls `work`, which is left to give 0 if it fails.
template <class Work, class Report>
[[gnu::always_inline]] inline auto reporting(const Work& work, const Report& report) {
  try {
    return work();
  } catch (const std::exception&) {
    report();
    return decltype(work())();
  }
}

// The routines in which netlib differs from the typed layer.

template <class T>
void trmm_in_place(const Handle& handle, Side side, Fill uplo, Op op, Diag diag, Index m, Index n,
                   Value<T> alpha, const T* a, Index lda, T* b, Index ldb) {
  trmm<T>(handle, side, uplo, op, diag, m, n, alpha, a, lda, b, ldb, b, ldb);
}

template <class T>
Real<T> any_nrm2(const Handle& /*handle*/, Index n, const T* x, Index incx) {
  return n > 0 ? Views<T>::norm({x, n, std::abs(incx)}) : 0;
}

double dot_in_double(const Handle& handle, Index n, const float* x, Index incx, const float* y,
                     Index incy);
float dot_with_bias(const Handle& handle, Index n, float bias, const float* x, Index incx,
                    const float* y, Index incy);

template <class Part>
Part parts_magnitude(const void* number) {
  const auto* parts = static_cast<const Part*>(number);
  return std::abs(parts[0]) + std::abs(parts[1]);
}

}  // namespace einsmith::blas
