#pragma once

#include <einsmith/blas/types.h>
#include <einsmith/dtype.h>

#include <array>
#include <cstdint>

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

  std::array<std::int64_t, 2> words;
};

/// A variant's fields, a byte each.
template <class... Fields>
constexpr std::uint64_t key_of(Fields... fields) {
  static_assert(sizeof...(fields) <= 8 && ((sizeof(fields) == 1) && ...));
  std::uint64_t key = 0;
  ((key = key << 8 | static_cast<std::uint8_t>(fields)), ...);
  return key;
}

}  // namespace einsmith::blas
