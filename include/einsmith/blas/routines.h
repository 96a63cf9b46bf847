#pragma once

// The typed layer. Arguments are cuBLAS's, but scalars go by value and results are returned. A bad
// one throws `ArgumentError`, and nothing is written. docs/blas.md says what each routine does.

#include <einsmith/blas/handle.h>

#include <span>
#include <vector>

namespace einsmith::blas {

/// A batch is a list of pointers to matrices. All lists of a call have the same length.
template <class T>
using Inputs = std::type_identity_t<std::span<const T* const>>;
template <class T>
using Outputs = std::vector<T*>;

// Level 1.

template <Element T>
EINSMITH_EXPORT void copy(const Handle& handle, Index n, const T* x, Index incx, T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void swap(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void axpy(const Handle& handle, Index n, Value<T> alpha, const T* x, Index incx,
                          T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void scal(const Handle& handle, Index n, Value<T> alpha, T* x, Index incx);
/// With a real alpha.
template <ComplexElement T>
EINSMITH_EXPORT void rscal(const Handle& handle, Index n, Real<T> alpha, T* x, Index incx);
template <RealElement T>
EINSMITH_EXPORT T dot(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                      Index incy);
template <ComplexElement T>
EINSMITH_EXPORT T dotu(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                       Index incy);
template <ComplexElement T>
EINSMITH_EXPORT T dotc(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                       Index incy);
template <Element T>
EINSMITH_EXPORT Real<T> nrm2(const Handle& handle, Index n, const T* x, Index incx);
template <Element T>
EINSMITH_EXPORT Real<T> asum(const Handle& handle, Index n, const T* x, Index incx);
/// Positions are from 1, and 0 stands for none.
template <Element T>
EINSMITH_EXPORT Index iamax(const Handle& handle, Index n, const T* x, Index incx);
template <Element T>
EINSMITH_EXPORT Index iamin(const Handle& handle, Index n, const T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void rot(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                         Real<T> c, Value<T> s);
/// With a real s.
template <ComplexElement T>
EINSMITH_EXPORT void rrot(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                          Real<T> c, Real<T> s);
/// These write through pointers, so they wait for the stream.
template <Element T>
EINSMITH_EXPORT void rotg(const Handle& handle, T* a, T* b, Real<T>* c, T* s);
template <RealElement T>
EINSMITH_EXPORT void rotm(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                          const T* param);
template <RealElement T>
EINSMITH_EXPORT void rotmg(const Handle& handle, T* d1, T* d2, T* x1, Value<T> y1, T* param);

// Level 2.

template <Element T>
EINSMITH_EXPORT void gemv(const Handle& handle, Op op, Index m, Index n, Value<T> alpha, const T* a,
                          Index lda, const T* x, Index incx, Value<T> beta, T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void gbmv(const Handle& handle, Op op, Index m, Index n, Index kl, Index ku,
                          Value<T> alpha, const T* a, Index lda, const T* x, Index incx,
                          Value<T> beta, T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void symv(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* a,
                          Index lda, const T* x, Index incx, Value<T> beta, T* y, Index incy);
template <RealElement T>
EINSMITH_EXPORT void sbmv(const Handle& handle, Fill uplo, Index n, Index k, Value<T> alpha,
                          const T* a, Index lda, const T* x, Index incx, Value<T> beta, T* y,
                          Index incy);
template <RealElement T>
EINSMITH_EXPORT void spmv(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* ap,
                          const T* x, Index incx, Value<T> beta, T* y, Index incy);
template <ComplexElement T>
EINSMITH_EXPORT void hemv(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* a,
                          Index lda, const T* x, Index incx, Value<T> beta, T* y, Index incy);
template <ComplexElement T>
EINSMITH_EXPORT void hbmv(const Handle& handle, Fill uplo, Index n, Index k, Value<T> alpha,
                          const T* a, Index lda, const T* x, Index incx, Value<T> beta, T* y,
                          Index incy);
template <ComplexElement T>
EINSMITH_EXPORT void hpmv(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* ap,
                          const T* x, Index incx, Value<T> beta, T* y, Index incy);
template <Element T>
EINSMITH_EXPORT void trmv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, const T* a,
                          Index lda, T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void tbmv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, Index k,
                          const T* a, Index lda, T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void tpmv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, const T* ap,
                          T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void trsv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, const T* a,
                          Index lda, T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void tbsv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, Index k,
                          const T* a, Index lda, T* x, Index incx);
template <Element T>
EINSMITH_EXPORT void tpsv(const Handle& handle, Fill uplo, Op op, Diag diag, Index n, const T* ap,
                          T* x, Index incx);
template <RealElement T>
EINSMITH_EXPORT void ger(const Handle& handle, Index m, Index n, Value<T> alpha, const T* x,
                         Index incx, const T* y, Index incy, T* a, Index lda);
template <ComplexElement T>
EINSMITH_EXPORT void geru(const Handle& handle, Index m, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* a, Index lda);
template <ComplexElement T>
EINSMITH_EXPORT void gerc(const Handle& handle, Index m, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* a, Index lda);
template <Element T>
EINSMITH_EXPORT void syr(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                         Index incx, T* a, Index lda);
template <RealElement T>
EINSMITH_EXPORT void spr(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                         Index incx, T* ap);
template <ComplexElement T>
EINSMITH_EXPORT void her(const Handle& handle, Fill uplo, Index n, Real<T> alpha, const T* x,
                         Index incx, T* a, Index lda);
template <ComplexElement T>
EINSMITH_EXPORT void hpr(const Handle& handle, Fill uplo, Index n, Real<T> alpha, const T* x,
                         Index incx, T* ap);
template <Element T>
EINSMITH_EXPORT void syr2(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* a, Index lda);
template <RealElement T>
EINSMITH_EXPORT void spr2(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* ap);
template <ComplexElement T>
EINSMITH_EXPORT void her2(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* a, Index lda);
template <ComplexElement T>
EINSMITH_EXPORT void hpr2(const Handle& handle, Fill uplo, Index n, Value<T> alpha, const T* x,
                          Index incx, const T* y, Index incy, T* ap);

// Level 3, and the operations on single elements.

template <Element T>
EINSMITH_EXPORT void gemm(const Handle& handle, Op op_a, Op op_b, Index m, Index n, Index k,
                          Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                          Value<T> beta, T* c, Index ldc);
/// One triangle of a square `gemm`.
template <Element T>
EINSMITH_EXPORT void gemmtr(const Handle& handle, Fill uplo, Op op_a, Op op_b, Index n, Index k,
                            Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                            Value<T> beta, T* c, Index ldc);
template <Element T>
EINSMITH_EXPORT void symm(const Handle& handle, Side side, Fill uplo, Index m, Index n,
                          Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                          Value<T> beta, T* c, Index ldc);
template <ComplexElement T>
EINSMITH_EXPORT void hemm(const Handle& handle, Side side, Fill uplo, Index m, Index n,
                          Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                          Value<T> beta, T* c, Index ldc);
template <Element T>
EINSMITH_EXPORT void syrk(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                          const T* a, Index lda, Value<T> beta, T* c, Index ldc);
template <ComplexElement T>
EINSMITH_EXPORT void herk(const Handle& handle, Fill uplo, Op op, Index n, Index k, Real<T> alpha,
                          const T* a, Index lda, Real<T> beta, T* c, Index ldc);
template <Element T>
EINSMITH_EXPORT void syr2k(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                           const T* a, Index lda, const T* b, Index ldb, Value<T> beta, T* c,
                           Index ldc);
template <ComplexElement T>
EINSMITH_EXPORT void her2k(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                           const T* a, Index lda, const T* b, Index ldb, Real<T> beta, T* c,
                           Index ldc);
template <Element T>
EINSMITH_EXPORT void syrkx(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                           const T* a, Index lda, const T* b, Index ldb, Value<T> beta, T* c,
                           Index ldc);
template <ComplexElement T>
EINSMITH_EXPORT void herkx(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                           const T* a, Index lda, const T* b, Index ldb, Real<T> beta, T* c,
                           Index ldc);
/// C may be B itself.
template <Element T>
EINSMITH_EXPORT void trmm(const Handle& handle, Side side, Fill uplo, Op op, Diag diag, Index m,
                          Index n, Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                          T* c, Index ldc);
template <Element T>
EINSMITH_EXPORT void trsm(const Handle& handle, Side side, Fill uplo, Op op, Diag diag, Index m,
                          Index n, Value<T> alpha, const T* a, Index lda, T* b, Index ldb);
template <Element T>
EINSMITH_EXPORT void geam(const Handle& handle, Op op_a, Op op_b, Index m, Index n, Value<T> alpha,
                          const T* a, Index lda, Value<T> beta, const T* b, Index ldb, T* c,
                          Index ldc);
template <Element T>
EINSMITH_EXPORT void dgmm(const Handle& handle, Side side, Index m, Index n, const T* a, Index lda,
                          const T* x, Index incx, T* c, Index ldc);
template <Element T>
EINSMITH_EXPORT void tpttr(const Handle& handle, Fill uplo, Index n, const T* ap, T* a, Index lda);
template <Element T>
EINSMITH_EXPORT void trttp(const Handle& handle, Fill uplo, Index n, const T* a, Index lda, T* ap);

// Batches.

template <Element T>
EINSMITH_EXPORT void gemm_batched(const Handle& handle, Op op_a, Op op_b, Index m, Index n, Index k,
                                  Value<T> alpha, Inputs<T> a, Index lda, Inputs<T> b, Index ldb,
                                  Value<T> beta, const Outputs<T>& c, Index ldc);
template <Element T>
EINSMITH_EXPORT void gemm_strided_batched(const Handle& handle, Op op_a, Op op_b, Index m, Index n,
                                          Index k, Value<T> alpha, const T* a, Index lda,
                                          Index stride_a, const T* b, Index ldb, Index stride_b,
                                          Value<T> beta, T* c, Index ldc, Index stride_c,
                                          Index count);
template <Element T>
EINSMITH_EXPORT void trsm_batched(const Handle& handle, Side side, Fill uplo, Op op, Diag diag,
                                  Index m, Index n, Value<T> alpha, Inputs<T> a, Index lda,
                                  const Outputs<T>& b, Index ldb);
template <Element T>
EINSMITH_EXPORT void getrf_batched(const Handle& handle, Index n, const Outputs<T>& a, Index lda,
                                   int* pivots, int* info);
template <Element T>
EINSMITH_EXPORT void getrs_batched(const Handle& handle, Op op, Index n, Index nrhs, Inputs<T> a,
                                   Index lda, const int* pivots, const Outputs<T>& b, Index ldb);
template <Element T>
EINSMITH_EXPORT void getri_batched(const Handle& handle, Index n, Inputs<T> a, Index lda,
                                   const int* pivots, const Outputs<T>& c, Index ldc, int* info);
template <Element T>
EINSMITH_EXPORT void matinv_batched(const Handle& handle, Index n, Inputs<T> a, Index lda,
                                    const Outputs<T>& c, Index ldc, int* info);

}  // namespace einsmith::blas
