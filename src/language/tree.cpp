#include "language/tree.h"

#include <einsmith/tree.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/limits.h"
#include "core/message.h"
#include "language/source.h"

namespace einsmith::language {
namespace {

bool contains(const std::vector<int>& ids, int id) {
  return std::ranges::find(ids, id) != ids.end();
}

Source open_source(std::string_view text) {
  try {
    return Source(text);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::syntax) throw;
    throw TreeError(TreeFault::expected_id, error.what());
  }
}

/// The nodes under way wait in `open_`, not on the call stack, so depth is no danger.
class TreeParser {
 public:
  explicit TreeParser(std::string_view text) : source_(open_source(text)) {}

  Tree parse() && {
    if (next_is_end()) refuse(TreeFault::expected_id, "a tree");
    open_.emplace_back();
    while (!open_.empty()) {
      descend_to_leaf();
      while (!open_.empty() && !take_comma()) close_node();
    }
    if (!next_is_end()) refuse(TreeFault::trailing_text, "the end of the tree");
    return std::move(tree_);
  }

 private:
  void descend_to_leaf() {
    expect(U"[", TreeFault::expected_left_bracket, "'['");
    while (take(U"[")) open_.emplace_back();
    if (++leaves_ > core::kMaxOperands) {
      core::fail(ErrorCode::limit, "the tree has more operands than the limit of ",
                 core::kMaxOperands);
    }
    add_node({});
  }

  bool take_comma() { return open_.back().size() == 1 && take(U","); }

  void close_node() {
    std::vector<int> children = std::move(open_.back());
    open_.pop_back();
    if (children.size() == 2) {
      expect(U"->", TreeFault::expected_arrow, "'->' after a node's second operand");
    } else if (!next_is_end() && source_.peek() == '[') {
      refuse(TreeFault::expected_comma, "',' between operands");
    } else {
      expect(U"->", TreeFault::expected_arrow, "',' or '->'");
    }
    expect(U"[", TreeFault::expected_left_bracket, "'[' after '->'");
    add_node(std::move(children));
    if (!open_.empty()) expect(U"]", TreeFault::expected_right_bracket, "']' to end a subtree");
  }

  /// Reads its ids, from after the '[' to after the ']'.
  void add_node(std::vector<int> children) {
    Tree::Node node{.children = std::move(children)};
    if (next_is_end()) refuse(TreeFault::expected_right_bracket, "an id or ']'");
    if (!take(U"]")) {
      do {
        add_id(node);
      } while (take(U","));
      end_list();
    }
    if (!open_.empty()) open_.back().push_back(static_cast<int>(tree_.nodes.size()));
    tree_.nodes.push_back(std::move(node));
  }

  void end_list() {
    if (take(U"]")) return;
    if (!source_.at_end()) {
      const char32_t c = source_.peek();
      if (is_digit(c)) refuse(TreeFault::expected_comma, "',' between ids");
      if (c != '[' && c != '-') refuse(TreeFault::expected_id, "a digit, ',' or ']'");
    }
    refuse(TreeFault::expected_right_bracket, "']'");
  }

  void add_id(Tree::Node& node) {
    // In "[0,1,[1,2]" the list has run into the next operand.
    if (next_is_end() || source_.peek() == '[') refuse(TreeFault::expected_right_bracket, "']'");
    if (!is_digit(source_.peek())) refuse(TreeFault::expected_id, "an id (a number)");
    const std::size_t start = source_.position();
    if (node.ids.size() == core::kMaxRank) {
      const std::string problem = core::concat("more ids than the limit of ", core::kMaxRank);
      throw Error(ErrorCode::limit, source_.locate(start, problem));
    }
    std::string name;
    while (!source_.at_end() && is_digit(source_.peek())) {
      if (name == "0") name.clear();
      name += static_cast<char>(source_.next());
    }
    const auto [entry, is_new] = ids_.try_emplace(name, static_cast<int>(ids_.size()));
    if (is_new) tree_.names.push_back(std::move(name));
    if (!node.children.empty()) check_result_id(node, entry->second, start);
    node.ids.push_back(entry->second);
  }

