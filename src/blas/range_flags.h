#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace einsmith::blas {

/// While it lives, overflow and underflow do not trap, and at its end their flags are as they were.
/// It is for a pass that finds out from its result whether it left the range.
class RangeFlagsHeld {
 public:
  RangeFlagsHeld(const RangeFlagsHeld&) = delete;
  RangeFlagsHeld& operator=(const RangeFlagsHeld&) = delete;

#ifdef __x86_64__
  // <cfenv> would take longer than a short norm, as it handles the x87 unit too.
  RangeFlagsHeld() : before_(_mm_getcsr()) {
    if ((before_ & kMasks) != kMasks) _mm_setcsr(before_ | kMasks);
  }
  ~RangeFlagsHeld() {
    const unsigned now = _mm_getcsr();
    if (const unsigned changed = (now ^ before_) & (kMasks | kFlags)) _mm_setcsr(now ^ changed);
  }

 private:
  static constexpr unsigned kMasks = _MM_MASK_OVERFLOW | _MM_MASK_UNDERFLOW | _MM_MASK_DENORM;
  static constexpr unsigned kFlags = _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_UNDERFLOW | _MM_EXCEPT_DENORM;

  unsigned before_;
#else
  RangeFlagsHeld() { std::feholdexcept(&before_); }
  ~RangeFlagsHeld() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
#endif
};

}  // namespace einsmith::blas
