#include "cpu/irregular/values.h"

#include <einsmith/half.h>

#include "cpu/irregular/work.h"

namespace einsmith::cpu::irregular {
namespace {

// NOLINTBEGIN(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign
template <class T, class Wide>
void widen_from(Places from, std::int64_t count, Wide* to) {
  if (from.offsets == nullptr && from.stride == sizeof(T)) {
    return vectorised([=] {
      for (std::int64_t n = 0; n < count; ++n) to[n] = Wide(load<T>(from.data + n * sizeof(T)));
    });
  }
  for (std::int64_t n = 0; n < count; ++n) to[n] = Wide(load<T>(from[n]));
}
// NOLINTEND(bugprone-signed-char-misuse)

template <class T, class Wide>
void narrow_to(const Wide* from, std::int64_t count, std::byte* to, std::int64_t stride) {
  for (std::int64_t n = 0; n < count; ++n) store(to + n * stride, T(from[n]));
}

}  // namespace

void widen(DType dtype, Places from, std::int64_t count, std::uint64_t* to) {
  switch (dtype) {
    case DType::boolean:
      for (std::int64_t n = 0; n < count; ++n) to[n] = *from[n] != std::byte{0} ? 1 : 0;
      return;
    case DType::i8:
      return widen_from<std::int8_t>(from, count, to);
    case DType::i16:
      return widen_from<std::int16_t>(from, count, to);
    case DType::i32:
      return widen_from<std::int32_t>(from, count, to);
    case DType::u8:
      return widen_from<std::uint8_t>(from, count, to);
    case DType::u16:
      return widen_from<std::uint16_t>(from, count, to);
    case DType::u32:
      return widen_from<std::uint32_t>(from, count, to);
    default:
      return widen_from<std::uint64_t>(from, count, to);
  }
}

void widen(DType dtype, Places from, std::int64_t count, double* to) {
  if (dtype == DType::f16) return widen_from<Float16>(from, count, to);
  if (dtype == DType::bf16) return widen_from<BFloat16>(from, count, to);
  if (dtype == DType::f8_e4m3fn) return widen_from<Float8E4M3FN>(from, count, to);
  if (dtype == DType::f8_e5m2) return widen_from<Float8E5M2>(from, count, to);
  if (dtype == DType::f32) return widen_from<float>(from, count, to);
  widen_from<double>(from, count, to);
}

void widen(DType dtype, Places from, std::int64_t count, std::complex<double>* to) {
  if (dtype == DType::c64) return widen_from<std::complex<float>>(from, count, to);
  widen_from<std::complex<double>>(from, count, to);
}

void narrow(DType dtype, const std::uint64_t* from, std::int64_t count, std::byte* to,
            std::int64_t stride) {
  if (size_of(dtype) == 1) return narrow_to<std::uint8_t>(from, count, to, stride);
  if (size_of(dtype) == 2) return narrow_to<std::uint16_t>(from, count, to, stride);
  if (size_of(dtype) == 4) return narrow_to<std::uint32_t>(from, count, to, stride);
  narrow_to<std::uint64_t>(from, count, to, stride);
}

void narrow(DType dtype, const double* from, std::int64_t count, std::byte* to,
            std::int64_t stride) {
  if (dtype == DType::f16) return narrow_to<Float16>(from, count, to, stride);
  if (dtype == DType::bf16) return narrow_to<BFloat16>(from, count, to, stride);
  if (dtype == DType::f8_e4m3fn) return narrow_to<Float8E4M3FN>(from, count, to, stride);
  if (dtype == DType::f8_e5m2) return narrow_to<Float8E5M2>(from, count, to, stride);
  if (dtype == DType::f32) return narrow_to<float>(from, count, to, stride);
  narrow_to<double>(from, count, to, stride);
}

void narrow(DType dtype, const std::complex<double>* from, std::int64_t count, std::byte* to,
            std::int64_t stride) {
  if (dtype == DType::c64) return narrow_to<std::complex<float>>(from, count, to, stride);
  narrow_to<std::complex<double>>(from, count, to, stride);
}

}  // namespace einsmith::cpu::irregular
