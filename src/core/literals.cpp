#include "core/literals.h"

#include <einsmith/half.h>

#include <array>
#include <bit>
#include <cmath>

#include "core/dtype_traits.h"

namespace einsmith::core {

std::optional<double> real_number(const Node& node) {
  if (node.op != Op::literal || !is_float(real_part(node.dtype))) return std::nullopt;
  if (real_part(node.dtype) == DType::f32) {
    const auto [real, imag] = std::bit_cast<std::array<float, 2>>(node.bytes[0]);
    return imag == 0 ? std::optional<double>(real) : std::nullopt;
  }
  const auto [real, imag] = std::bit_cast<std::array<double, 2>>(node.bytes);
  return imag == 0 ? std::optional(real) : std::nullopt;
}

std::optional<double> exact_reciprocal(const Node& node) {
  const std::optional<double> number = real_number(node);
  if (!number || !is_float(node.dtype)) return std::nullopt;
  int exponent = 0;
  if (std::abs(std::frexp(*number, &exponent)) != 0.5 || std::abs(exponent) > 125)
    return std::nullopt;
  return 1 / *number;
}

std::uint16_t half_bits(double value, DType half) {
  if (half == DType::f8_e4m3fn) return Float8E4M3FN(value).bits();
  if (half == DType::f8_e5m2) return Float8E5M2(value).bits();
  return half == DType::f16 ? Float16(value).bits() : BFloat16(value).bits();
}

float half_value(std::uint64_t bits, DType half) {
  if (half == DType::f8_e4m3fn) return Float8E4M3FN::from_bits(bits);
  if (half == DType::f8_e5m2) return Float8E5M2::from_bits(bits);
  if (half == DType::f16) return Float16::from_bits(bits);
  return BFloat16::from_bits(bits);
}

}  // namespace einsmith::core
