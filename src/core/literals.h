#pragma once

#include <optional>

#include "core/expression.h"

/// The literal operands that make an operator cheap.
namespace einsmith::core {

/// The value of a literal that is a float, or a complex number with no imaginary part.
std::optional<double> real_number(const Node& node);

/// The reciprocal of a float, if a product with it gives exactly the quotient.
std::optional<double> exact_reciprocal(const Node& node);

/// The bits of the nearest value of a half type, and the value of such bits.
std::uint16_t half_bits(double value, DType half);
float half_value(std::uint64_t bits, DType half);

}  // namespace einsmith::core
