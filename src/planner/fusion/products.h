#pragma once

#include <vector>

#include "planner/fusion/reading.h"

namespace einsmith::planner::fusion {

/// Rewrites each sum of products that the results need as the pairwise products of its best order.
/// It looks through products and sums that have no other use, and moves factors and divisors that
/// lack the summed indices out of the sum.
void order_products(Values& values, std::vector<Definition>& results);

}  // namespace einsmith::planner::fusion
