#pragma once

#include <einsmith/options.h>
#include <einsmith/tensor.h>

#include <span>

#include "language/subscripts.h"

namespace einsmith::language {

/// The type in which the operands of a product meet. It reads only their types and ranks.
DType product_type(std::span<const Tensor> operands, const TypeRules& rules);

/// The type that an einsum computes in, unless it is given one. `out` may be null.
DType einsum_type(const Subscripts& subscripts, std::span<const Tensor> operands, const Tensor* out,
                  const TypeRules& rules);

}  // namespace einsmith::language
