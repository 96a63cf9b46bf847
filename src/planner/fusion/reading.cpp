#include "planner/fusion/reading.h"

#include <utility>
#include <variant>

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

class Reader {
 public:
  Reader(const core::Program& program, Values& values)
      : program_(program), values_(values), definitions_(program.variables.size()) {}

  std::vector<Definition> run(const Request& request) && {
    for (int n = 0; n < std::ssize(request.arguments); ++n)
      define_argument(n, request.arguments[n]);
    for (const core::Statement& statement : program_.statements) {
      terms_.clear();
      for (const core::Term& term : statement.terms) {
        terms_.push_back(std::visit([this](const auto& each) { return read(each); }, term));
      }
      define(statement.target, terms_.back());
    }
    std::vector<Definition> results;
    for (std::size_t n = 0; n < program_.results.size(); ++n) {
      Definition& result = results.emplace_back(definitions_[program_.results[n]]);
      if (const Layout* layout = request.destination(n)) result.use = flagged(result.use, *layout);
    }
    return results;
  }

 private:
  /// The flags undo themselves, and so serve for writing too.
  Use flagged(Use use, const Layout& layout) {
    const DType dtype = values_.dtype(use);
    if (layout.conjugated) use = values_.apply(Op::conjugate, dtype, {use});
    if (layout.negated) use = values_.apply(Op::negate, dtype, {use});
    return use;
  }

  void define_argument(int number, const Layout& layout) {
    const core::Variable& variable = program_.variables[number];
    const Use stored = values_.argument(number, variable, layout.strides);
    Definition& definition = definitions_[number];
    auto next = stored.indices.begin();
    for (const std::int64_t size : variable.shape) {
      definition.axes.push_back(size == 1 ? core::kBroadcast : *next++);
    }
    definition.use = flagged(stored, layout);
  }

  /// A repeated index becomes a new one, and the value is zero where the two differ.
  void define(const core::Element& target, Use use) {
    Definition& definition = definitions_[target.variable];
    const DType dtype = values_.dtype(use);
    for (IndexId index : target.indices) {
      if (index == core::kBroadcast || values_.indices()[index].extent == 1) {
        index = core::kBroadcast;
      } else if (lists(definition.axes, index)) {
        const Use first = values_.position(index, DType::i64);
        index = values_.add_index(values_.indices()[index]);
        const Use same =
            values_.apply(Op::equal, DType::boolean, {first, values_.position(index, DType::i64)});
        use = values_.apply(Op::select, dtype, {same, use, values_.integer(0, dtype)});
      }
      definition.axes.push_back(index);
    }
    values_.set_name(use.value, program_.variables[target.variable].name);
    definition.use = std::move(use);
  }

  Use read(const core::Element& element) {
    const Definition& definition = definitions_[element.variable];
    return renamed(definition.use, definition.axes, element.indices);
  }

  Use read(const core::Position& position) {
    return values_.position(position.index, position.dtype);
  }

  Use read(const core::Apply& apply) {
    std::vector<Use> nodes;
    nodes.reserve(apply.function.nodes.size());
    for (const core::Node& node : apply.function.nodes) {
      if (node.op == Op::argument) {
        nodes.push_back(terms_[apply.arguments[node.argument]]);
      } else if (node.op == Op::literal) {
        nodes.push_back(values_.literal(node));
      } else {
        std::vector<Use> operands;
        operands.reserve(core::count_operands(node.op));
        for (int n = 0; n < core::count_operands(node.op); ++n) {
          operands.push_back(nodes[node.operands[n]]);
        }
        nodes.push_back(values_.apply(node.op, node.dtype, std::move(operands)));
      }
    }
    return std::move(nodes.back());
  }

  Use read(const core::Combine& combine) {
    Use use = terms_[combine.operands.front()];
    for (std::size_t n = 1; n < combine.operands.size(); ++n) {
      use = values_.apply(combine.op, values_.dtype(use), {use, terms_[combine.operands[n]]});
    }
    return use;
  }

  Use read(const core::Reduce& reduce) {
    return values_.reduce(reduce.op, reduce.indices, terms_[reduce.body]);
  }

  const core::Program& program_;
  Values& values_;
  std::vector<Definition> definitions_;  // of each variable
  std::vector<Use> terms_;               // of the present statement
};

}  // namespace

std::vector<Definition> read_program(const core::Program& program, const Request& request,
                                     Values& values) {
  return Reader(program, values).run(request);
}

std::vector<int> count_uses(const Values& values, std::span<const Definition> results) {
  std::vector<int> uses(values.size());
  for (const Definition& result : results) ++uses[result.use.value];
  for (int value = values.size(); value-- > 0;) {
    if (uses[value] == 0) continue;
    for (const Use& operand : values[value].operands) ++uses[operand.value];
  }
  return uses;
}

void replace_values(Values& values, const std::vector<int>& uses, std::span<Definition> results,
                    const std::function<std::optional<Use>(int, const Updated&)>& replacement) {
  std::vector<Use> now(uses.size());
  const Updated updated = [&](const Use& use) { return values.seen_through(use, now[use.value]); };
  for (int value = 0; value < std::ssize(uses); ++value) {
    if (uses[value] == 0) continue;
    std::optional<Use> replaced = replacement(value, updated);
    now[value] = replaced ? *std::move(replaced) : values.remake(value, updated);
    values.set_name(now[value].value, values[value].name);
  }
  for (Definition& result : results) result.use = updated(result.use);
}

}  // namespace einsmith::planner::fusion
