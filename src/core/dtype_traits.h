#pragma once

#include <einsmith/dtype.h>

namespace einsmith::core {

constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// Of those that kernels compute in.
constexpr bool is_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

constexpr bool is_float8(DType dtype) {
  return dtype == DType::f8_e4m3fn || dtype == DType::f8_e5m2;
}

/// A float type that is only stored, and has its arithmetic in `f32`. The float8 types count too.
constexpr bool is_half(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || is_float8(dtype);
}

/// Any float or complex type.
constexpr bool is_inexact(DType dtype) {
  return is_float(dtype) || is_half(dtype) || is_complex(dtype);
}

/// The type of its arithmetic: `f32` for a half, and else its own.
constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

constexpr bool is_signed(DType dtype) {
  return dtype == DType::i8 || dtype == DType::i16 || dtype == DType::i32 || dtype == DType::i64;
}

constexpr bool is_unsigned(DType dtype) {
  return dtype == DType::u8 || dtype == DType::u16 || dtype == DType::u32 || dtype == DType::u64;
}

constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The type of a complex number's parts; any other type is its own.
constexpr DType real_part(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

/// Bool and the integer types are their own.
constexpr DType in_double_precision(DType dtype) {
  if (widened(dtype) == DType::f32) return DType::f64;
  return dtype == DType::c64 ? DType::c128 : dtype;
}

}  // namespace einsmith::core
