#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/expression.h"

namespace einsmith::gpu {

/// The definition of a device function, whose parameters are the expression's arguments.
std::string spell_function(std::string_view name, const core::Expression& expression,
                           std::span<const DType> parameters);

}  // namespace einsmith::gpu
