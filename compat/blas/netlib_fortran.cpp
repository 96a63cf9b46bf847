// Netlib's Fortran symbols, as gfortran names and calls them. Every argument is a pointer.

#include <algorithm>
#include <string_view>

#include "netlib.h"
#include "netlib_list.h"
#include "signature.h"

namespace einsmith::blas {
namespace {

char upper_case(const void* text) {
  const char letter = *static_cast<const char*>(text);
  return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
}

// Each option's letters, in the order of its values.
constexpr std::string_view letters(Op /*kind*/) { return "NTC"; }
constexpr std::string_view letters(Fill /*kind*/) { return "LU"; }
constexpr std::string_view letters(Diag /*kind*/) { return "NU"; }
constexpr std::string_view letters(Side /*kind*/) { return "LR"; }

template <class Typed>
Typed convert(void* given) {
  if constexpr (std::is_pointer_v<Typed>) {
    return static_cast<Typed>(given);
  } else if constexpr (std::is_enum_v<Typed>) {
    constexpr std::string_view kLetters = letters(Typed{});
    return static_cast<Typed>(std::ranges::find(kLetters, upper_case(given)) - kLetters.begin());
  } else {
    return *static_cast<const std::conditional_t<std::is_integral_v<Typed>, int, Typed>*>(given);
  }
}

template <auto& Routine, std::size_t... N, class... Given>
auto call(const char* name, std::index_sequence<N...> /*places*/, Given... given) {
  return reporting(
      [&] {
        return Routine({},
                       convert<typename SignatureOf<Routine>::template Parameter<N + 1>>(given)...);
      },
      [&] { report_to_fortran(name); });
}

}  // namespace

/// Returned in the same registers as Fortran's complex numbers.
template <class Part>
struct Pair {
  Part real;
  Part imaginary;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and templates
#define POINTER(unused, n) void* argument##n
#define POINTERS(arity) EINSMITH_LIST_##arity(POINTER, )
#define CALL(name, arity, routine) \
  call<routine>(#name, kPlacesAfterHandle<routine>, EINSMITH_ARGUMENTS(arity))

#define ON_VECTORS(name, arity, routine) \
  NETLIB_EXPORT void name##_(POINTERS(arity)) { CALL(name, arity, routine); }
#define ON_MATRICES ON_VECTORS
// A function also comes as a subroutine, which netlib's CBLAS is built on.
#define FUNCTION(name, arity, routine, Result)                                         \
  NETLIB_EXPORT Result name##_(POINTERS(arity)) { return CALL(name, arity, routine); } \
  NETLIB_EXPORT void name##sub_(POINTERS(arity), Result* result) {                     \
    *result = CALL(name, arity, routine);                                              \
  }
#define REAL_FUNCTION(name, arity, routine) \
  FUNCTION(name, arity, routine, SignatureOf<routine>::Result)
#define POSITION_FUNCTION(name, arity, routine) FUNCTION(name, arity, routine, int)
#define COMPLEX_FUNCTION(name, arity, routine)                                           \
  NETLIB_EXPORT Pair<Real<SignatureOf<routine>::Result>> name##_(POINTERS(arity)) {      \
    const auto result = CALL(name, arity, routine);                                      \
    return {result.real(), result.imag()};                                               \
  }                                                                                      \
  NETLIB_EXPORT void name##sub_(POINTERS(arity), SignatureOf<routine>::Result* result) { \
    *result = CALL(name, arity, routine);                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

NETLIB_ROUTINES

NETLIB_EXPORT float scabs1_(const void* z) { return parts_magnitude<float>(z); }
NETLIB_EXPORT double dcabs1_(const void* z) { return parts_magnitude<double>(z); }
NETLIB_EXPORT void scabs1sub_(const void* z, float* result) { *result = scabs1_(z); }
NETLIB_EXPORT void dcabs1sub_(const void* z, double* result) { *result = dcabs1_(z); }

NETLIB_EXPORT int lsame_(const char* a, const char* b) { return upper_case(a) == upper_case(b); }

NETLIB_EXPORT void xerbla_array_(const char* routine, const int* length, const int* position) {
  xerbla_(routine, position, std::max(*length, 0));
}

}  // namespace einsmith::blas
