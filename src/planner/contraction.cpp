#include "planner/contraction.h"

#include <algorithm>
#include <utility>

#include "core/message.h"

namespace einsmith::planner {
namespace {

/// A term of kind `Inner`, which is null if there is none, and the conversion around it, if any.
template <class Inner>
struct Wrapped {
  const Inner* inner = nullptr;
  const core::Expression* function = nullptr;
};

template <class Inner>
Wrapped<Inner> unwrap(const core::Statement& statement, const core::Term& term) {
  const auto* apply = std::get_if<core::Apply>(&term);
  if (apply == nullptr) return {std::get_if<Inner>(&term)};
  const std::vector<core::Node>& nodes = apply->function.nodes;
  if (nodes.size() != 2 || nodes[0].argument != 0 || nodes[1].op != core::Op::convert) return {};
  return {std::get_if<Inner>(&statement.terms[apply->arguments.front()]), &apply->function};
}

bool covers_indices(const Contraction& contraction, const core::Program& program) {
  std::vector<bool> is_used(program.indices.size());
  for (const Contraction::Factor& factor : contraction.factors) {
    const Dims& shape = program.variables[factor.element.variable].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) is_used[factor.element.indices[axis]] = true;
    }
  }
  for (std::size_t index = 0; index < is_used.size(); ++index) {
    if (!is_used[index] && program.indices[index].extent != 1) return false;
  }
  return true;
}

}  // namespace

std::optional<Contraction> as_contraction(const core::Program& program) {
  if (program.statements.size() != 1 || program.results.size() != 1) return std::nullopt;
  const core::Statement& statement = program.statements.front();
  const auto [sum, write] = unwrap<core::Reduce>(statement, statement.terms.back());
  if (sum == nullptr || sum->op != core::Op::add) return std::nullopt;
  const auto* product = std::get_if<core::Product>(&statement.terms[sum->body]);
  if (product == nullptr || std::ranges::count(product->divides, true) > 0 ||
      program.results.front() != statement.target.variable) {
    return std::nullopt;
  }

  const auto or_identity = [&](const core::Expression* function, const core::Element& element) {
    if (function != nullptr) return *function;
    return core::Expression::identity(program.variables[element.variable].dtype);
  };
  Contraction contraction{.reduces = !sum->indices.empty(),
                          .write = or_identity(write, statement.target),
                          .target = statement.target};
  contraction.factors.reserve(product->operands.size());
  for (const core::TermId operand : product->operands) {
    const auto [element, read] = unwrap<core::Element>(statement, statement.terms[operand]);
    if (element == nullptr) return std::nullopt;
    // An einsum would multiply its scalars together, where a program applies each as it is written.
    if (element->indices.empty() && !product->divides.empty()) return std::nullopt;
    contraction.factors.push_back({*element, or_identity(read, *element)});
  }
  if (!covers_indices(contraction, program)) return std::nullopt;
  return contraction;
}

Contraction einsum_contraction(const core::Program& program) {
  std::optional<Contraction> contraction = as_contraction(program);
  if (!contraction) core::fail(ErrorCode::unsupported, "only a sum of products has an order");
  return std::move(*contraction);
}

}  // namespace einsmith::planner
