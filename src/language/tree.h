#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "language/subscripts.h"

namespace einsmith::language {

/// An einsum tree as it was written.
struct Tree {
  struct Node {
    std::vector<int> ids;       // of a leaf or a result: positions in `Tree::names`
    std::vector<int> children;  // earlier nodes; none for a leaf
  };

  std::vector<Node> nodes;  // in the order in which they end, so the root is last
  std::vector<std::string> names;
};

/// Whether the text starts as a tree does, and as no subscripts do.
bool is_tree(std::string_view text);

/// Throws `TreeError`, which names the column.
Tree parse_tree(std::string_view text);

/// The same sum as one einsum with a path. An id that is summed in one subtree and used again
/// outside it becomes two labels of one name.
Subscripts flatten(const Tree& tree);

}  // namespace einsmith::language
