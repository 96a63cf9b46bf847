#include "language/tree.h"

#include <einsmith/tree.h>

namespace einsmith {

TreeOutline outline_tree(std::string_view text) {
  const language::Tree tree = language::parse_tree(text);
  TreeOutline outline{.root_contracts = tree.nodes.back().children.size() == 2};
  for (const language::Tree::Node& node : tree.nodes) {
    if (!node.children.empty()) continue;
    std::vector<std::string>& ids = outline.operands.emplace_back();
    for (const int id : node.ids) ids.push_back(tree.names[id]);
  }
  for (const int id : tree.nodes.back().ids) outline.result.push_back(tree.names[id]);
  outline.nodes = tree.nodes.size() - outline.operands.size();
  return outline;
}

}  // namespace einsmith
