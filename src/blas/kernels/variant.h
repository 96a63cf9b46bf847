#pragma once

#include <einsmith/blas/types.h>
#include <einsmith/dtype.h>

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "cpu/ir/function.h"

namespace einsmith::blas {

/// Room for a number of any element type among a kernel's arguments.
struct AnyNumber {
  AnyNumber() = default;
  template <RealElement T>
  AnyNumber(T value) {
    __builtin_memcpy(words.data(), &value, sizeof(value));
  }
  /// Part by part, since one load of both would wait for the two stores that made them.
  template <RealElement Part>
  AnyNumber(const std::complex<Part>& value) {
    const std::array<Part, 2> parts = {value.real(), value.imag()};
    __builtin_memcpy(words.data(), parts.data(), sizeof(parts));
  }

  template <class T>
  [[nodiscard]] T as() const {
    T value;
    __builtin_memcpy(static_cast<void*>(&value), words.data(), sizeof(value));
    return value;
  }

  std::array<std::int64_t, 2> words;
};

/// All of a variant's bytes, so two have the same key exactly if all their fields are equal. It
/// goes byte by byte, since one load of fields that were just stored one by one would stall.
template <class Variant>
[[gnu::always_inline]] inline std::uint64_t key_of(const Variant& variant) {
  static_assert(sizeof(Variant) <= 8 && std::has_unique_object_representations_v<Variant>);
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(&variant);
  std::uint64_t key = 0;
#pragma GCC unroll 8
  for (std::size_t n = 0; n < sizeof(Variant); ++n) key = key << 8 | bytes[n];
  return key;
}

template <class Variant>
Variant variant_of(std::uint64_t key) {
  std::array<std::uint8_t, sizeof(Variant)> bytes;
  for (std::size_t n = bytes.size(); n-- > 0; key >>= 8) bytes[n] = key & 0xff;
  return std::bit_cast<Variant>(bytes);
}

}  // namespace einsmith::blas
