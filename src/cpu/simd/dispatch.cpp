#include "cpu/simd/dispatch.h"

#include <hwy/targets.h>

#include <atomic>

#include "cpu/target.h"

namespace einsmith::cpu::simd {
namespace {

/// Highway's targets need a few more instructions than ours.
Level find_level() {
  const std::string_view name = default_target().name;
  const std::int64_t supported = hwy::SupportedTargets();
  if (name == "avx512" && (supported & HWY_AVX3) != 0) return Level::avx512;
  return name.starts_with("avx") && (supported & HWY_AVX2) != 0 ? Level::avx2 : Level::baseline;
}

}  // namespace

// No guarded static, which a child could inherit locked from `fork`.
Level level() {
  static constinit std::atomic<int> known{-1};
  if (known.load(std::memory_order_relaxed) < 0) known = static_cast<int>(find_level());
  return static_cast<Level>(known.load(std::memory_order_relaxed));
}

}  // namespace einsmith::cpu::simd
