#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "cpu/target.h"
#include "planner/step.h"

namespace einsmith::cpu {

struct ConstantInputs;
struct DotStep;

enum class Strategy : std::uint8_t {
  packed,    // micro-tiles, on inputs that are copied block by block into buffers
  in_place,  // micro-tiles, on inputs as they lie
  lanes,     // micro-tiles, with a batch label in the vector lanes
  loops,     // a fused loop nest
};

/// Runs steps on the CPU. It is cheap to make, and compiled steps do not refer to it.
class Backend final : public planner::Backend {
 public:
  /// `forced` overrides the cost model for the steps that the strategy can run. An `alternative`
  /// from 1 up compiles each step by that one of the next best schedules, where there are so many.
  Backend(const Target& target, int threads, std::optional<Strategy> forced = std::nullopt,
          int alternative = 0)
      : target_(&target), threads_(threads), forced_(forced), alternative_(alternative) {}

  [[nodiscard]] double seconds(const planner::Step& step) const override;
  [[nodiscard]] std::int64_t workspace_bytes(const planner::Step& step) const override;
  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> compile(
      const planner::Step& step) const override;

  /// The same, where packing the constant inputs costs a run nothing. It packs them now.
  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> compile(
      const planner::Step& step, const ConstantInputs& constants) const;

  /// Whether a `ResizableStep` would run it as well as `compile` does.
  [[nodiscard]] bool can_resize(const planner::Step& step) const;

 private:
  /// Null unless dot instructions are expected to gain.
  [[nodiscard]] std::optional<DotStep> dot_form(const planner::Step& step) const;
  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> compile_as_given(
      const planner::Step& step, const ConstantInputs& constants) const;

  const Target* target_;
  int threads_;
  std::optional<Strategy> forced_;
  int alternative_;
};

}  // namespace einsmith::cpu
