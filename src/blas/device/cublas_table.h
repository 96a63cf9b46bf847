#pragma once

// Each typed routine, as `X(routine, dtype, Name)`. It is forwarded to `cublas<Name>`, which takes
// the arguments of our own `esblas<Name>`. A test compares each of those with cuBLAS's header.

// clang-format off
#define EINSMITH_CUBLAS_REAL(X, routine, stem) X(routine, f32, S##stem) X(routine, f64, D##stem)
#define EINSMITH_CUBLAS_COMPLEX(X, routine, stem) X(routine, c64, C##stem) X(routine, c128, Z##stem)
#define EINSMITH_CUBLAS_ALL(X, routine, stem) \
  EINSMITH_CUBLAS_REAL(X, routine, stem) EINSMITH_CUBLAS_COMPLEX(X, routine, stem)

#define EINSMITH_CUBLAS_ROUTINES(X) \
  EINSMITH_CUBLAS_ALL(X, copy, copy_v2) \
  EINSMITH_CUBLAS_ALL(X, swap, swap_v2) \
  EINSMITH_CUBLAS_ALL(X, axpy, axpy_v2) \
  EINSMITH_CUBLAS_ALL(X, scal, scal_v2) \
  EINSMITH_CUBLAS_ALL(X, rot, rot_v2) \
  EINSMITH_CUBLAS_ALL(X, rotg, rotg_v2) \
  EINSMITH_CUBLAS_ALL(X, gemv, gemv_v2) \
  EINSMITH_CUBLAS_ALL(X, gbmv, gbmv_v2) \
  EINSMITH_CUBLAS_ALL(X, symv, symv_v2) \
  EINSMITH_CUBLAS_ALL(X, trmv, trmv_v2) \
  EINSMITH_CUBLAS_ALL(X, tbmv, tbmv_v2) \
  EINSMITH_CUBLAS_ALL(X, tpmv, tpmv_v2) \
  EINSMITH_CUBLAS_ALL(X, trsv, trsv_v2) \
  EINSMITH_CUBLAS_ALL(X, tbsv, tbsv_v2) \
  EINSMITH_CUBLAS_ALL(X, tpsv, tpsv_v2) \
  EINSMITH_CUBLAS_ALL(X, syr, syr_v2) \
  EINSMITH_CUBLAS_ALL(X, syr2, syr2_v2) \
  EINSMITH_CUBLAS_ALL(X, gemm, gemm_v2) \
  EINSMITH_CUBLAS_ALL(X, symm, symm_v2) \
  EINSMITH_CUBLAS_ALL(X, syrk, syrk_v2) \
  EINSMITH_CUBLAS_ALL(X, syr2k, syr2k_v2) \
  EINSMITH_CUBLAS_ALL(X, trmm, trmm_v2) \
  EINSMITH_CUBLAS_ALL(X, trsm, trsm_v2) \
  EINSMITH_CUBLAS_ALL(X, syrkx, syrkx) \
  EINSMITH_CUBLAS_ALL(X, geam, geam) \
  EINSMITH_CUBLAS_ALL(X, dgmm, dgmm) \
  EINSMITH_CUBLAS_ALL(X, tpttr, tpttr) \
  EINSMITH_CUBLAS_ALL(X, trttp, trttp) \
  EINSMITH_CUBLAS_ALL(X, gemm_batched, gemmBatched) \
  EINSMITH_CUBLAS_ALL(X, gemm_strided_batched, gemmStridedBatched) \
  EINSMITH_CUBLAS_ALL(X, trsm_batched, trsmBatched) \
  EINSMITH_CUBLAS_ALL(X, getrf_batched, getrfBatched) \
  EINSMITH_CUBLAS_ALL(X, getrs_batched, getrsBatched) \
  EINSMITH_CUBLAS_ALL(X, getri_batched, getriBatched) \
  EINSMITH_CUBLAS_ALL(X, matinv_batched, matinvBatched) \
  EINSMITH_CUBLAS_REAL(X, dot, dot_v2) \
  EINSMITH_CUBLAS_REAL(X, rotm, rotm_v2) \
  EINSMITH_CUBLAS_REAL(X, rotmg, rotmg_v2) \
  EINSMITH_CUBLAS_REAL(X, sbmv, sbmv_v2) \
  EINSMITH_CUBLAS_REAL(X, spmv, spmv_v2) \
  EINSMITH_CUBLAS_REAL(X, ger, ger_v2) \
  EINSMITH_CUBLAS_REAL(X, spr, spr_v2) \
  EINSMITH_CUBLAS_REAL(X, spr2, spr2_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, dotu, dotu_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, dotc, dotc_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hemv, hemv_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hbmv, hbmv_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hpmv, hpmv_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, geru, geru_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, gerc, gerc_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, her, her_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hpr, hpr_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, her2, her2_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hpr2, hpr2_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, hemm, hemm_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, herk, herk_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, her2k, her2k_v2) \
  EINSMITH_CUBLAS_COMPLEX(X, herkx, herkx) \
  X(rscal, c64, Csscal_v2) X(rscal, c128, Zdscal_v2) \
  X(rrot, c64, Csrot_v2) X(rrot, c128, Zdrot_v2) \
  X(nrm2, f32, Snrm2_v2) X(nrm2, f64, Dnrm2_v2) X(nrm2, c64, Scnrm2_v2) X(nrm2, c128, Dznrm2_v2) \
  X(asum, f32, Sasum_v2) X(asum, f64, Dasum_v2) X(asum, c64, Scasum_v2) X(asum, c128, Dzasum_v2) \
  X(iamax, f32, Isamax_v2) X(iamax, f64, Idamax_v2) X(iamax, c64, Icamax_v2) X(iamax, c128, Izamax_v2) \
  X(iamin, f32, Isamin_v2) X(iamin, f64, Idamin_v2) X(iamin, c64, Icamin_v2) X(iamin, c128, Izamin_v2)
// clang-format on
