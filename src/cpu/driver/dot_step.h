#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "cpu/target.h"
#include "planner/step.h"

namespace einsmith::cpu {

/// A product of narrow inputs, rewritten for the CPU's dot instructions. Each of its terms is an
/// `Op::lane_product` of two or four of the true terms, which are packed in one lane.
struct DotStep {
  planner::Step step;
  int terms_in_lane = 2;
  /// How far apart each input's elements of one lane lie. 0 where they are neighbours, which are
  /// read as one. Any other input has all but the first as its last auxiliary inputs.
  std::array<std::int64_t, 2> term_bytes = {};
  /// For each input of bf16, the step that finds the least size of its elements that are not 0.
  std::vector<planner::Step> scans = {};
  /// VNNI needs one unsigned factor, so 128 is added to one of two signed ones. This step reads the
  /// other, and makes the last auxiliary input of the output, which takes that away again.
  std::optional<planner::Step> correction = {};
  int corrected_input = 0;

  /// Those that run before `step`.
  [[nodiscard]] std::vector<planner::Step> preparations() const;
  [[nodiscard]] std::int64_t correction_bytes() const;
};

/// Each way in which the target's dot instructions can run the step, the most terms in a lane
/// first.
std::vector<DotStep> list_dot_forms(const planner::Step& step, const Target& target);

using StepCode = std::unique_ptr<const planner::CompiledStep>;

/// Code with the inputs of the step that `form` was made from, given that of `form.step`. The
/// instruction for bf16 takes subnormal numbers for 0, so each run first scans such inputs, and
/// runs `plain` if that would show. `plain` is null for integers, which are exact.
StepCode with_dot_inputs(StepCode code, const DotStep& form, const planner::Backend& backend,
                         StepCode plain);

}  // namespace einsmith::cpu
