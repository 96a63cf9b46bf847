#pragma once

#include <einsmith/tensor.h>

#include <span>

#include "core/program.h"
#include "language/subscripts.h"

namespace einsmith::language {

struct EinsumRules {
  DType compute = DType::f64;  // operands are converted to this
  DType result = DType::f64;   // and the sum to this
  bool strict = false;         // a label of size 1 does not broadcast
};

/// The one-statement program of an einsum on operands of these shapes and dtypes.
/// Throws if labels and shapes do not agree.
core::Program einsum_program(const Subscripts& subscripts, std::span<const Tensor> operands,
                             const EinsumRules& rules);

}  // namespace einsmith::language
