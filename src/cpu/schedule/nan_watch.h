#pragma once

#include "cpu/kernels/bound_nest.h"

// A maximum that passes on every NaN takes three instructions on x86, where the bare one takes one
// and raises the invalid flag at a NaN. So a box is first reduced without the tests, and again with
// them if the flag was raised. That is sound even where it adds to earlier boxes: taking a term
// twice does not change a maximum or a minimum.

namespace einsmith::cpu {

/// Whether the nest is long enough to gain, and its target is seen to raise the flag.
bool may_skip_nan_tests(const Nest& nest, const Target& target);

/// Runs a nest that skips the tests. False if its results may be wrong. It first clears this
/// thread's invalid flag, and does not restore it.
[[nodiscard]] bool run_and_see_no_nan(const BoundNest& nest, NestArguments& arguments);

}  // namespace einsmith::cpu
