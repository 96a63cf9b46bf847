#pragma once

#include <einsmith/dtype.h>
#include <einsmith/operations.h>

#include <optional>

#include "core/expression.h"
#include "ops/labelled/operation.h"

namespace einsmith::labelled {

constexpr bool is_double(DType dtype) { return dtype == DType::f64 || dtype == DType::c128; }

/// The type of the arithmetic and of the scalars, if `check_types` passes.
DType arithmetic_type(const Operation& operation);

/// Throws unless the operation takes these types, this compute descriptor and these operators.
void check_types(const Operation& operation);

/// Whether the compute descriptor asks for no more precision than TF32 has.
bool allows_tf32(const Operation& operation);

/// What a valid operator is in an expression; `identity` is `Op::argument`.
core::Op op_of(Operator op);

}  // namespace einsmith::labelled
