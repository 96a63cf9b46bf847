#pragma once

#include <optional>
#include <vector>

#include "core/expression.h"

namespace einsmith::cpu {

/// Operands are numbered: the inputs first, and the output always here.
inline constexpr int kOutput = 2;
inline constexpr int kOperands = 3;

/// What a kernel computes: `write(reduce(combine(read(input 0), ...)))`. With no input, the
/// reduction is empty.
struct Formula {
  std::vector<core::Expression> reads;
  core::Expression combine;
  std::optional<core::Op> reduction;
  core::Expression write;
  /// Whether each sum must add its terms one by one, in the order of the problem's loops.
  bool keeps_order = false;

  /// The formula that copies one input through `expression`.
  static Formula copy(const core::Expression& expression);

  [[nodiscard]] int inputs() const { return static_cast<int>(reads.size()); }
  [[nodiscard]] bool has(int operand) const { return operand == kOutput || operand < inputs(); }
  [[nodiscard]] DType compute_type() const { return combine.dtype(); }

  /// The size of an operand's elements in memory.
  [[nodiscard]] int element_bytes(int operand) const;

  /// Whether an operand's elements in memory are values of the compute type as they are.
  [[nodiscard]] bool is_plain(int operand) const;

  /// Whether it sums products of floats or complex numbers, as multiply-add instructions do.
  [[nodiscard]] bool is_multiply_add() const;

  /// How many elements go through it at once: as many as a vector holds of its widest value.
  [[nodiscard]] int lanes(int vector_bytes) const;

  /// The same function, with inputs 0 and 1 exchanged.
  [[nodiscard]] Formula swapped() const;
};

}  // namespace einsmith::cpu
