#pragma once

#include <map>
#include <optional>

#include "planner/graph/nesting.h"

namespace einsmith::planner {

/// A step of which the CPU computes only a triangle, unless tiles cut its rows or its columns.
struct TriangularStep {
  IndexSet sides;    // the indices of those
  double share = 1;  // of its sums
  bool is_mirrored = false;
  /// Whether only its sums are symmetric, so that its epilogue must be a step of its own.
  bool is_parted = false;
};

/// None if the step is no such one, as far as the program shows.
std::optional<TriangularStep> as_triangular(const Graph& graph, int node);

/// Whether the array of such a step can hold its sums until the epilogue runs.
bool holds_its_sums(const Graph::Node& step);

/// Those that run whole, by their nodes.
std::map<int, TriangularStep> list_triangular_steps(const Graph& graph, const Nesting& nesting,
                                                    const Request& request);

}  // namespace einsmith::planner
