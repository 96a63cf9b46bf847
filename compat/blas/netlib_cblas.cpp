// Netlib's CBLAS symbols, as its <cblas.h> declares them.

#include <algorithm>

#include "netlib.h"
#include "netlib_list.h"
#include "signature.h"

namespace einsmith::blas {
namespace {

// The values of CBLAS's enums.
constexpr int kRowMajor = 101;
constexpr int kColumnMajor = 102;
constexpr int kNoTrans = 111;
constexpr int kLower = 122;  // upper is one less
constexpr int kNonUnit = 131;
constexpr int kLeft = 141;

template <class Typed>
using Passed = std::conditional_t<std::is_enum_v<Typed> || std::is_integral_v<Typed>, int,
                                  std::conditional_t<ComplexElement<Typed>, const Typed*, Typed>>;

template <class Typed>
Typed convert(Passed<Typed> given) {
  if constexpr (ComplexElement<Typed>) {
    return *given;
  } else if constexpr (std::is_enum_v<Typed>) {
    const int value = std::max(given, 0);
    if constexpr (std::is_same_v<Typed, Fill>) return static_cast<Typed>(kLower - value);
    return static_cast<Typed>(value - (std::is_same_v<Typed, Op>     ? kNoTrans
                                       : std::is_same_v<Typed, Diag> ? kNonUnit
                                                                     : kLeft));
  } else {
    return given;
  }
}

template <auto& Routine, std::size_t... N, class... Given>
auto call(const char* name, int layout, std::index_sequence<N...> /*places*/, Given... given) {
  const Handle handle = {.layout = layout == kRowMajor ? Layout::row_major : Layout::column_major};
  return reporting(
      [&] {
        return Routine(handle,
                       convert<typename SignatureOf<Routine>::template Parameter<N + 1>>(given)...);
      },
      [&] { report_to_cblas(name); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and templates
#define PARAMETER(routine, n) Passed<SignatureOf<routine>::Parameter<n + 1>> argument##n
#define PARAMETERS(arity, routine) EINSMITH_LIST_##arity(PARAMETER, routine)
#define CALL(name, layout, arity, routine) \
  call<routine>("cblas_" #name, layout, kPlacesAfterHandle<routine>, EINSMITH_ARGUMENTS(arity))

#define ON_MATRICES(name, arity, routine)                                                         \
  NETLIB_EXPORT void cblas_##name(int layout, PARAMETERS(arity, routine)) {                       \
    if (layout != kRowMajor && layout != kColumnMajor) return refuse_in_cblas("cblas_" #name, 1); \
    CALL(name, layout, arity, routine);                                                           \
  }
#define REAL_FUNCTION(name, arity, routine)                                             \
  NETLIB_EXPORT SignatureOf<routine>::Result cblas_##name(PARAMETERS(arity, routine)) { \
    return CALL(name, kColumnMajor, arity, routine);                                    \
  }
#define ON_VECTORS REAL_FUNCTION
#define POSITION_FUNCTION(name, arity, routine)                              \
  NETLIB_EXPORT std::size_t cblas_##name(PARAMETERS(arity, routine)) {       \
    return std::max<Index>(CALL(name, kColumnMajor, arity, routine) - 1, 0); \
  }
#define COMPLEX_FUNCTION(name, arity, routine)                                  \
  NETLIB_EXPORT void cblas_##name##_sub(PARAMETERS(arity, routine),             \
                                        SignatureOf<routine>::Result* result) { \
    *result = CALL(name, kColumnMajor, arity, routine);                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

NETLIB_ROUTINES

NETLIB_EXPORT float cblas_scabs1(const void* z) { return parts_magnitude<float>(z); }
NETLIB_EXPORT double cblas_dcabs1(const void* z) { return parts_magnitude<double>(z); }

}  // namespace einsmith::blas
