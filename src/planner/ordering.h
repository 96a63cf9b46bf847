#pragma once

#include <einsmith/options.h>

#include <span>
#include <vector>

#include "core/program.h"

namespace einsmith::planner {

/// Sorted, without repeats.
using IndexSet = std::vector<core::IndexId>;

/// Which tensors share which indices.
struct Network {
  std::span<const core::Index> indices;
  std::vector<IndexSet> inputs;
  IndexSet output;
};

/// One or two tensors made into a new one. Tensors are numbered from the network's inputs on, so
/// that merge n makes number `inputs.size() + n`.
struct Merge {
  std::vector<int> tensors;
  IndexSet kept;  // what the output or another tensor still needs
};

/// At least one merge; the last makes the output. Throws if a name is unknown, a path is wrong, or
/// an intermediate has too many axes. A path's entries of three or more operands are split into
/// pairs by the greedy search.
std::vector<Merge> choose_order(const Network& network, const Optimize& optimize);

/// The same order in NumPy's form.
Path to_path(const std::vector<Merge>& merges, std::size_t inputs);

}  // namespace einsmith::planner
