#pragma once

#include <map>
#include <span>

#include "planner/graph/nesting.h"
#include "planner/loops/triangles.h"

namespace einsmith::planner {

/// Gives every array of the graph a place, and adds the steps and their loops to `plan`. `layouts`
/// has an order for each node; a result keeps the strides that it has in the graph.
void emit(const Graph& graph, const Nesting& nesting, std::span<const IndexOrder> layouts,
          int threads, Plan& plan, const std::map<int, TriangularStep>& triangular = {});

}  // namespace einsmith::planner
