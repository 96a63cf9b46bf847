#include "language/compound.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "core/message.h"
#include "core/softmax.h"

namespace einsmith::language {
namespace {

using core::IndexSet;
using core::Op;
using core::Symbol;

/// A function of some arguments of one type.
template <class Formula>
core::Expression function_of(int arguments, DType dtype, const Formula& formula) {
  core::ExpressionAlgebra algebra;
  std::vector<Symbol> given;
  given.reserve(arguments);
  for (int n = 0; n < arguments; ++n)
    given.push_back({&algebra, algebra.expression.add_argument(n, dtype)});
  const int value = formula(given).id;
  return algebra.expression.ending_at(value);
}

/// Of an exponential and its row's divisor. No text gives a term with this function.
core::Expression normalising(DType dtype) {
  return function_of(2, dtype, [](const auto& x) { return x[0] * apply(Op::reciprocal, x[1]); });
}

/// Whether it is `where(c, x, 0)`, as the terms of a sum with a bound are.
bool chooses_or_zero(const core::Term& term) {
  const auto* apply = std::get_if<core::Apply>(&term);
  if (apply == nullptr || apply->arguments.size() != 2) return false;
  const std::vector<core::Node>& nodes = apply->function.nodes;
  const auto [condition, chosen, other] = nodes.back().operands;
  return nodes.back().op == Op::select && nodes[condition].argument == 0 &&
         nodes[chosen].argument == 1 && core::real_number(nodes[other]) == 0.0;
}

/// Copies a program's terms, with the sums that `normalise_after_sums` changes.
class Normaliser {
 public:
  explicit Normaliser(core::Program& program) : program_(program), old_(program) {}

  void run() && {
    program_.terms.clear();
    program_.statements.clear();
    auto next = old_.statements.begin();
    for (core::TermId term = 0; term < std::ssize(old_.terms); ++term) {
      places_.push_back(copy(term));
      for (; next != old_.statements.end() && next->value <= term; ++next) add_statement(*next);
    }
  }

  static bool is_softmax(const core::Term& term) {
    const auto* apply = std::get_if<core::Apply>(&term);
    return apply != nullptr && apply->arguments.size() == 2 &&
           apply->function.nodes.back().op == Op::multiply &&
           apply->function == normalising(apply->function.dtype());
  }

 private:
  /// The two parts of a softmax, as terms.
  struct Quotient {
    core::TermId exponential;
    core::TermId divisor;
    IndexSet along;     // the indices that it was normalised over
    IndexSet dividing;  // those of the divisor
  };
  /// The same, as variables.
  struct Stored {
    core::VariableId exponential;
    core::VariableId divisor;
    std::vector<bool> is_along;  // for each axis of the exponential; the divisor has the others
  };

  core::TermId add(core::Term term) {
    std::vector<const IndexSet*> of_operands;
    for (const core::TermId operand : core::operands_of(term))
      of_operands.push_back(&free_[operand]);
    free_.push_back(core::free_indices(term, of_operands));
    return program_.add(std::move(term));
  }

  core::TermId copy(core::TermId number) {
    core::Term term = old_.terms[number];
    for (core::TermId& operand : core::operands_of(term)) operand = places_[operand];
    const auto* sum = std::get_if<core::Reduce>(&term);
    if (sum == nullptr || sum->op != Op::add) return add(std::move(term));
    core::Term body = program_.terms[sum->body];
    const bool is_bounded = chooses_or_zero(body);
    const core::TermId factors = is_bounded ? core::operands_of(body)[1] : sum->body;
    if (!std::holds_alternative<core::Product>(program_.terms[factors]))
      return add(std::move(term));
    core::Product product = std::get<core::Product>(program_.terms[factors]);
    const IndexSet over = core::set_of(sum->indices);
    for (std::size_t n = 0; n < product.operands.size(); ++n) {
      if (product.role(n) == core::Product::Role::divisor) continue;
      const std::optional<Quotient> parts = parts_of(product.operands[n]);
      if (!parts || !std::ranges::includes(over, parts->along) ||
          core::without(parts->dividing, over) != parts->dividing) {
        continue;
      }
      const DType dtype = program_.dtype_of(parts->divisor);
      const auto inverting = [](const auto& x) {
        return apply(Op::detach, apply(Op::reciprocal, x[0]));
      };
      const core::TermId scale =
          add(core::Apply{function_of(1, dtype, inverting), {parts->divisor}});
      replace_factor(product, n, parts->exponential, scale);
      core::TermId terms = add(std::move(product));
      if (is_bounded) {
        core::operands_of(body)[1] = terms;
        terms = add(std::move(body));
      }
      const core::TermId total = add(core::Reduce{Op::add, sum->indices, terms});
      return add_binary(Op::divide, total, add_binary(Op::multiply, parts->divisor, scale));
    }
    return add(std::move(term));
  }

