#include "cpu/targets/plain_loops.h"

#include <cmath>
#include <limits>
#include <type_traits>

namespace einsmith::testing {
namespace {

using cpu::ir::Opcode;

template <class T>
Bytes arithmetic_as(Opcode opcode, Bytes d, const Bytes& a, const Bytes& b) {
  for (std::size_t n = 0; n < a.size() / sizeof(T); ++n) {
    const T x = get_lane<T>(a, n);
    const T y = get_lane<T>(b, n);
    if (opcode != Opcode::multiply_add) {
      set_lane<T>(d, n, opcode == Opcode::add ? x + y : x * y);
    } else if constexpr (std::is_integral_v<T>) {
      set_lane<T>(d, n, get_lane<T>(d, n) + x * y);
    } else {
      set_lane<T>(d, n, std::fma(x, y, get_lane<T>(d, n)));
    }
  }
  return d;
}

// It holds every value of every type exactly, so a conversion through it rounds once.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

bool is_float(DType type) { return type == DType::f32 || type == DType::f64; }
bool is_signed(DType type) { return name_of(type).starts_with("int"); }

Exact value_of(DType type, const Bytes& element) {
  if (type == DType::f32) return get_lane<float>(element, 0);
  if (type == DType::f64) return get_lane<double>(element, 0);
  if (type == DType::boolean) return element[0] != 0 ? 1 : 0;
  Exact value = 0;
  for (int n = size_of(type) - 1; n >= 0; --n) value = 256 * value + element[n];
  const bool negative = is_signed(type) && element.back() >= 128;
  return negative ? value - std::ldexp(1.0L, 8 * size_of(type)) : value;
}

}  // namespace

Bytes random_bytes(Random& random, int count) {
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
  return bytes;
}

Bytes plain_arithmetic(Opcode opcode, DType type, Bytes d, const Bytes& a, const Bytes& b) {
  if (opcode == Opcode::bit_and || opcode == Opcode::bit_or || opcode == Opcode::bit_xor) {
    for (std::size_t n = 0; n < a.size(); ++n) {
      d[n] = opcode == Opcode::bit_and  ? a[n] & b[n]
             : opcode == Opcode::bit_or ? a[n] | b[n]
                                        : a[n] ^ b[n];
    }
    return d;
  }
  if (type == DType::f32) return arithmetic_as<float>(opcode, std::move(d), a, b);
  if (type == DType::f64) return arithmetic_as<double>(opcode, std::move(d), a, b);
  if (type == DType::i32) return arithmetic_as<std::uint32_t>(opcode, std::move(d), a, b);
  return arithmetic_as<std::uint64_t>(opcode, std::move(d), a, b);
}

Bytes plain_shuffle(int lane_bytes, const Bytes& a, const Bytes& b, const Bytes& lanes) {
  Bytes d(a.size());
  for (std::size_t n = 0; n < d.size(); ++n) {
    if (lanes[n / lane_bytes] == cpu::ir::kAnyLane) continue;
    const std::size_t from = lanes[n / lane_bytes] * lane_bytes + n % lane_bytes;
    d[n] = from < a.size() ? a[from] : b[from - a.size()];
  }
  return d;
}

std::optional<Bytes> plain_convert(DType type, DType source, const Bytes& element) {
  const Exact value = value_of(source, element);
  Bytes result(8);
  if (type == DType::boolean) {
    result[0] = value != 0 ? 1 : 0;
  } else if (type == DType::f32) {
    set_lane(result, 0, static_cast<float>(value));
  } else if (type == DType::f64) {
    set_lane(result, 0, static_cast<double>(value));
  } else {
    const Exact whole = std::trunc(value);
    const Exact range = std::ldexp(1.0L, 8 * size_of(type));
    const Exact lowest = is_signed(type) ? -range / 2 : 0;
    if (is_float(source) && !(whole >= lowest && whole < lowest + range)) return std::nullopt;
    set_lane(result, 0, static_cast<std::uint64_t>(whole < 0 ? whole + 0x1p64L : whole));
  }
  result.resize(size_of(type));
  return result;
}

}  // namespace einsmith::testing
