#pragma once

// The typed layer's routines under their usual names, such as `sgemm` and `idamax`.

#include <einsmith/blas/routines.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template
#define EINSMITH_NAME_REAL(name)                \
  inline constexpr auto& s##name = name<float>; \
  inline constexpr auto& d##name = name<double>;
#define EINSMITH_NAME_COMPLEX(name)                           \
  inline constexpr auto& c##name = name<std::complex<float>>; \
  inline constexpr auto& z##name = name<std::complex<double>>;
// NOLINTEND(bugprone-macro-parentheses)
#define EINSMITH_NAME_ALL(name) EINSMITH_NAME_REAL(name) EINSMITH_NAME_COMPLEX(name)

namespace einsmith::blas {

EINSMITH_NAME_ALL(copy)
EINSMITH_NAME_ALL(swap)
EINSMITH_NAME_ALL(axpy)
EINSMITH_NAME_ALL(scal)
EINSMITH_NAME_ALL(rot)
EINSMITH_NAME_ALL(rotg)
EINSMITH_NAME_ALL(gemv)
EINSMITH_NAME_ALL(gbmv)
EINSMITH_NAME_ALL(symv)
EINSMITH_NAME_ALL(trmv)
EINSMITH_NAME_ALL(tbmv)
EINSMITH_NAME_ALL(tpmv)
EINSMITH_NAME_ALL(trsv)
EINSMITH_NAME_ALL(tbsv)
EINSMITH_NAME_ALL(tpsv)
EINSMITH_NAME_ALL(syr)
EINSMITH_NAME_ALL(syr2)
EINSMITH_NAME_ALL(gemm)
EINSMITH_NAME_ALL(gemmtr)
EINSMITH_NAME_ALL(symm)
EINSMITH_NAME_ALL(syrk)
EINSMITH_NAME_ALL(syr2k)
EINSMITH_NAME_ALL(syrkx)
EINSMITH_NAME_ALL(trmm)
EINSMITH_NAME_ALL(trsm)
EINSMITH_NAME_ALL(geam)
EINSMITH_NAME_ALL(dgmm)
EINSMITH_NAME_ALL(tpttr)
EINSMITH_NAME_ALL(trttp)
EINSMITH_NAME_ALL(gemm_batched)
EINSMITH_NAME_ALL(gemm_strided_batched)
EINSMITH_NAME_ALL(trsm_batched)
EINSMITH_NAME_ALL(getrf_batched)
EINSMITH_NAME_ALL(getrs_batched)
EINSMITH_NAME_ALL(getri_batched)
EINSMITH_NAME_ALL(matinv_batched)
EINSMITH_NAME_REAL(dot)
EINSMITH_NAME_REAL(rotm)
EINSMITH_NAME_REAL(rotmg)
EINSMITH_NAME_REAL(sbmv)
EINSMITH_NAME_REAL(spmv)
EINSMITH_NAME_REAL(ger)
EINSMITH_NAME_REAL(spr)
EINSMITH_NAME_REAL(spr2)
EINSMITH_NAME_COMPLEX(dotu)
EINSMITH_NAME_COMPLEX(dotc)
EINSMITH_NAME_COMPLEX(hemv)
EINSMITH_NAME_COMPLEX(hbmv)
EINSMITH_NAME_COMPLEX(hpmv)
EINSMITH_NAME_COMPLEX(geru)
EINSMITH_NAME_COMPLEX(gerc)
EINSMITH_NAME_COMPLEX(her)
EINSMITH_NAME_COMPLEX(hpr)
EINSMITH_NAME_COMPLEX(her2)
EINSMITH_NAME_COMPLEX(hpr2)
EINSMITH_NAME_COMPLEX(hemm)
EINSMITH_NAME_COMPLEX(herk)
EINSMITH_NAME_COMPLEX(her2k)
EINSMITH_NAME_COMPLEX(herkx)

inline constexpr auto& csscal = rscal<std::complex<float>>;
inline constexpr auto& zdscal = rscal<std::complex<double>>;
inline constexpr auto& csrot = rrot<std::complex<float>>;
inline constexpr auto& zdrot = rrot<std::complex<double>>;
inline constexpr auto& snrm2 = nrm2<float>;
inline constexpr auto& dnrm2 = nrm2<double>;
inline constexpr auto& scnrm2 = nrm2<std::complex<float>>;
inline constexpr auto& dznrm2 = nrm2<std::complex<double>>;
inline constexpr auto& sasum = asum<float>;
inline constexpr auto& dasum = asum<double>;
inline constexpr auto& scasum = asum<std::complex<float>>;
inline constexpr auto& dzasum = asum<std::complex<double>>;
inline constexpr auto& isamax = iamax<float>;
inline constexpr auto& idamax = iamax<double>;
inline constexpr auto& icamax = iamax<std::complex<float>>;
inline constexpr auto& izamax = iamax<std::complex<double>>;
inline constexpr auto& isamin = iamin<float>;
inline constexpr auto& idamin = iamin<double>;
inline constexpr auto& icamin = iamin<std::complex<float>>;
inline constexpr auto& izamin = iamin<std::complex<double>>;

}  // namespace einsmith::blas

#undef EINSMITH_NAME_REAL
#undef EINSMITH_NAME_COMPLEX
#undef EINSMITH_NAME_ALL
