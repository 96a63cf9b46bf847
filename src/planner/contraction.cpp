#include "planner/contraction.h"

#include "core/message.h"

namespace einsmith::planner {
namespace {

void require(bool holds) {
  if (!holds) core::fail(ErrorCode::unsupported, "only one sum of products can be planned");
}

/// A term of kind `Inner`, and the function of one argument around it, if any.
template <class Inner>
struct Wrapped {
  const Inner& inner;
  const core::Expression* function;
};

template <class Inner>
const Inner& expect(const core::Term& term) {
  require(std::holds_alternative<Inner>(term));
  return std::get<Inner>(term);
}

template <class Inner>
Wrapped<Inner> unwrap(const core::Statement& statement, const core::Term& term) {
  const auto* apply = std::get_if<core::Apply>(&term);
  if (apply == nullptr) return {expect<Inner>(term), nullptr};
  require(apply->arguments.size() == 1);
  return {expect<Inner>(statement.terms[apply->arguments.front()]), &apply->function};
}

}  // namespace

Contraction as_contraction(const core::Program& program) {
  require(program.statements.size() == 1);
  const core::Statement& statement = program.statements.front();
  const auto [sum, write] = unwrap<core::Reduce>(statement, statement.terms.back());
  const auto& product = expect<core::Combine>(statement.terms[sum.body]);
  // Reordering needs the combiner to distribute over the reduction.
  require(sum.op == core::Op::add && product.op == core::Op::multiply);

  const auto or_identity = [&](const core::Expression* function, const core::Element& element) {
    if (function != nullptr) return *function;
    return core::Expression::identity(program.variables[element.variable].dtype);
  };
  Contraction contraction{.combine = product.op,
                          .reduction = sum.op,
                          .reduces = !sum.indices.empty(),
                          .write = or_identity(write, statement.target),
                          .target = statement.target};
  contraction.factors.reserve(product.operands.size());
  for (const core::TermId operand : product.operands) {
    const auto [element, read] = unwrap<core::Element>(statement, statement.terms[operand]);
    contraction.factors.push_back({element, or_identity(read, element)});
  }
  return contraction;
}

}  // namespace einsmith::planner
