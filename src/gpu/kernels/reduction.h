#pragma once

#include <cstdint>
#include <string>

#include "gpu/kernels/design.h"
#include "gpu/kernels/elements.h"

namespace einsmith::gpu {

Design design_teams(Problem problem, const Freedom& freedom);
std::string describe(const Teams& teams);
KernelText write_kernel(const Teams& teams, const Elements& elements, std::int64_t parts);

/// Reduces and writes the outputs at a point, where `is_live` is true. All of the group's threads
/// must come here, each with its number in its team as `member`. The team takes `share` runs of
/// terms from number `first` on, as far as they exist.
void write_team_reduction(const Teams& teams, const Elements& elements, const Point& point,
                          const std::string& first, std::int64_t share);

}  // namespace einsmith::gpu
