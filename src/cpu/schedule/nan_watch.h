#pragma once

#include <cfenv>

#include "cpu/kernels/bound_nest.h"

// A maximum that passes on every NaN takes three instructions on x86, where the bare one takes one
// and raises the invalid flag at a NaN. So a box is first reduced without the tests, and again with
// them if the flag was raised. That is sound even where it adds to earlier boxes: taking a term
// twice does not change a maximum or a minimum.

namespace einsmith::cpu {

/// Whether the nest is long enough to gain, and its target is seen to raise the flag.
bool may_skip_nan_tests(const Nest& nest, const Target& target);

/// Borrows one thread's invalid flag. If it has to clear the flag, it raises it again at its end.
class NanWatch {
 public:
  NanWatch() = default;
  NanWatch(const NanWatch&) = delete;
  NanWatch& operator=(const NanWatch&) = delete;
  ~NanWatch() {
    if (has_cleared_) std::feraiseexcept(FE_INVALID);
  }

  /// Runs a nest that skips the tests. False if its results may be wrong.
  [[nodiscard]] bool run_and_see_no_nan(const BoundNest& nest, NestArguments& arguments);

 private:
  bool has_cleared_ = false;
};

}  // namespace einsmith::cpu
