#pragma once

#include <complex>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace einsmith {

/// An element type. `c64` and `c128` are pairs of `f32` and of `f64`. Those from `f16` on are only
/// stored: their arithmetic is in `f32`.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f32,
  f64,
  c64,
  c128,
  f16,
  bf16,
  f8_e4m3fn,
  f8_e5m2,
};

template <int kFractionBits, class Bits = std::uint16_t>
class Half;

/// The size of one element, in bytes.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::i8:
    case DType::u8:
    case DType::f8_e4m3fn:
    case DType::f8_e5m2:
      return 1;
    case DType::i16:
    case DType::u16:
    case DType::f16:
    case DType::bf16:
      return 2;
    case DType::i32:
    case DType::u32:
    case DType::f32:
      return 4;
    case DType::i64:
    case DType::u64:
    case DType::f64:
    case DType::c64:
      return 8;
    case DType::c128:
      return 16;
  }
  return 0;
}

/// NumPy's name for the type, such as "float32".
constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return "bool";
    case DType::i8:
      return "int8";
    case DType::i16:
      return "int16";
    case DType::i32:
      return "int32";
    case DType::i64:
      return "int64";
    case DType::u8:
      return "uint8";
    case DType::u16:
      return "uint16";
    case DType::u32:
      return "uint32";
    case DType::u64:
      return "uint64";
    case DType::f32:
      return "float32";
    case DType::f64:
      return "float64";
    case DType::c64:
      return "complex64";
    case DType::c128:
      return "complex128";
    case DType::f16:
      return "float16";
    case DType::bf16:
      return "bfloat16";
    case DType::f8_e4m3fn:
      return "float8_e4m3fn";
    case DType::f8_e5m2:
      return "float8_e5m2";
  }
  return "unknown";
}

/// The `DType` of a C++ type.
template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_integral_v<Plain> && sizeof(Plain) == 1) {
    return std::is_signed_v<Plain> ? DType::i8 : DType::u8;
  } else if constexpr (std::is_integral_v<Plain> && sizeof(Plain) == 2) {
    return std::is_signed_v<Plain> ? DType::i16 : DType::u16;
  } else if constexpr (std::is_integral_v<Plain> && sizeof(Plain) == 4) {
    return std::is_signed_v<Plain> ? DType::i32 : DType::u32;
  } else if constexpr (std::is_integral_v<Plain> && sizeof(Plain) == 8) {
    return std::is_signed_v<Plain> ? DType::i64 : DType::u64;
  } else if constexpr (std::is_same_v<Plain, Half<10>>) {
    return DType::f16;
  } else if constexpr (std::is_same_v<Plain, Half<7>>) {
    return DType::bf16;
  } else if constexpr (std::is_same_v<Plain, Half<3, std::uint8_t>>) {
    return DType::f8_e4m3fn;
  } else if constexpr (std::is_same_v<Plain, Half<2, std::uint8_t>>) {
    return DType::f8_e5m2;
  } else if constexpr (std::is_same_v<Plain, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<Plain, std::complex<float>>) {
    return DType::c64;
  } else {
    static_assert(std::is_same_v<Plain, std::complex<double>>, "einsmith has no such dtype");
    return DType::c128;
  }
}

}  // namespace einsmith