  void check_result_id(const Tree::Node& node, int id, std::size_t position) const {
    const bool is_known = std::ranges::any_of(
        node.children, [&](int child) { return contains(tree_.nodes[child].ids, id); });
    if (is_known && !contains(node.ids, id)) return;
    const std::string problem =
        core::concat("id ", tree_.names[id],
                     is_known ? " is twice in a result" : " is in no operand of its node");
    throw TreeError(TreeFault::bad_result, source_.locate(position, problem));
  }

  bool next_is_end() {
    source_.skip_space();
    return source_.at_end();
  }

  bool take(std::u32string_view token) { return !next_is_end() && source_.take(token); }

  void expect(std::u32string_view token, TreeFault fault, std::string_view expected) {
    if (!take(token)) refuse(fault, expected);
  }

  [[noreturn]] void refuse(TreeFault fault, std::string_view expected) const {
    const std::string found = source_.at_end() ? "the end" : quoted(source_.peek());
    throw TreeError(fault, source_.locate(source_.position(),
                                          core::concat("expected ", expected, ", not ", found)));
  }

  Source source_;
  Tree tree_;
  std::vector<std::vector<int>> open_;  // the children so far of each unfinished node
  std::unordered_map<std::string, int> ids_;
  std::size_t leaves_ = 0;
};

/// Finished subtrees are appended to NumPy's list, and a node takes the newest of them. So the list
/// is always the unused leaves, then a stack of subtrees.
Path path_of(const Tree& tree, int leaves) {
  std::vector<bool> is_product;  // of each finished operand that no contraction has taken yet
  int waiting = 0;               // the leaves among those; they lead the list
  int length = leaves;
  Path path;
  for (const Tree::Node& node : tree.nodes) {
    if (node.children.empty()) {
      is_product.push_back(false);
      ++waiting;
    } else if (node.children.size() == 2) {
      std::vector<int>& entry = path.emplace_back();
      for (int last = length; entry.size() < 2; is_product.pop_back()) {
        entry.push_back(is_product.back() ? --last : --waiting);
      }
      is_product.push_back(true);
      --length;
    }
  }
  return path;
}

}  // namespace

bool is_tree(std::string_view text) {
  text = without_byte_order_mark(text);
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text[first] == '[';
}

Tree parse_tree(std::string_view text) { return TreeParser(text).parse(); }

Subscripts flatten(const Tree& tree) {
  Subscripts flat;
  std::vector<Sublist> labels(tree.nodes.size());
  std::vector<std::pair<int, std::int64_t>> scope;  // the label of each id, within one node
  const auto label_node = [&](std::size_t node) {
    for (const int id : tree.nodes[node].ids) {
      auto entry = std::ranges::find(scope, id, &std::pair<int, std::int64_t>::first);
      if (entry == scope.end()) {
        entry = scope.emplace(entry, id, std::ssize(flat.names));
        flat.names.push_back(tree.names[id]);
      }
      labels[node].emplace_back(entry->second);
    }
  };

  label_node(tree.nodes.size() - 1);
  for (std::size_t n = tree.nodes.size(); n-- > 0;) {
    const Tree::Node& node = tree.nodes[n];
    scope.clear();
    for (std::size_t axis = 0; axis < node.ids.size(); ++axis) {
      scope.emplace_back(node.ids[axis], std::get<std::int64_t>(labels[n][axis]));
    }
    for (const int child : node.children) label_node(child);
  }
  for (std::size_t n = 0; n < tree.nodes.size(); ++n) {
    if (tree.nodes[n].children.empty()) flat.lists.inputs.push_back(std::move(labels[n]));
  }
  flat.lists.output = std::move(labels.back());
  flat.path = path_of(tree, static_cast<int>(flat.lists.inputs.size()));
  return flat;
}

}  // namespace einsmith::language
