#pragma once

#include "sparse/contraction.h"

namespace einsmith::sparse {

/// The product of two sparse factors without dense axes. It has those of their labels that are
/// `wanted`, in that order where that costs nothing, and it may have others that are yet to be
/// summed.
SparseFactor multiply_pair(const SparseFactor& a, const SparseFactor& b, const Dims& wanted,
                           const Extents& extents);

}  // namespace einsmith::sparse
