#pragma once

// The routines of netlib's BLAS that the typed layer has, by name, number of arguments and typed
// routine. The file that includes this defines what each kind of entry becomes.

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define NETLIB_ALL(P, N, T)                  \
  ON_VECTORS(P##copy, 5, copy<T>)            \
  ON_VECTORS(P##swap, 5, swap<T>)            \
  ON_VECTORS(P##axpy, 6, axpy<T>)            \
  ON_VECTORS(P##scal, 4, scal<T>)            \
  ON_VECTORS(P##rotg, 4, rotg<T>)            \
  REAL_FUNCTION(N##nrm2, 3, any_nrm2<T>)     \
  REAL_FUNCTION(N##asum, 3, asum<T>)         \
  POSITION_FUNCTION(i##P##amax, 3, iamax<T>) \
  ON_MATRICES(P##gemv, 11, gemv<T>)          \
  ON_MATRICES(P##gbmv, 13, gbmv<T>)          \
  ON_MATRICES(P##trmv, 8, trmv<T>)           \
  ON_MATRICES(P##tbmv, 9, tbmv<T>)           \
  ON_MATRICES(P##tpmv, 7, tpmv<T>)           \
  ON_MATRICES(P##trsv, 8, trsv<T>)           \
  ON_MATRICES(P##tbsv, 9, tbsv<T>)           \
  ON_MATRICES(P##tpsv, 7, tpsv<T>)           \
  ON_MATRICES(P##gemm, 13, gemm<T>)          \
  ON_MATRICES(P##gemmtr, 13, gemmtr<T>)      \
  ON_MATRICES(P##gemmt, 13, gemmtr<T>)       \
  ON_MATRICES(P##symm, 12, symm<T>)          \
  ON_MATRICES(P##syrk, 10, syrk<T>)          \
  ON_MATRICES(P##syr2k, 12, syr2k<T>)        \
  ON_MATRICES(P##trmm, 11, trmm_in_place<T>) \
  ON_MATRICES(P##trsm, 11, trsm<T>)

#define NETLIB_REAL(P, T)           \
  ON_VECTORS(P##rot, 7, rot<T>)     \
  ON_VECTORS(P##rotm, 6, rotm<T>)   \
  ON_VECTORS(P##rotmg, 5, rotmg<T>) \
  REAL_FUNCTION(P##dot, 5, dot<T>)  \
  ON_MATRICES(P##symv, 10, symv<T>) \
  ON_MATRICES(P##sbmv, 11, sbmv<T>) \
  ON_MATRICES(P##spmv, 9, spmv<T>)  \
  ON_MATRICES(P##ger, 9, ger<T>)    \
  ON_MATRICES(P##syr, 7, syr<T>)    \
  ON_MATRICES(P##spr, 6, spr<T>)    \
  ON_MATRICES(P##syr2, 9, syr2<T>)  \
  ON_MATRICES(P##spr2, 8, spr2<T>)

#define NETLIB_COMPLEX(P, r, T)         \
  ON_VECTORS(P##r##scal, 4, rscal<T>)   \
  ON_VECTORS(P##r##rot, 7, rrot<T>)     \
  COMPLEX_FUNCTION(P##dotu, 5, dotu<T>) \
  COMPLEX_FUNCTION(P##dotc, 5, dotc<T>) \
  ON_MATRICES(P##hemv, 10, hemv<T>)     \
  ON_MATRICES(P##hbmv, 11, hbmv<T>)     \
  ON_MATRICES(P##hpmv, 9, hpmv<T>)      \
  ON_MATRICES(P##geru, 9, geru<T>)      \
  ON_MATRICES(P##gerc, 9, gerc<T>)      \
  ON_MATRICES(P##her, 7, her<T>)        \
  ON_MATRICES(P##hpr, 6, hpr<T>)        \
  ON_MATRICES(P##her2, 9, her2<T>)      \
  ON_MATRICES(P##hpr2, 8, hpr2<T>)      \
  ON_MATRICES(P##hemm, 12, hemm<T>)     \
  ON_MATRICES(P##herk, 10, herk<T>)     \
  ON_MATRICES(P##her2k, 12, her2k<T>)

// NOLINTEND(bugprone-macro-parentheses)

#define NETLIB_ROUTINES                      \
  NETLIB_ALL(s, s, float)                    \
  NETLIB_ALL(d, d, double)                   \
  NETLIB_ALL(c, sc, std::complex<float>)     \
  NETLIB_ALL(z, dz, std::complex<double>)    \
  NETLIB_REAL(s, float)                      \
  NETLIB_REAL(d, double)                     \
  NETLIB_COMPLEX(c, s, std::complex<float>)  \
  NETLIB_COMPLEX(z, d, std::complex<double>) \
  REAL_FUNCTION(sdsdot, 6, dot_with_bias)    \
  REAL_FUNCTION(dsdot, 5, dot_in_double)
