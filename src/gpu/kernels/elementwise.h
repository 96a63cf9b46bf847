#pragma once

#include <string>

#include "gpu/kernels/design.h"
#include "gpu/kernels/elements.h"

namespace einsmith::gpu {

Design design_sweep(Problem problem, const Limits& limits);
std::string describe(const Sweep& sweep);
KernelText write_kernel(const Sweep& sweep, const Elements& elements, std::int64_t parts);

/// What one point costs a thread, apart from its loads and indices.
double instructions_of_term(const Problem& problem);

}  // namespace einsmith::gpu
