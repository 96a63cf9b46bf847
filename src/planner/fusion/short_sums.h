#pragma once

#include <optional>
#include <span>

#include "planner/fusion/products.h"

namespace einsmith::planner::fusion {

/// A sum of two or three terms that only a `min` or a `max` reads, such as a squared distance in
/// space, written out term by term. The two are then one step, and no distance is stored. None for
/// any other sum.
std::optional<Use> write_out_short_sum(Values& values, const core::Program& program,
                                       core::TermId sum, std::span<const Factor> factors);

}  // namespace einsmith::planner::fusion
