#pragma once

#include <einsmith/dims.h>
#include <einsmith/options.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/program.h"
#include "planner/step.h"

namespace einsmith::planner {

/// How a variable lies in the caller's memory.
struct Layout {
  Dims strides;
  bool conjugated = false;
  bool negated = false;
};

/// What the planner needs beside the program.
struct Request {
  std::vector<Layout> arguments;
  /// If there is none, the result is new and dense.
  std::optional<Layout> destination;
  bool destination_overlaps_arguments = false;
  Order order = Order::K;  // of a new result; not `Order::A`
  bool allow_view = false;
  Optimize optimize = true;
};

/// Where a step finds an array.
struct Place {
  enum class Kind : std::uint8_t { argument, workspace, result };

  Kind kind = Kind::result;
  std::int64_t position = 0;  // an argument's number, or a byte offset into the workspace
};

struct PlannedStep {
  Step step;
  std::vector<Place> inputs;
  Place output;
  std::string formula;  // such as "t0[i,k] = sum[j](x0[i,j] * x1[j,k])"
  double flops = 0;
};

/// Steps to run in order. Only the last ones write the result.
struct Plan {
  std::vector<PlannedStep> steps;
  Path path;
  std::int64_t workspace_bytes = 0;
  core::Variable result;
  Dims result_strides;
  bool result_is_view = false;  // of the first argument; then there are no steps
};

/// Throws if the destination overlaps itself, the path is wrong, or a size overflows.
Plan make_plan(const core::Program& program, const Request& request, const CostModel& costs);

}  // namespace einsmith::planner
