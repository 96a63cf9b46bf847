#pragma once

// For defining hundreds of C functions, each from one line.

#include <tuple>
#include <type_traits>
#include <utility>

/// `EINSMITH_LIST_3(f, x)` is `f(x, 0), f(x, 1), f(x, 2)`.
#define EINSMITH_LIST_1(f, x) f(x, 0)
#define EINSMITH_LIST_2(f, x) EINSMITH_LIST_1(f, x), f(x, 1)
#define EINSMITH_LIST_3(f, x) EINSMITH_LIST_2(f, x), f(x, 2)
#define EINSMITH_LIST_4(f, x) EINSMITH_LIST_3(f, x), f(x, 3)
#define EINSMITH_LIST_5(f, x) EINSMITH_LIST_4(f, x), f(x, 4)
#define EINSMITH_LIST_6(f, x) EINSMITH_LIST_5(f, x), f(x, 5)
#define EINSMITH_LIST_7(f, x) EINSMITH_LIST_6(f, x), f(x, 6)
#define EINSMITH_LIST_8(f, x) EINSMITH_LIST_7(f, x), f(x, 7)
#define EINSMITH_LIST_9(f, x) EINSMITH_LIST_8(f, x), f(x, 8)
#define EINSMITH_LIST_10(f, x) EINSMITH_LIST_9(f, x), f(x, 9)
#define EINSMITH_LIST_11(f, x) EINSMITH_LIST_10(f, x), f(x, 10)
#define EINSMITH_LIST_12(f, x) EINSMITH_LIST_11(f, x), f(x, 11)
#define EINSMITH_LIST_13(f, x) EINSMITH_LIST_12(f, x), f(x, 12)
#define EINSMITH_LIST_14(f, x) EINSMITH_LIST_13(f, x), f(x, 13)
#define EINSMITH_LIST_15(f, x) EINSMITH_LIST_14(f, x), f(x, 14)
#define EINSMITH_LIST_16(f, x) EINSMITH_LIST_15(f, x), f(x, 15)
#define EINSMITH_LIST_17(f, x) EINSMITH_LIST_16(f, x), f(x, 16)

#define EINSMITH_ARGUMENT(unused, n) argument##n
#define EINSMITH_ARGUMENTS(arity) EINSMITH_LIST_##arity(EINSMITH_ARGUMENT, )

namespace einsmith::blas {

template <class Function>
struct Signature;

template <class Returned, class... Parameters>
struct Signature<Returned(Parameters...)> {
  using Result = Returned;
  template <std::size_t N>
  using Parameter = std::remove_cvref_t<std::tuple_element_t<N, std::tuple<Parameters...>>>;
  static constexpr std::size_t kArity = sizeof...(Parameters);
};

template <auto& Routine>
using SignatureOf = Signature<std::remove_reference_t<decltype(Routine)>>;

template <auto& Routine>
constexpr auto kPlacesAfterHandle = std::make_index_sequence<SignatureOf<Routine>::kArity - 1>();

}  // namespace einsmith::blas
