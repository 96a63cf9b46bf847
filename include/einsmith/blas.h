/* BLAS with the arguments, values and statuses of cuBLAS, for C and C++. C++ also gets the typed
   layer and the views, in `einsmith::blas`. docs/blas.md describes all three. */

#pragma once

#include <einsmith/export.h>
#include <stddef.h>

#ifdef __cplusplus
#include <einsmith/blas/names.h>
#include <einsmith/blas/views.h>
/* With a fixed type, a bad value is an error that can be reported. */
#define ESBLAS_ENUM enum : int
extern "C" {
#else
#define ESBLAS_ENUM enum
#endif

typedef ESBLAS_ENUM{
    ESBLAS_STATUS_SUCCESS = 0,           ESBLAS_STATUS_NOT_INITIALIZED = 1,
    ESBLAS_STATUS_ALLOC_FAILED = 3,      ESBLAS_STATUS_INVALID_VALUE = 7,
    ESBLAS_STATUS_ARCH_MISMATCH = 8,     ESBLAS_STATUS_MAPPING_ERROR = 11,
    ESBLAS_STATUS_EXECUTION_FAILED = 13, ESBLAS_STATUS_INTERNAL_ERROR = 14,
    ESBLAS_STATUS_NOT_SUPPORTED = 15,    ESBLAS_STATUS_LICENSE_ERROR = 16,
} esblasStatus_t;

typedef ESBLAS_ENUM{ESBLAS_OP_N = 0, ESBLAS_OP_T = 1, ESBLAS_OP_C = 2} esblasOperation_t;
typedef ESBLAS_ENUM{ESBLAS_FILL_MODE_LOWER = 0, ESBLAS_FILL_MODE_UPPER = 1} esblasFillMode_t;
typedef ESBLAS_ENUM{ESBLAS_DIAG_NON_UNIT = 0, ESBLAS_DIAG_UNIT = 1} esblasDiagType_t;
typedef ESBLAS_ENUM{ESBLAS_SIDE_LEFT = 0, ESBLAS_SIDE_RIGHT = 1} esblasSideMode_t;
typedef ESBLAS_ENUM{ESBLAS_POINTER_MODE_HOST = 0,
                    ESBLAS_POINTER_MODE_DEVICE = 1} esblasPointerMode_t;
typedef ESBLAS_ENUM{ESBLAS_ATOMICS_NOT_ALLOWED = 0, ESBLAS_ATOMICS_ALLOWED = 1} esblasAtomicsMode_t;

typedef struct {
  float x, y;
} esblasComplex;
typedef struct {
  double x, y;
} esblasDoubleComplex;

typedef struct esblasContext* esblasHandle_t;
/* On the null stream, calls run at once. In C++ a stream is a pointer to a queue. */
#ifdef __cplusplus
typedef einsmith::Queue* esblasStream_t;
#else
typedef struct esblasQueue* esblasStream_t;
#endif

#define ESBLAS_API EINSMITH_EXPORT esblasStatus_t
/* Declares `esblas<name>`, which takes a handle first, and perhaps `esblas<name>_v2` too. */
#define ESBLAS_DECLARE(name, ...) ESBLAS_API esblas##name(esblasHandle_t handle, __VA_ARGS__);
#define ESBLAS_DECLARE_V2(name, ...) \
  ESBLAS_DECLARE(name, __VA_ARGS__) ESBLAS_DECLARE(name##_v2, __VA_ARGS__)

ESBLAS_API esblasCreate(esblasHandle_t* handle);
ESBLAS_API esblasCreate_v2(esblasHandle_t* handle);
/* For a device such as "cuda:1" or "opencl", in whose memory its vectors and matrices then lie. */
ESBLAS_API esblasCreateOnDevice(esblasHandle_t* handle, const char* device);
ESBLAS_API esblasDestroy(esblasHandle_t handle);
ESBLAS_API esblasDestroy_v2(esblasHandle_t handle);
ESBLAS_DECLARE_V2(GetVersion, int* version)
ESBLAS_DECLARE_V2(SetStream, esblasStream_t stream)
ESBLAS_DECLARE_V2(GetStream, esblasStream_t* stream)
ESBLAS_DECLARE_V2(SetPointerMode, esblasPointerMode_t mode)
ESBLAS_DECLARE_V2(GetPointerMode, esblasPointerMode_t* mode)
ESBLAS_DECLARE(SetAtomicsMode, esblasAtomicsMode_t mode)
ESBLAS_DECLARE(GetAtomicsMode, esblasAtomicsMode_t* mode)

/* In place of CUDA's own. Memory is on the handle's device, and lasts until it is freed or the
   handle is destroyed. The last two wait, and give the status of a call that failed late. */
ESBLAS_DECLARE(Malloc, void** memory, size_t bytes)
ESBLAS_DECLARE(Free, void* memory)
ESBLAS_API esblasStreamCreate(esblasStream_t* stream);
ESBLAS_API esblasStreamCreateOnDevice(esblasStream_t* stream, const char* device);
ESBLAS_API esblasStreamSynchronize(esblasStream_t stream);
ESBLAS_API esblasStreamDestroy(esblasStream_t stream);

#define ESBLAS_COPIES(way)                                                                      \
  ESBLAS_API esblas##way##Vector(int n, int bytes, const void* x, int incx, void* y, int incy); \
  ESBLAS_API esblas##way##VectorAsync(int n, int bytes, const void* x, int incx, void* y,       \
                                      int incy, esblasStream_t stream);                         \
  ESBLAS_API esblas##way##Matrix(int rows, int columns, int bytes, const void* a, int lda,      \
                                 void* b, int ldb);                                             \
  ESBLAS_API esblas##way##MatrixAsync(int rows, int columns, int bytes, const void* a, int lda, \
                                      void* b, int ldb, esblasStream_t stream);
