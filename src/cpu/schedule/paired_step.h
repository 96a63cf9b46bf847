#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "planner/step.h"

namespace einsmith::cpu {

/// A product of bf16 inputs, as one with half the terms: each is an `Op::pair_product`.
struct PairedStep {
  planner::Step step;
  /// How far each input's second elements lie from its first. 0 where they are neighbours, which
  /// are read as one; any other input has its second elements as a rider.
  std::array<std::int64_t, 2> second_bytes = {};
};

/// Empty unless the step sums such products along a loop of even extent.
std::optional<PairedStep> pair_terms(const planner::Step& step);

/// `code`, which is that of `paired.step`, with the inputs of the step that it was made from.
std::unique_ptr<const planner::CompiledStep> with_unpaired_inputs(
    const PairedStep& paired, std::unique_ptr<const planner::CompiledStep> code);

}  // namespace einsmith::cpu
