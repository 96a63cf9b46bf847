#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/program.h"
#include "sparse/blocks/plan.h"

namespace einsmith::sparse::blocks {

/// A step on tensors whose axes have these labels, which has no inputs or products yet.
Step step_for(std::span<const std::vector<core::IndexId>> inputs,
              const std::vector<core::IndexId>& output);

/// Appends the step to the plan. Its long sums are cut into parts, which further steps add up.
void append_step(BlockPlan& plan, Step step);

/// Appends a step that converts the last one's output.
void append_conversion(BlockPlan& plan, DType dtype);

double volume_of(const Dims& shape);

}  // namespace einsmith::sparse::blocks
