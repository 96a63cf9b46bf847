#pragma once

// Vector code that is not generated is written with Highway, and compiled for each of its targets
// that einsmith has. Include this before any header of Highway's.

#include <cstdint>
#include <type_traits>

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

namespace einsmith::cpu::simd {

enum class Level : std::uint8_t { baseline, avx2, avx512 };

/// That of the process's target, so that `EINSMITH_TARGET` governs this code too.
Level level();

template <class Function>
Function* choose(Function* baseline, std::type_identity_t<Function*> avx2,
                 std::type_identity_t<Function*> avx512) {
  if (level() == Level::avx512 && avx512 != nullptr) return avx512;
  return level() != Level::baseline && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace einsmith::cpu::simd

/// The version to call of a function in `HWY_NAMESPACE`.
#define EINSMITH_SIMD(name)                                                        \
  ::einsmith::cpu::simd::choose(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), \
                                HWY_CHOOSE_AVX3(name))
