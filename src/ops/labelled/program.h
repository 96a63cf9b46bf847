#pragma once

#include <array>

#include "core/program.h"
#include "ops/labelled/operation.h"

namespace einsmith::labelled {

/// What a plan knows of the scalars' values. It leaves out a factor of 1, and the C of a reduction
/// or a contraction whose beta is 0. Any other value is an argument.
struct Variant {
  explicit Variant(const Operation& operation);

  std::array<bool, 3> reads{};   // by operand
  std::array<bool, 3> scales{};  // the same
};

/// The program of a checked operation. Its arguments are the operands that it reads, and then the
/// scalars that it applies, each in the order of their places.
core::Program program_of(const Operation& operation, const Variant& variant);

}  // namespace einsmith::labelled
