#pragma once

// PyTorch's rules for types.

#include <einsmith/ops.h>

#include <string_view>

#include "core/torch_types.h"

namespace einsmith::ops {

using core::Category;
using core::category_of;

Category category_of(const Number& number);
Category category_of(const Operand& operand);

/// `torch.result_type`. Throws for a wide unsigned type with another integer type.
DType result_type(const Operand& a, const Operand& b);

/// A tensor of no axes with the number's value. An integer wraps, and a fraction is cut off.
Tensor wrapped_scalar(const Number& number, DType dtype);
/// The same, but that it throws, with the name, if the type cannot hold the number.
Tensor checked_scalar(const Number& number, DType dtype, std::string_view name);

bool equals(const Number& number, double value);

}  // namespace einsmith::ops
