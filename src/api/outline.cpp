#include <einsmith/detail/outline.h>

#include <array>
#include <charconv>
#include <cmath>

#include "core/message.h"
#include "language/syntax.h"
#include "runtime/float_mode.h"

namespace einsmith::detail {
namespace {

using core::concat;

std::string spell(double value) {
  if (std::isnan(value)) return "(inf - inf)";
  std::array<char, 32> digits{};
  const char* end =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific).ptr;
  return {static_cast<const char*>(digits.data()), end};
}

std::string spell(const language::Constant& constant) {
  if (constant.kind == DType::c128) {
    return concat("(", spell(constant.value.real()), " + ", spell(constant.value.imag()), "j)");
  }
  const bool is_whole = constant.whole && *constant.whole <= language::highest_of(DType::u64);
  const std::string text = is_whole ? to_string(constant) : spell(constant.value.real());
  return text.front() == '-' ? concat("(", text, ")") : text;
}

OutlineNode outline(const language::SyntaxNode& node) {
  constexpr std::array kKinds = {"literal", "element", "position", "call", "reduction"};
  const bool is_literal = node.kind == language::SyntaxNode::Kind::literal;
  return {kKinds.at(static_cast<int>(node.kind)),
          is_literal                 ? spell(node.literal)
          : node.function != nullptr ? std::string(node.function->name)
                                     : node.tensor,
          node.operands, node.indices};
}

}  // namespace

std::vector<OutlineStatement> outline(const Program& program) {
  const runtime::DefaultFloatMode mode;
  std::vector<OutlineStatement> all;
  for (const language::Assignment& statement : program.syntax().statements) {
    OutlineStatement& own =
        all.emplace_back(OutlineStatement{statement.target.tensor, statement.target.indices});
    for (const language::Word& index : statement.indices) own.index_names.push_back(index.text);
    for (const language::SyntaxNode& node : statement.nodes) own.nodes.push_back(outline(node));
  }
  return all;
}

}  // namespace einsmith::detail
