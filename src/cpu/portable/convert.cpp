#include "cpu/portable/convert.h"

#include <einsmith/half.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "cpu/portable/interpreter.h"

namespace einsmith::cpu::portable {
namespace {

template <class T>
T read(const std::byte* address) {
  if constexpr (std::is_same_v<T, bool>) {
    return *address != std::byte{0};
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), address, sizeof value);
    return value;
  }
}

template <class To, class From>
bool is_in_range(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    // Unlike the highest integer, the power of two above it is exact as a float.
    constexpr To kHalf = To{1} << (std::numeric_limits<To>::digits - 1);
    const From whole = std::trunc(value);
    return whole >= static_cast<From>(std::numeric_limits<To>::min()) &&
           whole < 2 * static_cast<From>(kHalf);
  } else {
    return true;
  }
}

template <class To, class From>
void convert(std::byte* result, const std::byte* input, int vector_bytes) {
  std::array<std::byte, 64> converted;
  converted.fill(std::byte{kPoison});
  const std::size_t lanes = vector_bytes / std::max(sizeof(To), sizeof(From));
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    const From value = read<From>(input + lane * sizeof(From));
    if (!is_in_range<To>(value)) continue;
    const auto cast = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): a number
    std::memcpy(&converted[lane * sizeof(To)], &cast, sizeof cast);
  }
  std::memcpy(result, converted.data(), vector_bytes);
}

template <class Visitor>
Converter with_real_type(DType dtype, Visitor visit) {
  switch (dtype) {
    case DType::boolean:
      return visit(bool{});
    case DType::i8:
      return visit(std::int8_t{});
    case DType::i16:
      return visit(std::int16_t{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::u8:
      return visit(std::uint8_t{});
    case DType::u16:
      return visit(std::uint16_t{});
    case DType::u32:
      return visit(std::uint32_t{});
    case DType::u64:
      return visit(std::uint64_t{});
    case DType::f32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

}  // namespace

Converter find_converter(DType type, DType source) {
  if (type == DType::f16) return convert<Float16, float>;
  if (source == DType::f16) return convert<float, Float16>;
  return with_real_type(type, [source]<class To>(To) {
    return with_real_type(source, []<class From>(From) -> Converter { return convert<To, From>; });
  });
}

}  // namespace einsmith::cpu::portable
