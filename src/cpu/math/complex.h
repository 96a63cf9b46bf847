#pragma once

#include "core/expression.h"
#include "cpu/math/real.h"

/// Complex functions. Their arguments and results are interleaved, as in memory. The errors are
/// small against the size of the result, though perhaps not against that of its lesser part.
namespace einsmith::cpu::math::complex {

/// Each number's real (0) or imaginary (1) part, twice.
Real repeat_part(const Real& z, int part);
Real swap_parts(const Real& z);
/// Flips the signs of the real (0) or the imaginary (1) parts.
Real negate_part(const Real& z, int part);

/// A mask, in both parts, of the numbers that differ.
Real differ(const Real& a, const Real& b);

Real multiply(const Real& a, const Real& b);
Real divide(const Real& a, const Real& b);
Real power(const Real& a, const Real& b);

/// In both parts.
Real modulus(const Real& z);

/// `op` is `reciprocal`, `exp`, `log` or `sqrt`.
Real apply(core::Op op, const Real& z);

}  // namespace einsmith::cpu::math::complex