  core::TermId add_binary(Op op, core::TermId a, core::TermId b) {
    return add(core::Apply{core::Expression::binary(op, program_.dtype_of(a)), {a, b}});
  }

  /// The scale must be applied before the sum. As a factor of its own it costs a gradient nothing,
  /// since there it can go to a smaller array. That is safe where only the exponential can take it.
  void replace_factor(core::Product& product, std::size_t number, core::TermId exponential,
                      core::TermId scale) {
    IndexSet rows = free_[scale];
    std::erase_if(rows, [&](core::IndexId index) { return program_.indices[index].extent == 1; });
    const auto takers = std::ranges::count_if(product.operands, [&](core::TermId factor) {
      return std::ranges::includes(free_[factor], rows);
    });
    if (takers > 1) {
      product.operands[number] = add_binary(Op::multiply, exponential, scale);
      return;
    }
    product.operands[number] = exponential;
    product.roles.resize(product.operands.size(), core::Product::Role::array);
    product.operands.push_back(scale);
    product.roles.push_back(core::Product::Role::scalar);
  }

  /// None unless the term is a softmax, or an element of one.
  std::optional<Quotient> parts_of(core::TermId term) {
    if (is_softmax(program_.terms[term])) {
      const std::span<const core::TermId> parts = core::operands_of(program_.terms[term]);
      return Quotient{parts[0], parts[1], core::without(free_[parts[0]], free_[parts[1]]),
                      free_[parts[1]]};
    }
    const auto* element = std::get_if<core::Element>(&program_.terms[term]);
    if (element == nullptr) return std::nullopt;
    const auto found = stored_.find(element->variable);
    if (found == stored_.end()) return std::nullopt;
    const Stored& stored = found->second;
    const std::vector<core::IndexId> all = element->indices;
    std::vector<core::IndexId> along;
    std::vector<core::IndexId> others;
    for (std::size_t axis = 0; axis < all.size(); ++axis)
      (stored.is_along[axis] ? along : others).push_back(all[axis]);
    return Quotient{add(core::Element{stored.exponential, all}),
                    add(core::Element{stored.divisor, others}), core::set_of(along),
                    core::set_of(others)};
  }

  /// A softmax that the caller sees stays as it is, since a tensor has one value.
  void add_statement(core::Statement statement) {
    statement.value = places_[statement.value];
    const auto& [variable, axes] = statement.target;
    if (is_softmax(program_.terms[statement.value]) && core::set_of(axes).size() == axes.size() &&
        std::ranges::count(program_.results, variable) == 0) {
      const Quotient parts = parts_of(statement.value).value();
      std::vector<bool> is_along;
      std::vector<core::IndexId> others;
      for (const core::IndexId index : axes) {
        is_along.push_back(!core::contains(parts.dividing, index));
        if (!is_along.back()) others.push_back(index);
      }
      stored_[variable] = {assign(axes, parts.exponential), assign(others, parts.divisor),
                           std::move(is_along)};
    }
    program_.statements.push_back(std::move(statement));
  }

  core::VariableId assign(const std::vector<core::IndexId>& axes, core::TermId value) {
    core::Variable variable{"", program_.dtype_of(value)};
    for (const core::IndexId index : axes) variable.shape.push_back(program_.indices[index].extent);
    const core::VariableId id = program_.declare(std::move(variable));
    program_.statements.push_back({{id, axes}, value});
    return id;
  }

