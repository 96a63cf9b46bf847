// The routines of <einsmith/blas.h>, each of which only converts its arguments for the typed layer.

#include <einsmith/queue.h>

#include <optional>
#include <ranges>
#include <tuple>
#include <vector>

#include "cublas_status.h"
#include "signature.h"

namespace einsmith::blas {
namespace {

/// The value, from wherever it lies.
template <class T>
T fetched(const void* value, const Handle& handle) {
  if (handle.device.is_cpu()) return *static_cast<const T*>(value);
  T copy;
  get_vector(1, sizeof copy, value, 1, &copy, 1);
  return copy;
}

/// How one argument is kept until the call runs, where the typed layer takes a `Typed`.
template <class Typed, class Given>
class Kept {
 public:
  static constexpr bool kIsScalar = Element<Typed>;
  static constexpr bool kIsList = std::ranges::range<Typed>;

  Kept(Given given, const Handle& handle, Index count) : given_(given) {
    if constexpr (kIsScalar) {
      if (given == nullptr) refuse_value("a scalar is a null pointer");
      if (handle.pointer_mode == PointerMode::host) value_ = fetched<Typed>(given, {});
    } else if constexpr (kIsList) {
      if (given == nullptr && count > 0) refuse_value("a list of matrices is a null pointer");
    }
  }

  /// While the handle only checks, the stream may have yet to write what lies on the device.
  [[nodiscard]] auto get(Index count, const Handle& handle) const {
    if constexpr (kIsScalar) {
      return value_ ? *value_ : handle.only_checks ? Typed{} : fetched<Typed>(given_, handle);
    } else if constexpr (kIsList) {
      std::vector<typename Typed::value_type> list(handle.only_checks ? 0 : count);
      get_vector(std::ssize(list), sizeof(void*), static_cast<const void*>(given_), 1,
                 static_cast<void*>(list.data()), 1);
      return list;
    } else if constexpr (std::is_pointer_v<Typed>) {
      return reinterpret_cast<Typed>(given_);
    } else {
      return static_cast<Typed>(given_);
    }
  }

