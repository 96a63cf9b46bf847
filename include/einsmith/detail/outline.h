#pragma once

// For the Python package, which writes programs from programs. Nothing here is stable.

#include <einsmith/program.h>

#include <string>
#include <vector>

namespace einsmith::detail {

struct OutlineNode {
  std::string kind;           // "literal", "element", "position", "call" or "reduction"
  std::string name;           // of its tensor or function; a literal's exact text
  std::vector<int> operands;  // earlier nodes
  std::vector<int> indices;   // positions in the statement's `index_names`
};

/// `target[indices] = nodes.back()`
struct OutlineStatement {
  std::string target;
  std::vector<int> indices;
  std::vector<std::string> index_names;
  std::vector<OutlineNode> nodes;
};

std::vector<OutlineStatement> outline(const Program& program);

}  // namespace einsmith::detail
