#pragma once

#include <functional>
#include <optional>
#include <span>

#include "planner/array.h"

namespace einsmith::planner {

/// The memory order for a new array over the indices `kept`, made from one or two inputs. It
/// follows the inputs' own orders, so that little needs transposing, and is `preferred` where that
/// is about as good. `seconds` estimates the step with a given order; only a large step asks it.
IndexOrder choose_layout(std::span<const Array> inputs, const IndexSet& kept,
                         const std::optional<IndexOrder>& preferred,
                         const std::function<double(const IndexOrder&)>& seconds);

}  // namespace einsmith::planner