ESBLAS_COPIES(Set)
ESBLAS_COPIES(Get)

EINSMITH_EXPORT void esblasXerbla(const char* routine, int position);
/* Why this thread's last failed call failed, with the values. It lasts until the next failure. */
EINSMITH_EXPORT const char* esblasGetLastError(void);

/* T is the element and R its real part. The other arguments spell the prefixes. */
/* NOLINTBEGIN(bugprone-macro-parentheses): they are types */
#define ESBLAS_FOR_ALL(P, p, N, T, R)                                                              \
  ESBLAS_DECLARE_V2(P##copy, int n, const T* x, int incx, T* y, int incy)                          \
  ESBLAS_DECLARE_V2(P##swap, int n, T* x, int incx, T* y, int incy)                                \
  ESBLAS_DECLARE_V2(P##axpy, int n, const T* alpha, const T* x, int incx, T* y, int incy)          \
  ESBLAS_DECLARE_V2(P##scal, int n, const T* alpha, T* x, int incx)                                \
  ESBLAS_DECLARE_V2(N##nrm2, int n, const T* x, int incx, R* result)                               \
  ESBLAS_DECLARE_V2(N##asum, int n, const T* x, int incx, R* result)                               \
  ESBLAS_DECLARE_V2(I##p##amax, int n, const T* x, int incx, int* result)                          \
  ESBLAS_DECLARE_V2(I##p##amin, int n, const T* x, int incx, int* result)                          \
  ESBLAS_DECLARE_V2(P##rot, int n, T* x, int incx, T* y, int incy, const R* c, const T* s)         \
  ESBLAS_DECLARE_V2(P##rotg, T* a, T* b, R* c, T* s)                                               \
  ESBLAS_DECLARE_V2(P##gemv, esblasOperation_t op, int m, int n, const T* alpha, const T* a,       \
                    int lda, const T* x, int incx, const T* beta, T* y, int incy)                  \
  ESBLAS_DECLARE_V2(P##gbmv, esblasOperation_t op, int m, int n, int kl, int ku, const T* alpha,   \
                    const T* a, int lda, const T* x, int incx, const T* beta, T* y, int incy)      \
  ESBLAS_DECLARE_V2(P##symv, esblasFillMode_t uplo, int n, const T* alpha, const T* a, int lda,    \
                    const T* x, int incx, const T* beta, T* y, int incy)                           \
  ESBLAS_DECLARE_V2(P##trmv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, const T* a, int lda, T* x, int incx)                                    \
  ESBLAS_DECLARE_V2(P##tbmv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, int k, const T* a, int lda, T* x, int incx)                             \
  ESBLAS_DECLARE_V2(P##tpmv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, const T* ap, T* x, int incx)                                            \
  ESBLAS_DECLARE_V2(P##trsv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, const T* a, int lda, T* x, int incx)                                    \
  ESBLAS_DECLARE_V2(P##tbsv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, int k, const T* a, int lda, T* x, int incx)                             \
  ESBLAS_DECLARE_V2(P##tpsv, esblasFillMode_t uplo, esblasOperation_t op, esblasDiagType_t diag,   \
                    int n, const T* ap, T* x, int incx)                                            \
  ESBLAS_DECLARE_V2(P##syr, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx,    \
                    T* a, int lda)                                                                 \
  ESBLAS_DECLARE_V2(P##syr2, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx,   \
                    const T* y, int incy, T* a, int lda)                                           \
  ESBLAS_DECLARE_V2(P##gemm, esblasOperation_t op_a, esblasOperation_t op_b, int m, int n, int k,  \
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, \
                    int ldc)                                                                       \
  ESBLAS_DECLARE_V2(P##symm, esblasSideMode_t side, esblasFillMode_t uplo, int m, int n,           \
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, \
                    int ldc)                                                                       \
  ESBLAS_DECLARE_V2(P##syrk, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,            \
                    const T* alpha, const T* a, int lda, const T* beta, T* c, int ldc)             \
  ESBLAS_DECLARE_V2(P##syr2k, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,           \
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, \
                    int ldc)                                                                       \
  ESBLAS_DECLARE(P##syrkx, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,              \
                 const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c,    \
                 int ldc)                                                                          \
  ESBLAS_DECLARE_V2(P##trmm, esblasSideMode_t side, esblasFillMode_t uplo, esblasOperation_t op,   \
                    esblasDiagType_t diag, int m, int n, const T* alpha, const T* a, int lda,      \
                    const T* b, int ldb, T* c, int ldc)                                            \
  ESBLAS_DECLARE_V2(P##trsm, esblasSideMode_t side, esblasFillMode_t uplo, esblasOperation_t op,   \
                    esblasDiagType_t diag, int m, int n, const T* alpha, const T* a, int lda,      \
                    T* b, int ldb)                                                                 \
  ESBLAS_DECLARE(P##geam, esblasOperation_t op_a, esblasOperation_t op_b, int m, int n,            \
                 const T* alpha, const T* a, int lda, const T* beta, const T* b, int ldb, T* c,    \
                 int ldc)                                                                          \
  ESBLAS_DECLARE(P##dgmm, esblasSideMode_t side, int m, int n, const T* a, int lda, const T* x,    \
                 int incx, T* c, int ldc)                                                          \
  ESBLAS_DECLARE(P##tpttr, esblasFillMode_t uplo, int n, const T* ap, T* a, int lda)               \
  ESBLAS_DECLARE(P##trttp, esblasFillMode_t uplo, int n, const T* a, int lda, T* ap)               \
  ESBLAS_DECLARE(P##gemmBatched, esblasOperation_t op_a, esblasOperation_t op_b, int m, int n,     \
                 int k, const T* alpha, const T* const a[], int lda, const T* const b[], int ldb,  \
                 const T* beta, T* const c[], int ldc, int count)                                  \
  ESBLAS_DECLARE(P##gemmStridedBatched, esblasOperation_t op_a, esblasOperation_t op_b, int m,     \
                 int n, int k, const T* alpha, const T* a, int lda, long long stride_a,            \
                 const T* b, int ldb, long long stride_b, const T* beta, T* c, int ldc,            \
                 long long stride_c, int count)                                                    \
  ESBLAS_DECLARE(P##trsmBatched, esblasSideMode_t side, esblasFillMode_t uplo,                     \
                 esblasOperation_t op, esblasDiagType_t diag, int m, int n, const T* alpha,        \
                 const T* const a[], int lda, T* const b[], int ldb, int count)                    \
  ESBLAS_DECLARE(P##getrfBatched, int n, T* const a[], int lda, int* pivots, int* info, int count) \
  ESBLAS_DECLARE(P##getrsBatched, esblasOperation_t op, int n, int nrhs, const T* const a[],       \
                 int lda, const int* pivots, T* const b[], int ldb, int* info, int count)          \
  ESBLAS_DECLARE(P##getriBatched, int n, const T* const a[], int lda, const int* pivots,           \
                 T* const c[], int ldc, int* info, int count)                                      \
  ESBLAS_DECLARE(P##matinvBatched, int n, const T* const a[], int lda, T* const c[], int ldc,      \
                 int* info, int count)

#define ESBLAS_FOR_REAL(P, T)                                                                    \
  ESBLAS_DECLARE_V2(P##dot, int n, const T* x, int incx, const T* y, int incy, T* result)        \
  ESBLAS_DECLARE_V2(P##rotm, int n, T* x, int incx, T* y, int incy, const T* param)              \
  ESBLAS_DECLARE_V2(P##rotmg, T* d1, T* d2, T* x1, const T* y1, T* param)                        \
  ESBLAS_DECLARE_V2(P##sbmv, esblasFillMode_t uplo, int n, int k, const T* alpha, const T* a,    \
                    int lda, const T* x, int incx, const T* beta, T* y, int incy)                \
  ESBLAS_DECLARE_V2(P##spmv, esblasFillMode_t uplo, int n, const T* alpha, const T* ap,          \
                    const T* x, int incx, const T* beta, T* y, int incy)                         \
  ESBLAS_DECLARE_V2(P##ger, int m, int n, const T* alpha, const T* x, int incx, const T* y,      \
                    int incy, T* a, int lda)                                                     \
  ESBLAS_DECLARE_V2(P##spr, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx,  \
                    T* ap)                                                                       \
  ESBLAS_DECLARE_V2(P##spr2, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx, \
                    const T* y, int incy, T* ap)

#define ESBLAS_FOR_COMPLEX(P, r, T, R)                                                             \
  ESBLAS_DECLARE_V2(P##r##scal, int n, const R* alpha, T* x, int incx)                             \
  ESBLAS_DECLARE_V2(P##dotu, int n, const T* x, int incx, const T* y, int incy, T* result)         \
  ESBLAS_DECLARE_V2(P##dotc, int n, const T* x, int incx, const T* y, int incy, T* result)         \
  ESBLAS_DECLARE_V2(P##r##rot, int n, T* x, int incx, T* y, int incy, const R* c, const R* s)      \
  ESBLAS_DECLARE_V2(P##hemv, esblasFillMode_t uplo, int n, const T* alpha, const T* a, int lda,    \
                    const T* x, int incx, const T* beta, T* y, int incy)                           \
  ESBLAS_DECLARE_V2(P##hbmv, esblasFillMode_t uplo, int n, int k, const T* alpha, const T* a,      \
                    int lda, const T* x, int incx, const T* beta, T* y, int incy)                  \
  ESBLAS_DECLARE_V2(P##hpmv, esblasFillMode_t uplo, int n, const T* alpha, const T* ap,            \
                    const T* x, int incx, const T* beta, T* y, int incy)                           \
  ESBLAS_DECLARE_V2(P##geru, int m, int n, const T* alpha, const T* x, int incx, const T* y,       \
                    int incy, T* a, int lda)                                                       \
  ESBLAS_DECLARE_V2(P##gerc, int m, int n, const T* alpha, const T* x, int incx, const T* y,       \
                    int incy, T* a, int lda)                                                       \
  ESBLAS_DECLARE_V2(P##her, esblasFillMode_t uplo, int n, const R* alpha, const T* x, int incx,    \
                    T* a, int lda)                                                                 \
  ESBLAS_DECLARE_V2(P##hpr, esblasFillMode_t uplo, int n, const R* alpha, const T* x, int incx,    \
                    T* ap)                                                                         \
  ESBLAS_DECLARE_V2(P##her2, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx,   \
                    const T* y, int incy, T* a, int lda)                                           \
  ESBLAS_DECLARE_V2(P##hpr2, esblasFillMode_t uplo, int n, const T* alpha, const T* x, int incx,   \
                    const T* y, int incy, T* ap)                                                   \
  ESBLAS_DECLARE_V2(P##hemm, esblasSideMode_t side, esblasFillMode_t uplo, int m, int n,           \
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, \
                    int ldc)                                                                       \
  ESBLAS_DECLARE_V2(P##herk, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,            \
                    const R* alpha, const T* a, int lda, const R* beta, T* c, int ldc)             \
  ESBLAS_DECLARE_V2(P##her2k, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,           \
                    const T* alpha, const T* a, int lda, const T* b, int ldb, const R* beta, T* c, \
                    int ldc)                                                                       \
  ESBLAS_DECLARE(P##herkx, esblasFillMode_t uplo, esblasOperation_t op, int n, int k,              \
                 const T* alpha, const T* a, int lda, const T* b, int ldb, const R* beta, T* c,    \
                 int ldc)

/* NOLINTEND(bugprone-macro-parentheses) */

ESBLAS_FOR_ALL(S, s, S, float, float)
ESBLAS_FOR_ALL(D, d, D, double, double)
ESBLAS_FOR_ALL(C, c, Sc, esblasComplex, float)
ESBLAS_FOR_ALL(Z, z, Dz, esblasDoubleComplex, double)
ESBLAS_FOR_REAL(S, float)
ESBLAS_FOR_REAL(D, double)
ESBLAS_FOR_COMPLEX(C, s, esblasComplex, float)
ESBLAS_FOR_COMPLEX(Z, d, esblasDoubleComplex, double)

#ifdef __cplusplus
}
#endif

#undef ESBLAS_ENUM
#undef ESBLAS_API
#undef ESBLAS_DECLARE
#undef ESBLAS_DECLARE_V2
#undef ESBLAS_COPIES
#undef ESBLAS_FOR_ALL
#undef ESBLAS_FOR_REAL
#undef ESBLAS_FOR_COMPLEX
