#pragma once

// Functions that take a real or complex float apart as m * 2^e, and put it together again. The
// larger part of m is in size from 1/2 to under 1, unless the number is 0, infinite or NaN.

#include "core/expression.h"

namespace einsmith::core {

Expression mantissa_of(DType dtype);

/// It has the real type, and is 0 where the number has no exponent.
Expression exponent_of(DType dtype);

/// Argument 0 times 2 to the power of argument 1, a whole number of any size in the real type.
Expression times_power_of_two(DType dtype);

}  // namespace einsmith::core
