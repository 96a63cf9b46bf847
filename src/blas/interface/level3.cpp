#include "blas/device/on_device.h"
#include "blas/interface/call.h"
#include "blas/matrix_matrix.h"

namespace einsmith::blas {
namespace {

template <class T>
void mirrored_product(RoutineCall call, Structure kind, Side side, Fill uplo, Index m, Index n,
                      T alpha, const T* a, Index lda, const T* b, Index ldb, T beta, T* c,
                      Index ldc) {
  call.option(side).option(uplo).size("m", m).size("n", n).skip();
  const auto left = facing(side, call.square(a, side == Side::left ? m : n, lda, kind, uplo));
  const auto right = facing(side, call.dense("ldb", b, m, n, ldb));
  const auto output = facing(side, call.skip().dense("ldc", c, m, n, ldc));
  call.multiply(alpha, left, right, beta, output);
}

enum class Update : std::uint8_t { one_factor, two_factors, two_terms };

template <class T>
void rank_k(RoutineCall call, Structure kind, Update update, Fill uplo, Op op, Index n, Index k,
            T alpha, const T* a, Index lda, const T* b, Index ldb, T beta, T* c, Index ldc) {
  const bool is_hermitian = kind == Structure::hermitian;
  const Op mirror = is_hermitian ? Op::adjoint : Op::transpose;
  call.option(uplo).option(op);
  if (kIsComplex<T> && op != Op::none && op != mirror) {
    call.refuse_value("op", static_cast<int>(op),
                      is_hermitian ? "none or adjoint" : "none or transpose");
  }
  call.size("n", n).size("k", k).skip();
  const auto left = call.factor("lda", op, a, n, k, lda);
  const auto right =
      (update == Update::one_factor ? left : call.factor("ldb", op, b, n, k, ldb)).with(mirror);
  const auto output = call.skip().dense("ldc", c, n, n, ldc).as(kind, uplo);
  if (update != Update::two_terms) return call.multiply(alpha, left, right, beta, output);
  call.launch([=] { multiply_both_ways(alpha, left, right, beta, output); });
}

}  // namespace

template <Element T>
[[gnu::flatten]] void gemm(const Handle& handle, Op op_a, Op op_b, Index m, Index n, Index k,
                           Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                           Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(gemm, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  RoutineCall call("gemm", handle);
  call.option(op_a).option(op_b).size("m", m).size("n", n).size("k", k).skip();
  const auto left = call.factor("lda", op_a, a, m, k, lda);
  const auto right = call.factor("ldb", op_b, b, k, n, ldb);
  const auto output = call.skip().dense("ldc", c, m, n, ldc);
  call.multiply(alpha, left, right, beta, output);
}

template <Element T>
void gemmtr(const Handle& handle, Fill uplo, Op op_a, Op op_b, Index n, Index k, Value<T> alpha,
            const T* a, Index lda, const T* b, Index ldb, Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(gemmtr, uplo, op_a, op_b, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  RoutineCall call("gemmtr", handle);
  call.option(uplo).option(op_a).option(op_b).size("n", n).size("k", k).skip();
  const auto left = call.factor("lda", op_a, a, n, k, lda);
  const auto right = call.factor("ldb", op_b, b, k, n, ldb);
  const auto output = call.skip().dense("ldc", c, n, n, ldc).as(Structure::symmetric, uplo);
  call.multiply(alpha, left, right, beta, output);
}

template <Element T>
[[gnu::flatten]] void symm(const Handle& handle, Side side, Fill uplo, Index m, Index n,
                           Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                           Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(symm, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
  mirrored_product({"symm", handle}, Structure::symmetric, side, uplo, m, n, alpha, a, lda, b, ldb,
                   beta, c, ldc);
}

template <ComplexElement T>
[[gnu::flatten]] void hemm(const Handle& handle, Side side, Fill uplo, Index m, Index n,
                           Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                           Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(hemm, side, uplo, m, n, alpha, a, lda, b, ldb, beta, c, ldc);
  mirrored_product({"hemm", handle}, Structure::hermitian, side, uplo, m, n, alpha, a, lda, b, ldb,
                   beta, c, ldc);
}

template <Element T>
[[gnu::flatten]] void syrk(const Handle& handle, Fill uplo, Op op, Index n, Index k, Value<T> alpha,
                           const T* a, Index lda, Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(syrk, uplo, op, n, k, alpha, a, lda, beta, c, ldc);
  rank_k<T>({"syrk", handle}, Structure::symmetric, Update::one_factor, uplo, op, n, k, alpha, a,
            lda, a, lda, beta, c, ldc);
}

template <ComplexElement T>
[[gnu::flatten]] void herk(const Handle& handle, Fill uplo, Op op, Index n, Index k, Real<T> alpha,
                           const T* a, Index lda, Real<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(herk, uplo, op, n, k, alpha, a, lda, beta, c, ldc);
  rank_k<T>({"herk", handle}, Structure::hermitian, Update::one_factor, uplo, op, n, k, alpha, a,
            lda, a, lda, beta, c, ldc);
}

template <Element T>
[[gnu::flatten]] void syr2k(const Handle& handle, Fill uplo, Op op, Index n, Index k,
                            Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                            Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(syr2k, uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  rank_k<T>({"syr2k", handle}, Structure::symmetric, Update::two_terms, uplo, op, n, k, alpha, a,
            lda, b, ldb, beta, c, ldc);
}

template <ComplexElement T>
[[gnu::flatten]] void her2k(const Handle& handle, Fill uplo, Op op, Index n, Index k,
                            Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                            Real<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(her2k, uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  rank_k<T>({"her2k", handle}, Structure::hermitian, Update::two_terms, uplo, op, n, k, alpha, a,
            lda, b, ldb, beta, c, ldc);
}

template <Element T>
[[gnu::flatten]] void syrkx(const Handle& handle, Fill uplo, Op op, Index n, Index k,
                            Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                            Value<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(syrkx, uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  rank_k<T>({"syrkx", handle}, Structure::symmetric, Update::two_factors, uplo, op, n, k, alpha, a,
            lda, b, ldb, beta, c, ldc);
}

template <ComplexElement T>
[[gnu::flatten]] void herkx(const Handle& handle, Fill uplo, Op op, Index n, Index k,
                            Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                            Real<T> beta, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(herkx, uplo, op, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  rank_k<T>({"herkx", handle}, Structure::hermitian, Update::two_factors, uplo, op, n, k, alpha, a,
            lda, b, ldb, beta, c, ldc);
}

template <Element T>
[[gnu::flatten]] void trmm(const Handle& handle, Side side, Fill uplo, Op op, Diag diag, Index m,
                           Index n, Value<T> alpha, const T* a, Index lda, const T* b, Index ldb,
                           T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(trmm, side, uplo, op, diag, m, n, alpha, a, lda, b, ldb, c, ldc);
  RoutineCall call("trmm", handle);
  const auto matrix = call.triangle_of_side(side, uplo, op, diag, m, n, a, lda);
  const auto input = facing(side, call.dense("ldb", b, m, n, ldb));
  const auto output = facing(side, call.dense("ldc", c, m, n, ldc));
  call.same_if_shared("B", input, output);
  call.launch([=] {
    if (alpha != T{} && !is_empty(output)) check_memory("A", matrix);
    if (b != c && alpha != T{}) Views<T>::add(T{1}, input, T{}, input, output);
    Views<T>::multiply_in_place(alpha, matrix, output);
  });
}

template <Element T>
[[gnu::flatten]] void trsm(const Handle& handle, Side side, Fill uplo, Op op, Diag diag, Index m,
                           Index n, Value<T> alpha, const T* a, Index lda, T* b, Index ldb) {
  EINSMITH_UNLESS_ON_CPU(trsm, side, uplo, op, diag, m, n, alpha, a, lda, b, ldb);
  RoutineCall call("trsm", handle);
  const auto matrix = call.triangle_of_side(side, uplo, op, diag, m, n, a, lda);
  const auto output = facing(side, call.dense("ldb", b, m, n, ldb));
  call.solve(alpha, matrix, output);
}

template <Element T>
[[gnu::flatten]] void geam(const Handle& handle, Op op_a, Op op_b, Index m, Index n, Value<T> alpha,
                           const T* a, Index lda, Value<T> beta, const T* b, Index ldb, T* c,
                           Index ldc) {
  EINSMITH_UNLESS_ON_CPU(geam, op_a, op_b, m, n, alpha, a, lda, beta, b, ldb, c, ldc);
  RoutineCall call("geam", handle);
  call.option(op_a).option(op_b).size("m", m).size("n", n).skip();
  const auto first = call.factor("lda", op_a, a, m, n, lda);
  const auto second = call.skip().factor("ldb", op_b, b, m, n, ldb);
  const auto output = call.dense("ldc", c, m, n, ldc);
  call.same_if_shared("A", first, output);
  call.same_if_shared("B", second, output);
  call.launch([=] { Views<T>::add(alpha, first, beta, second, output); });
}

template <Element T>
[[gnu::flatten]] void dgmm(const Handle& handle, Side side, Index m, Index n, const T* a, Index lda,
                           const T* x, Index incx, T* c, Index ldc) {
  EINSMITH_UNLESS_ON_CPU(dgmm, side, m, n, a, lda, x, incx, c, ldc);
  RoutineCall call("dgmm", handle);
  call.option(side).size("m", m).size("n", n);
  const auto input = facing(side, call.dense("lda", a, m, n, lda));
  const auto output = facing(side, call.skip(2).dense("ldc", c, m, n, ldc));
  call.same_if_shared("A", input, output);
  call.launch([=] { Views<T>::scale_rows(vector_at(x, input.rows(), incx), input, output); });
}

template <Element T>
[[gnu::flatten]] void tpttr(const Handle& handle, Fill uplo, Index n, const T* ap, T* a,
                            Index lda) {
  EINSMITH_UNLESS_ON_CPU(tpttr, uplo, n, ap, a, lda);
  RoutineCall call("tpttr", handle);
  const auto from = call.option(uplo).size("n", n).packed(ap, n, Structure::triangular, uplo);
  const auto to = call.square(a, n, lda, Structure::triangular, uplo);
  call.launch([=] { Views<T>::copy_triangle(from, to); });
}

template <Element T>
[[gnu::flatten]] void trttp(const Handle& handle, Fill uplo, Index n, const T* a, Index lda,
                            T* ap) {
  EINSMITH_UNLESS_ON_CPU(trttp, uplo, n, a, lda, ap);
  RoutineCall call("trttp", handle);
  const auto from = call.option(uplo).size("n", n).square(a, n, lda, Structure::triangular, uplo);
  const auto to = call.packed(ap, n, Structure::triangular, uplo);
  call.launch([=] { Views<T>::copy_triangle(from, to); });
}

EINSMITH_FOR_ALL(gemm)
EINSMITH_FOR_ALL(gemmtr)
EINSMITH_FOR_ALL(symm)
EINSMITH_FOR_ALL(syrk)
EINSMITH_FOR_ALL(syr2k)
EINSMITH_FOR_ALL(syrkx)
EINSMITH_FOR_ALL(trmm)
EINSMITH_FOR_ALL(trsm)
EINSMITH_FOR_ALL(geam)
EINSMITH_FOR_ALL(dgmm)
EINSMITH_FOR_ALL(tpttr)
EINSMITH_FOR_ALL(trttp)
EINSMITH_FOR_COMPLEX(hemm)
EINSMITH_FOR_COMPLEX(herk)
EINSMITH_FOR_COMPLEX(her2k)
EINSMITH_FOR_COMPLEX(herkx)

}  // namespace einsmith::blas
