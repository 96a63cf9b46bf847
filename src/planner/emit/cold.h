#pragma once

#include <span>

#include "planner/plan.h"

namespace einsmith::planner {

/// Sets each `Access::cold_bytes`. `reads` is in the order of `CompiledStep::run`.
void mark_cold(Step& step, std::span<const double> reads, double written);

/// Between two calls' reads of an argument, a plan reads all its other arguments. So each weight of
/// a model lies as far off as an array of their total size. This marks the steps that run once.
void mark_cold_arguments(std::span<PlannedStep> steps);

/// Of the steps of one tile, only the first to read an array finds it cold. One that is written and
/// then read must stay in cache.
void keep_first_touches_cold(std::span<PlannedStep> steps);

/// Lets the steps that read a small tile of a cold array fetch its next tile, each in proportion to
/// its own time, so that memory is never idle. They then find the array in cache.
void fetch_next_tiles(std::span<PlannedStep> steps);

}  // namespace einsmith::planner
