#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "planner/fusion/drafts.h"
#include "planner/graph.h"

namespace einsmith::planner::fusion {

/// A result that has elements, and the stored value that it is.
struct Output {
  int result = 0;
  int value = 0;
  std::vector<std::int64_t> strides;  // along the value's indices
};

/// A program's steps. It may be moved, but not copied.
struct Assembly {
  std::unique_ptr<std::vector<core::Index>> indices;  // which the graph refers to
  Graph graph;
  std::vector<int> values;  // of each step
};

/// Puts the drafts in order and links them. A result whose destination shares memory is written
/// where it belongs if that harms no reader, and else is copied there at the end.
Assembly assemble(const core::Program& program, const Request& request, Values& values,
                  std::vector<Draft> drafts, std::span<const Output> outputs);

}  // namespace einsmith::planner::fusion
