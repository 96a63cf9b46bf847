#pragma once

#include "planner/nesting.h"

namespace einsmith::planner {

/// Adds the groups that are expected to run faster tile by tile, because their intermediates then
/// stay in cache. The slices and what is hoisted must be chosen already.
void choose_tiles(const Tree& tree, const Machine& machine, Nesting& nesting);

}  // namespace einsmith::planner
