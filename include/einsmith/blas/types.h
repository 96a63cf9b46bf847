#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace einsmith::blas {

using Index = std::int64_t;

// The values are cuBLAS's.
enum class Op : int { none = 0, transpose = 1, adjoint = 2 };
enum class Fill : int { lower = 0, upper = 1 };
enum class Diag : int { non_unit = 0, unit = 1 };
enum class Side : int { left = 0, right = 1 };
enum class PointerMode : int { host = 0, device = 1 };
enum class AtomicsMode : int { not_allowed = 0, allowed = 1 };

enum class Layout : int { column_major = 0, row_major = 1 };

template <class T>
concept RealElement = std::same_as<T, float> || std::same_as<T, double>;
template <class T>
concept ComplexElement =
    std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;
template <class T>
concept Element = RealElement<T> || ComplexElement<T>;

/// The type of an element's real part.
template <class T>
using Real = decltype(std::real(std::declval<T>()));

/// A `T` that takes no part in deduction, so that `1` serves for any type. It is read before
/// anything is written. A complex one goes by reference, since packing its parts into a register
/// stalls GCC's code for as long as a small call takes.
template <class T>
using Value = std::conditional_t<ComplexElement<T>, const T&, T>;

}  // namespace einsmith::blas
