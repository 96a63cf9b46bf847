#pragma once

#include <optional>

#include "core/expression.h"

/// The literal operands that make an operator cheap.
namespace einsmith::core {

/// The value of a literal that is a float, or a complex number with no imaginary part.
std::optional<double> real_number(const Node& node);

/// The reciprocal of a float, if a product with it gives exactly the quotient.
std::optional<double> exact_reciprocal(const Node& node);

}  // namespace einsmith::core
