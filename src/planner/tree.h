#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "planner/array.h"

namespace einsmith::planner {

/// A size for each index.
using Extents = std::vector<std::int64_t>;

/// The steps of a contraction, before any has a layout, a place or loops around it.
struct Tree {
  struct Node {
    std::vector<int> inputs;  // none for an argument
    IndexSet kept;            // the indices of its array
    IndexSet loops;           // those of its inputs
    int consumer = -1;
  };

  std::span<const core::Index> indices;
  DType compute = DType::f64;
  core::Op combine = core::Op::multiply;
  core::Op reduction = core::Op::add;
  std::vector<Array> arguments;
  Array result;
  bool result_layout_is_free = false;  // then `result` is row-major, as a first wish
  bool result_overlaps_arguments = false;
  /// Where the result is a diagonal: the step that zeroes the whole first.
  std::optional<PlannedStep> zero_fill;
  bool strips_exponent = false;
  /// The arguments, then the steps in the order that they run. The last makes the result.
  std::vector<Node> nodes;

  [[nodiscard]] int first_step() const { return static_cast<int>(arguments.size()); }
  [[nodiscard]] int root() const { return static_cast<int>(nodes.size()) - 1; }
  [[nodiscard]] bool is_argument(int node) const { return node < first_step(); }

  /// The indices' sizes within one block of each cut.
  [[nodiscard]] Extents extents(std::span<const Cut> cuts = {}) const;

  /// Makes the nodes anew from the merges. Labels that only one operand has are summed first where
  /// that pays, and subtrees run in the order that keeps least memory in use. To have its exponent
  /// stripped, each argument is first copied.
  void grow(const std::vector<Merge>& merges);
};

bool contains(const IndexSet& set, core::IndexId index);

double volume_of(const IndexSet& set, const Extents& extents);

}  // namespace einsmith::planner
