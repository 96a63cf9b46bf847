#pragma once

// Copies that end sooner than the plan for their shape could be found.

#include <einsmith/tensor.h>

namespace einsmith::api {

/// Whether the two are small, of one shape, and real or complex floats on the CPU.
bool is_small_copy(const Tensor& destination, const Tensor& value);

/// `destination = value`, or `destination += value`, for tensors that have passed that.
void copy_small(const Tensor& destination, const Tensor& value, bool adds);

}  // namespace einsmith::api
