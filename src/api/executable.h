#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "api/call.h"
#include "planner/plan.h"

namespace einsmith::api {

/// A plan with its steps compiled. It has no mutable state, so threads may share it.
class Executable {
 public:
  /// Throws, before it makes any code, if the memory that a run needs could never be had.
  Executable(planner::Plan plan, bool allocates_result, const planner::Backend& backend);

  /// `call` must have the layouts that were planned for.
  [[nodiscard]] Tensor run(const Call& call) const;

  [[nodiscard]] const planner::Plan& plan() const { return plan_; }
  [[nodiscard]] double flops() const;
  [[nodiscard]] std::int64_t workspace_bytes() const;
  [[nodiscard]] std::string explain() const;

 private:
  [[nodiscard]] Tensor new_result() const;

  planner::Plan plan_;
  std::int64_t result_bytes_;
  std::vector<std::unique_ptr<const planner::CompiledStep>> compiled_;
};

}  // namespace einsmith::api
