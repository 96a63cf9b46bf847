#pragma once

// Where an expression of an index program is 0 because sparse tensors have no entry.

#include <einsmith/dims.h>

#include <optional>
#include <span>
#include <vector>

#include "language/syntax.h"

namespace einsmith::sparse {

/// A list of entries, with an index of the statement for each of its axes.
struct PatternRead {
  int pattern = 0;
  Dims indices;

  bool operator==(const PatternRead&) const = default;
};

/// Reads that all have the same set of indices. An expression that it covers is 0 wherever none of
/// them has an entry. The empty one covers the number 0.
using Cover = std::vector<PatternRead>;

/// What is known of an expression.
struct Zeros {
  std::vector<Cover> covers = {};
  std::optional<language::Constant> constant = {};

  static Zeros of_constant(const language::Constant& value);
  /// Of a call, or of a reduction over indices that no cover has.
  static Zeros of(const language::SyntaxNode& node, std::span<const Zeros> earlier);

  /// The first cover with the most indices, among those that have any of `wanted`. Null if none
  /// has.
  [[nodiscard]] const Cover* widest(const Dims& wanted) const;
};

}  // namespace einsmith::sparse
