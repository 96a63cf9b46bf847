#pragma once

#include <einsmith/tensor.h>

#include <cstdint>
#include <string>

#include "ops/labelled/operation.h"

namespace einsmith::labelled {

/// An operand's buffer in its descriptor's layout. Throws unless that is sound and lies within the
/// buffer.
Tensor checked_view(const Operation& operation, int place);

/// Throws unless C and D have one type, one layout and the same modes.
void check_alike(const Operation& operation, const Tensor& c, const Tensor& d);

/// Throws unless the operands' modes pair up as the operation needs.
void check_modes(const Operation& operation);

/// As a letter if it is one, and else as a number.
std::string spell_mode(std::int32_t mode);

}  // namespace einsmith::labelled