  core::Program& program_;
  const core::Program old_;
  std::vector<core::TermId> places_;  // of the old terms
  std::vector<IndexSet> free_;        // of the new ones
  std::map<core::VariableId, Stored> stored_;
};

}  // namespace

bool CompoundWriter::writes(const Function& reduction, std::size_t indices, const TypedTerm& body) {
  // A sum that wraps does not grow with its addends. Only one of 64 bits is trusted not to.
  const bool grows =
      core::is_inexact(body.dtype) ? !core::is_half(body.dtype) : size_of(body.dtype) == 8;
  const bool may_be_sum = !body.is_weak() && body.held_as() == body.dtype && grows;
  return reduction.compound != Function::Compound::none ||
         (reduction.family == Function::Family::extreme && indices > 1 && may_be_sum);
}

TypedTerm CompoundWriter::reduce(const Function& reduction, const std::vector<core::IndexId>& over,
                                 const TypedTerm& body) {
  using Compound = Function::Compound;
  if (!reduction.takes_complex && core::is_complex(body.dtype))
    core::fail(ErrorCode::dtype, "'", reduction.name, "' does not take ", body.dtype);
  const IndexSet indices = core::set_of(over);
  TypedTerm result;
  if (reduction.compound == Compound::position) {
    result = position_of_extreme(reduction, indices, body);
  } else if (reduction.compound == Compound::none) {
    result = nested(reduction.op, indices, masked(reduction.op, body));
  } else if (reduction.compound == Compound::truth) {
    const TypedTerm truths = writer_.convert(body, DType::boolean);
    result = reduced(reduction.op, indices, masked(reduction.op, truths));
  } else {
    const DType dtype = writer_.types_.analytic(body);
    const TypedTerm terms = masked(Op::max, writer_.convert(body, core::widened(dtype)));
    result = reduction.keeps_indices() ? softmax(indices, terms)
                                       : nested(Op::log_sum_exp, indices, terms);
    if (core::is_half(dtype)) result = widened(result, dtype);
  }
  result.strength = std::max(body.strength, TypedTerm::Strength::positional);
  return result;
}

/// Within a mask, it is the least position at which a term equals the extreme. Both of those
/// reductions can skip what the mask rules out. A NaN equals nothing, itself included.
TypedTerm CompoundWriter::position_of_extreme(const Function& reduction, const IndexSet& over,
                                              const TypedTerm& body) {
  if (over.size() != 1)
    core::fail(ErrorCode::shape, "'", reduction.name, "' takes one index, not ", over.size());
  const TypedTerm terms = writer_.convert(body, core::widened(body.held_as()));
  if (!mask_) {
    const Op op = reduction.op == Op::max ? Op::argmax : Op::argmin;
    return writer_.add(core::Reduce{op, over, terms.id}, DType::i64);
  }
  const TypedTerm extreme = reduced(reduction.op, over, masked(reduction.op, terms));
  const TypedTerm wins = applied(function_of(2, terms.dtype,
                                             [](const auto& x) {
                                               const Symbol same = equal(x[0], x[1]);
                                               if (!core::is_inexact(x[0].dtype())) return same;
                                               return same | unequal(x[0], x[0]);
                                             }),
                                 {terms, extreme});
  TypedTerm position = writer_.position(over.front(), indices_[over.front()].extent);
  position = writer_.convert(position, position.held_as());
  const TypedTerm none = applied(core::Expression::neutral(Op::min, position.dtype), {});
  TypedTerm first = reduced(Op::min, over, masked(Op::min, writer_.where(wins, position, none)));
  first = applied(
      function_of(2, first.dtype, [](const auto& x) { return where(equal(x[0], x[1]), -1, x[0]); }),
      {first, none});
  return writer_.convert(first, DType::i64);
}

CompoundWriter::Exponentials CompoundWriter::exponentials(const IndexSet& over,
                                                          const TypedTerm& terms) {
  const DType dtype = terms.dtype;
  const auto shifting = [](const auto& x) { return core::shift_for(apply(Op::detach, x[0])); };
  const TypedTerm shift = applied(function_of(1, dtype, shifting), {reduced(Op::max, over, terms)});
  const TypedTerm each = applied(
      function_of(2, dtype, [](const auto& x) { return apply(Op::shifted_exp, x[0] - x[1]); }),
      {terms, shift});
  return {shift, each, reduced(Op::add, over, each)};
}

TypedTerm CompoundWriter::softmax(const IndexSet& over, const TypedTerm& terms) {
  const Exponentials parts = exponentials(over, terms);
  const TypedTerm divisor =
      applied(function_of(1, terms.dtype, [](const auto& x) { return core::divisor_for(x[0]); }),
              {parts.total});
  return applied(normalising(terms.dtype), {parts.each, divisor});
}

TypedTerm CompoundWriter::log_sum_exp(const IndexSet& over, const TypedTerm& terms) {
  const Exponentials parts = exponentials(over, terms);
  const auto finish = [](const auto& x) {
    return apply(Op::log, core::divisor_for(x[0])) +
           where(equal(x[0], 0), -std::numeric_limits<double>::infinity(), x[1]);
  };
  return applied(function_of(2, terms.dtype, finish), {parts.total, parts.shift});
}

TypedTerm CompoundWriter::nested(Op op, IndexSet over, const TypedTerm& terms) {
  const auto reduce_over = [&](const IndexSet& some, const TypedTerm& sum) {
    return op == Op::log_sum_exp ? log_sum_exp(some, sum) : reduced(op, some, sum);
  };
  std::vector<TypedTerm> addends = over.size() > 1 ? addends_of(terms) : std::vector<TypedTerm>();
  const auto is_empty = [&](core::IndexId index) { return indices_[index].extent == 0; };
  if (addends.size() < 2 || std::ranges::any_of(over, is_empty)) return reduce_over(over, terms);
  const auto total_of = [&](std::span<const TypedTerm> all) {
    TypedTerm total = all.front();
    for (const TypedTerm& addend : all.subspan(1))
      total = writer_.apply(Op::add, terms.dtype, {total, addend}, terms.dtype);
    return total;
  };
  while (!over.empty()) {
    const std::vector<IndexSet> free = free_indices();
    const auto loops_with = [&](core::IndexId index) {
      IndexSet loops;
      for (const TypedTerm& addend : addends) {
        if (core::contains(free[addend.id], index)) loops = core::union_of(loops, free[addend.id]);
      }
      return loops;
    };
    const core::IndexId next = std::ranges::min(over, {}, [&](core::IndexId index) {
      double points = 1;
      for (const core::IndexId loop : loops_with(index))
        points *= static_cast<double>(indices_[loop].extent);
      return points;
    });
    const auto lacks = [&](const TypedTerm& x) { return !core::contains(free[x.id], next); };
    auto taken = std::ranges::stable_partition(addends, lacks).begin();
    if (taken == addends.end()) --taken;  // then the index only repeats the terms
    IndexSet ended =
        core::union_of({next}, core::without(over, core::without(over, loops_with(next))));
    for (const TypedTerm& other : std::span(addends.begin(), taken))
      ended = core::without(ended, free[other.id]);
    *taken = reduce_over(ended, total_of({taken, addends.end()}));
    addends.erase(taken + 1, addends.end());
    over = core::without(over, ended);
  }
  return total_of(addends);
}

std::vector<TypedTerm> CompoundWriter::addends_of(const TypedTerm& sum) const {
  const core::Expression adding = core::Expression::binary(Op::add, sum.dtype);
  std::vector<TypedTerm> addends;
  // A sum on the right stands in brackets, and stays whole.
  core::TermId rest = sum.id;
  while (const auto* apply = std::get_if<core::Apply>(&writer_.terms_[rest])) {
    if (apply->function != adding || apply->arguments.size() != 2) break;
    addends.push_back({.dtype = sum.dtype, .id = apply->arguments[1]});
    rest = apply->arguments[0];
  }
  addends.push_back({.dtype = sum.dtype, .id = rest});
  std::ranges::reverse(addends);
  return addends;
}

std::vector<IndexSet> CompoundWriter::free_indices() const {
  std::vector<IndexSet> free;
  free.reserve(writer_.terms_.size());
  for (const core::Term& term : writer_.terms_) {
    std::vector<const IndexSet*> of_operands;
    for (const core::TermId operand : core::operands_of(term))
      of_operands.push_back(&free[operand]);
    free.push_back(core::free_indices(term, of_operands));
  }
  return free;
}

TypedTerm CompoundWriter::masked(Op op, const TypedTerm& terms) {
  if (!mask_) return terms;
  return writer_.where(*mask_, terms, applied(core::Expression::neutral(op, terms.dtype), {}));
}

TypedTerm CompoundWriter::reduced(Op op, const IndexSet& over, const TypedTerm& terms) {
  return over.empty() ? terms : writer_.add(core::Reduce{op, over, terms.id}, terms.dtype);
}

TypedTerm CompoundWriter::applied(core::Expression function,
                                  std::initializer_list<TypedTerm> arguments) {
  const DType dtype = function.dtype();
  core::Apply apply{std::move(function)};
  for (const TypedTerm& argument : arguments) apply.arguments.push_back(argument.id);
  return writer_.add(std::move(apply), dtype);
}

void normalise_after_sums(core::Program& program) {
  if (std::ranges::any_of(program.terms, Normaliser::is_softmax)) Normaliser(program).run();
}

}  // namespace einsmith::language
