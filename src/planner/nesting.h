#pragma once

#include <span>
#include <vector>

#include "planner/tree.h"

namespace einsmith::planner {

/// Connected steps that run tile by tile. Only the last one's array is stored whole.
struct Group {
  std::vector<int> nodes;  // ascending
  std::vector<Cut> cuts;   // of indices that every node's loops have
};

/// The loops around a tree's steps: slices around all of them, and within a slice, tiles around
/// groups. Empty lists stand for none.
struct Nesting {
  std::vector<Cut> slices;
  /// For each node, whether it is the same in every slice, and runs once, before them.
  std::vector<bool> hoisted;
  std::vector<Group> groups;
  std::vector<int> group_numbers;  // for each node, or -1
  /// 0 if the memory limit holds, and else the workspace that this needs.
  double unmet_bytes = 0;

  [[nodiscard]] bool is_hoisted(int node) const { return !hoisted.empty() && hoisted[node]; }

  /// Null if the node is in none.
  [[nodiscard]] const Group* group_of(int node) const {
    return groups.empty() || group_numbers[node] < 0 ? nullptr : &groups[group_numbers[node]];
  }

  [[nodiscard]] std::span<const Cut> tiles_of(int node) const {
    const Group* group = group_of(node);
    return group == nullptr ? std::span<const Cut>() : group->cuts;
  }

  /// Whether only a tile of the node's array exists at a time.
  [[nodiscard]] bool is_inside_group(int node) const {
    const Group* group = group_of(node);
    return group != nullptr && group->nodes.back() != node;
  }
};

}  // namespace einsmith::planner
