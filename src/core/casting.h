#pragma once

#include <einsmith/dtype.h>
#include <einsmith/options.h>

#include <span>
#include <string_view>

namespace einsmith::core {

/// NumPy's `can_cast`.
bool can_cast(DType from, DType to, Casting rule);

/// NumPy's `result_type`, of one or more types. Promoting them in pairs can give a wider one:
/// i16 and u16 make i32, which f32 cannot hold, though it holds each.
DType promote(std::span<const DType> dtypes);

std::string_view casting_name(Casting rule);

}  // namespace einsmith::core