 private:
  Given given_;
  std::optional<std::conditional_t<kIsScalar, Typed, char>> value_;
};

template <auto& Routine, class Given, std::size_t... N>
void convert_and_call(const Handle& handle, const Given& given,
                      std::index_sequence<N...> /*places*/) {
  using Typed = SignatureOf<Routine>;
  using Result = typename Typed::Result;
  constexpr bool kHasLists = (std::ranges::range<typename Typed::template Parameter<N + 1>> || ...);
  // After the typed layer's arguments comes the result, or the length of the lists.
  const auto last = std::get<std::tuple_size_v<Given> - 1>(given);
  Index count = 0;
  if constexpr (kHasLists) count = last;
  if (count < 0) refuse_value("the count is " + std::to_string(count) + ", but must be at least 0");
  if constexpr (!std::is_void_v<Result>) not_null(last);

  const std::tuple kept{
      Kept<typename Typed::template Parameter<N + 1>, std::tuple_element_t<N, Given>>(
          std::get<N>(given), handle, count)...};
  const auto call = [=](const Handle& own) {
    if constexpr (std::is_void_v<Result>) {
      Routine(own, std::get<N>(kept).get(count, own)...);
    } else {
      using Stored = std::conditional_t<std::is_integral_v<Result>, int, Result>;
      const Stored result = Routine(own, std::get<N>(kept).get(count, own)...);
      if (own.only_checks) return;
      if (!own.device.is_cpu()) return set_vector(1, sizeof result, &result, 1, last, 1);
      *reinterpret_cast<Stored*>(last) = result;
    }
  };
  if (handle.stream == nullptr || (handle.pointer_mode == PointerMode::host && !kHasLists)) {
    return call(handle);
  }
  call({.only_checks = true, .device = handle.device});
  handle.stream->post([call, device = handle.device] {
    call({.device = device});
    synchronize(device);  // the stream may be for another
  });
}

template <auto& Routine, class... Given>
esblasStatus_t forward(esblasHandle_t handle, Given... given) {
  return with_handle(handle, [&](const Handle& own) {
    convert_and_call<Routine>(own, std::tuple(given...), kPlacesAfterHandle<Routine>);
  });
}

/// `info` is on the host. It gets minus the position of a bad argument, and else 0.
template <class T>
esblasStatus_t solve_with_info(esblasHandle_t handle, esblasOperation_t op, int n, int nrhs,
                               const auto* a, int lda, const int* pivots, const auto* b, int ldb,
                               int* info, int count) {
  return with_handle(handle, [&](const Handle& own) {
    // The conversion refuses these three, and knows no positions.
    not_null(info) = count < 0 ? -10 : count == 0 ? 0 : a == nullptr ? -4 : b == nullptr ? -7 : 0;
    try {
      convert_and_call<getrs_batched<T>>(own,
                                         std::tuple(op, n, nrhs, a, lda, pivots, b, ldb, count),
                                         kPlacesAfterHandle<getrs_batched<T>>);
    } catch (const ArgumentError& error) {
      *info = -error.position();
      throw;
    }
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and templates
#define ESBLAS_PARAMETER(name, n) Signature<decltype(name)>::Parameter<n + 1> argument##n
#define ESBLAS_DEFINE_AS(name, arity, function)                                         \
  extern "C" esblasStatus_t esblas##name(                                               \
      esblasHandle_t handle, EINSMITH_LIST_##arity(ESBLAS_PARAMETER, ::esblas##name)) { \
    return function(handle, EINSMITH_ARGUMENTS(arity));                                 \
  }
#define ESBLAS_DEFINE(name, arity, routine) ESBLAS_DEFINE_AS(name, arity, forward<routine>)
#define ESBLAS_DEFINE_V2(name, arity, routine) \
  ESBLAS_DEFINE(name, arity, routine) ESBLAS_DEFINE_AS(name##_v2, arity, esblas##name)

#define ESBLAS_ALL(P, p, N, T)                                      \
  ESBLAS_DEFINE_V2(P##copy, 5, copy<T>)                             \
  ESBLAS_DEFINE_V2(P##swap, 5, swap<T>)                             \
  ESBLAS_DEFINE_V2(P##axpy, 6, axpy<T>)                             \
  ESBLAS_DEFINE_V2(P##scal, 4, scal<T>)                             \
  ESBLAS_DEFINE_V2(N##nrm2, 4, nrm2<T>)                             \
  ESBLAS_DEFINE_V2(N##asum, 4, asum<T>)                             \
  ESBLAS_DEFINE_V2(I##p##amax, 4, iamax<T>)                         \
  ESBLAS_DEFINE_V2(I##p##amin, 4, iamin<T>)                         \
  ESBLAS_DEFINE_V2(P##rot, 7, rot<T>)                               \
  ESBLAS_DEFINE_V2(P##rotg, 4, rotg<T>)                             \
  ESBLAS_DEFINE_V2(P##gemv, 11, gemv<T>)                            \
  ESBLAS_DEFINE_V2(P##gbmv, 13, gbmv<T>)                            \
  ESBLAS_DEFINE_V2(P##symv, 10, symv<T>)                            \
  ESBLAS_DEFINE_V2(P##trmv, 8, trmv<T>)                             \
  ESBLAS_DEFINE_V2(P##tbmv, 9, tbmv<T>)                             \
  ESBLAS_DEFINE_V2(P##tpmv, 7, tpmv<T>)                             \
  ESBLAS_DEFINE_V2(P##trsv, 8, trsv<T>)                             \
  ESBLAS_DEFINE_V2(P##tbsv, 9, tbsv<T>)                             \
  ESBLAS_DEFINE_V2(P##tpsv, 7, tpsv<T>)                             \
  ESBLAS_DEFINE_V2(P##syr, 7, syr<T>)                               \
  ESBLAS_DEFINE_V2(P##syr2, 9, syr2<T>)                             \
  ESBLAS_DEFINE_V2(P##gemm, 13, gemm<T>)                            \
  ESBLAS_DEFINE_V2(P##symm, 12, symm<T>)                            \
  ESBLAS_DEFINE_V2(P##syrk, 10, syrk<T>)                            \
  ESBLAS_DEFINE_V2(P##syr2k, 12, syr2k<T>)                          \
  ESBLAS_DEFINE(P##syrkx, 12, syrkx<T>)                             \
  ESBLAS_DEFINE_V2(P##trmm, 13, trmm<T>)                            \
  ESBLAS_DEFINE_V2(P##trsm, 11, trsm<T>)                            \
  ESBLAS_DEFINE(P##geam, 12, geam<T>)                               \
  ESBLAS_DEFINE(P##dgmm, 9, dgmm<T>)                                \
  ESBLAS_DEFINE(P##tpttr, 5, tpttr<T>)                              \
  ESBLAS_DEFINE(P##trttp, 5, trttp<T>)                              \
  ESBLAS_DEFINE(P##gemmBatched, 14, gemm_batched<T>)                \
  ESBLAS_DEFINE(P##gemmStridedBatched, 17, gemm_strided_batched<T>) \
  ESBLAS_DEFINE(P##trsmBatched, 12, trsm_batched<T>)                \
  ESBLAS_DEFINE(P##getrfBatched, 6, getrf_batched<T>)               \
  ESBLAS_DEFINE_AS(P##getrsBatched, 10, solve_with_info<T>)         \
  ESBLAS_DEFINE(P##getriBatched, 8, getri_batched<T>)               \
  ESBLAS_DEFINE(P##matinvBatched, 7, matinv_batched<T>)

#define ESBLAS_REAL(P, T)                 \
  ESBLAS_DEFINE_V2(P##dot, 6, dot<T>)     \
  ESBLAS_DEFINE_V2(P##rotm, 6, rotm<T>)   \
  ESBLAS_DEFINE_V2(P##rotmg, 5, rotmg<T>) \
  ESBLAS_DEFINE_V2(P##sbmv, 11, sbmv<T>)  \
  ESBLAS_DEFINE_V2(P##spmv, 9, spmv<T>)   \
  ESBLAS_DEFINE_V2(P##ger, 9, ger<T>)     \
  ESBLAS_DEFINE_V2(P##spr, 6, spr<T>)     \
  ESBLAS_DEFINE_V2(P##spr2, 8, spr2<T>)

#define ESBLAS_COMPLEX(P, r, T)             \
  ESBLAS_DEFINE_V2(P##r##scal, 4, rscal<T>) \
  ESBLAS_DEFINE_V2(P##dotu, 6, dotu<T>)     \
  ESBLAS_DEFINE_V2(P##dotc, 6, dotc<T>)     \
  ESBLAS_DEFINE_V2(P##r##rot, 7, rrot<T>)   \
  ESBLAS_DEFINE_V2(P##hemv, 10, hemv<T>)    \
  ESBLAS_DEFINE_V2(P##hbmv, 11, hbmv<T>)    \
  ESBLAS_DEFINE_V2(P##hpmv, 9, hpmv<T>)     \
  ESBLAS_DEFINE_V2(P##geru, 9, geru<T>)     \
  ESBLAS_DEFINE_V2(P##gerc, 9, gerc<T>)     \
  ESBLAS_DEFINE_V2(P##her, 7, her<T>)       \
  ESBLAS_DEFINE_V2(P##hpr, 6, hpr<T>)       \
  ESBLAS_DEFINE_V2(P##her2, 9, her2<T>)     \
  ESBLAS_DEFINE_V2(P##hpr2, 8, hpr2<T>)     \
  ESBLAS_DEFINE_V2(P##hemm, 12, hemm<T>)    \
  ESBLAS_DEFINE_V2(P##herk, 10, herk<T>)    \
  ESBLAS_DEFINE_V2(P##her2k, 12, her2k<T>)  \
  ESBLAS_DEFINE(P##herkx, 12, herkx<T>)

// NOLINTEND(bugprone-macro-parentheses)

ESBLAS_ALL(S, s, S, float)
ESBLAS_ALL(D, d, D, double)
ESBLAS_ALL(C, c, Sc, std::complex<float>)
ESBLAS_ALL(Z, z, Dz, std::complex<double>)
ESBLAS_REAL(S, float)
ESBLAS_REAL(D, double)
ESBLAS_COMPLEX(C, s, std::complex<float>)
ESBLAS_COMPLEX(Z, d, std::complex<double>)

}  // namespace einsmith::blas
