#pragma once

#include "planner/nesting.h"

namespace einsmith::planner {

/// The loops to run the tree in: the slices that were asked for, as few more as keep the workspace
/// within the limit, and tiles where they pay and fit. If no slicing is enough, the one that needs
/// least.
Nesting choose_nesting(const Tree& tree, std::vector<Cut> slices, const Request& request);

/// The elements of the largest intermediate that is stored for a whole slice.
double largest_intermediate(const Tree& tree, const Nesting& nesting);

}  // namespace einsmith::planner
