#pragma once

#include <span>

#include "planner/nesting.h"

namespace einsmith::planner {

/// Gives every array of the tree a place, and adds the steps and their loops to `plan`. `layouts`
/// has an order for each node; the result keeps the strides that it has in `result`.
void emit(const Tree& tree, const Nesting& nesting, std::span<const IndexOrder> layouts,
          const Array& result, int threads, Plan& plan);

}  // namespace einsmith::planner
