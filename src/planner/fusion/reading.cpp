#include "planner/fusion/reading.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "core/dtype_traits.h"
#include "planner/fusion/product_in_range.h"
#include "planner/fusion/products.h"

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

// Each reading can share one more step of a product.
constexpr int kMostSharingRounds = 3;

/// Whether a term is this one operator, on other terms.
bool applies(const core::Term& term, Op op) {
  const auto* apply = std::get_if<core::Apply>(&term);
  return apply != nullptr && apply->function.nodes.back().op == op &&
         apply->function.nodes.size() == apply->arguments.size() + 1;
}

/// For each term, whether only additions and subtractions lie between it and a sum.
std::vector<bool> find_addends(const core::Statement& statement) {
  std::vector<bool> is_addend(statement.terms.size());
  for (std::size_t n = is_addend.size(); n-- > 0;) {
    const core::Term& term = statement.terms[n];
    if (const auto* reduce = std::get_if<core::Reduce>(&term)) {
      if (reduce->op == Op::add) is_addend[reduce->body] = true;
    } else if (is_addend[n] && (applies(term, Op::add) || applies(term, Op::subtract))) {
      for (const core::TermId part : std::get<core::Apply>(term).arguments) is_addend[part] = true;
    }
  }
  return is_addend;
}

class Reader {
 public:
  Reader(const core::Program& program, const Request& request, Values& values, SharedPairs* pairs)
      : program_(program),
        machine_(request.machine),
        orders_products_(request.fuses && request.optimize != Optimize(false)),
        values_(values),
        pairs_(pairs),
        definitions_(program.variables.size()) {}

  std::vector<Definition> run(const Request& request) && {
    for (int n = 0; n < std::ssize(request.arguments); ++n)
      define_argument(n, request.arguments[n]);
    for (const core::Statement& statement : program_.statements) {
      define(statement.target, read(statement));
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

  /// A sum may fuse its own products into multiply-adds. Those of an earlier statement are rounded,
  /// since a tensor has one value.
  Use read(const core::Statement& statement) {
    statement_ = &statement;
    terms_.clear();
    const std::vector<bool> is_addend = find_addends(statement);
    for (const core::Term& term : statement.terms) {
      Use use = std::visit([this](const auto& each) { return read(each); }, term);
      const bool is_earlier = std::holds_alternative<core::Element>(term);
      terms_.push_back(is_earlier && is_addend[terms_.size()] ? values_.rounded(use) : use);
    }
    return terms_.back();
  }

  Use read(const core::Element& element) {
    const Definition& definition = definitions_[element.variable];
    return renamed(definition.use, definition.axes, element.indices);
  }

  Use read(const core::Position& position) {
    return values_.position(position.index, position.dtype);
  }

  Use read(const core::Apply& apply) {
    std::vector<Use> arguments;
    arguments.reserve(apply.arguments.size());
    for (const core::TermId argument : apply.arguments) arguments.push_back(terms_[argument]);
    return values_.call(apply.function, arguments);
  }

  Use read(const core::Product& product) { return multiply_in_turn(values_, factors_of(product)); }

  Use read(const core::Reduce& reduce) {
    const Use& body = terms_[reduce.body];
    const DType dtype = values_.dtype(body);
    if (reduce.op == Op::multiply && core::is_inexact(dtype)) {
      return product_in_range(values_, reduce.indices, body, machine_);
    }
    // A sign changes no rounding, so a factor can take it.
    const core::Term* term = &statement_->terms[reduce.body];
    const bool is_negated = applies(*term, Op::negate);
    if (is_negated) term = &statement_->terms[std::get<core::Apply>(*term).arguments.front()];
    const auto* product = std::get_if<core::Product>(term);
    if (reduce.op != Op::add || product == nullptr || !orders_products_) {
      return values_.reduce(reduce.op, reduce.indices, body);
    }
    std::vector<Factor> factors = factors_of(*product);
    if (is_negated) factors[0].use = values_.apply(Op::negate, dtype, {factors[0].use});
    return sum_of_product(values_, reduce.indices, factors, pairs_);
  }

  [[nodiscard]] std::vector<Factor> factors_of(const core::Product& product) const {
    std::vector<Factor> factors(product.operands.size());
    for (std::size_t n = 0; n < factors.size(); ++n) {
      factors[n] = {terms_[product.operands[n]], !product.divides.empty() && product.divides[n]};
    }
    return factors;
  }

  const core::Program& program_;
  const Machine& machine_;
  const bool orders_products_;
  Values& values_;
  SharedPairs* pairs_;
  std::vector<Definition> definitions_;         // of each variable
  const core::Statement* statement_ = nullptr;  // the present one
  std::vector<Use> terms_;                      // its values so far
};

/// Whether there are several sums of products, of which one has an order to choose.
bool may_share_pairs(const core::Program& program) {
  int sums = 0;
  std::size_t most_factors = 0;
  for (const core::Statement& statement : program.statements) {
    for (const core::Term& term : statement.terms) {
      const auto* reduce = std::get_if<core::Reduce>(&term);
      if (reduce != nullptr && reduce->op == Op::add) ++sums;
      const auto* product = std::get_if<core::Product>(&term);
      if (product != nullptr) most_factors = std::max(most_factors, product->operands.size());
    }
  }
  return sums > 1 && most_factors > 2;
}

/// Of all the reductions that the results need.
double count_terms(const Values& values, std::span<const Definition> results) {
  std::vector<bool> is_live(values.size());
  for (const Definition& result : results) is_live[result.use.value] = true;
  double terms = 0;
  for (int value = values.size(); value-- > 0;) {
    if (!is_live[value]) continue;
    if (values[value].kind == Value::Kind::reduction) terms += values.points(value);
    for (const Use& operand : values[value].operands) is_live[operand.value] = true;
  }
  return terms;
}

}  // namespace

std::vector<Definition> read_program(const core::Program& program, const Request& request,
                                     Values& values) {
  if (!may_share_pairs(program)) return Reader(program, request, values, nullptr).run(request);
  SharedPairs pairs;
  std::vector<Definition> best = Reader(program, request, values, &pairs).run(request);
  // Each sum counts on the others to share its pairs. They may not, so the whole is compared.
  for (int round = 0; round < kMostSharingRounds; ++round) {
    if (std::ranges::none_of(pairs.counted, [](const auto& pair) { return pair.second > 1; }))
      break;
    pairs.known = std::exchange(pairs.counted, {});
    std::vector<Definition> other = Reader(program, request, values, &pairs).run(request);
    if (count_terms(values, other) >= count_terms(values, best)) break;
    best = std::move(other);
  }
  return best;
}

}  // namespace einsmith::planner::fusion
