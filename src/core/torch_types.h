#pragma once

// PyTorch's rules for types. NumPy's are in casting.h.

#include <einsmith/dtype.h>

#include <cstdint>

namespace einsmith::core {

enum class Category : std::uint8_t { boolean, integer, floating, complex };

Category category_of(DType dtype);

/// `torch.promote_types`. For the wide unsigned types, which that refuses, it follows NumPy.
DType promote_as_torch(DType a, DType b);

/// The type in which a tensor meets an operand of lower standing, which counts only if it is of a
/// higher category. Tensors with axes outrank those without, and those outrank numbers.
DType promote_outranked(DType higher, DType lower);

/// The type that PyTorch gives a Python number of that category.
DType default_type(Category category, DType default_float);

}  // namespace einsmith::core
