#pragma once

#include <optional>
#include <string>

#include "gpu/kernels/design.h"
#include "gpu/kernels/elements.h"

namespace einsmith::gpu {

/// Nothing unless some large array lies across the output.
std::optional<Design> design_transposition(const Problem& problem, const Limits& limits);
std::string describe(const Transposition& shape);
KernelText write_kernel(const Transposition& shape, const Elements& elements, std::int64_t parts);

}  // namespace einsmith::gpu
