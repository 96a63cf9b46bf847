#pragma once

#include "cpu/math/functions.h"

namespace einsmith::cpu::math {

/// An angle as `n * pi / 2 + rest`, where the rest is at most 0.792 in size.
struct Quadrants {
  Real count;  // its two lowest bits are those of n
  Real rest;
};

/// For any angle that is not negative. The rest is NaN unless the angle is finite.
Quadrants count_quadrants(const Real& angle);

/// pi / 2 in the precision of `model`.
Wide half_pi(const Real& model);

}  // namespace einsmith::cpu::math
