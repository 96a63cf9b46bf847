#pragma once

#include <einsmith/options.h>

#include <optional>
#include <string_view>
#include <vector>

#include "planner/order/ordering.h"
#include "sparse/blocks/network.h"

namespace einsmith::sparse::blocks {

/// The steps of a contraction, each on one or two tensors. There is at least one, and the last
/// makes the output. Without a path, the order is chosen by the work of the blocks that exist.
/// Throws if the path is wrong, or if there is no search of that name.
std::vector<planner::Merge> choose_order(const BlockNetwork& network,
                                         const std::optional<Path>& path, std::string_view search);

}  // namespace einsmith::sparse::blocks
