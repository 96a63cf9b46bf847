#include "planner/fusion/splitting.h"

#include <map>
#include <optional>
#include <utility>

namespace einsmith::planner::fusion {
namespace {

using core::Op;

// It bounds the search through a long chain of sums or products.
constexpr int kMostOperatorsOpened = 64;

struct Term {
  Use use;
  bool is_negated = false;
};

/// Whether it multiplies two values into one that is larger than both.
bool has_outer_product(const Values& values, int root) {
  std::vector<int> stack = {root};
  for (int opened = 0; !stack.empty() && opened < kMostOperatorsOpened; ++opened) {
    const Value& value = values[stack.back()];
    stack.pop_back();
    if (value.is(Op::multiply)) {
      if (value.is_outer()) return true;
      stack.push_back(value.operands[1].value);
    } else if (!value.is(Op::divide) && !value.is(Op::negate)) {
      continue;
    }
    stack.push_back(value.operands[0].value);
  }
  return false;
}

/// The terms that a sum's body adds up, the first of them positive; none unless a split pays.
std::vector<Term> terms_of(const Values& values, const std::vector<int>& uses, const Use& body) {
  std::vector<Term> terms;
  std::vector<Term> stack = {{body}};
  for (int opened = 0; !stack.empty(); ++opened) {
    const Term term = std::move(stack.back());
    stack.pop_back();
    const Value& value = values[term.use.value];
    const bool subtracts = value.is(Op::subtract);
    if (uses[term.use.value] > 1 || opened > kMostOperatorsOpened) return {};
    if (subtracts || value.is(Op::add)) {
      stack.push_back(
          {values.seen_through(term.use, value.operands[1]), term.is_negated != subtracts});
      stack.push_back({values.seen_through(term.use, value.operands[0]), term.is_negated});
    } else if (has_outer_product(values, term.use.value)) {
      terms.push_back(term);
    } else {
      return {};
    }
  }
  return terms.size() > 1 ? terms : std::vector<Term>();
}

}  // namespace

void split_sums(Values& values, std::vector<Definition>& results) {
  const int count = values.size();
  const std::vector<int> uses = count_uses(values, results);
  std::map<int, std::vector<Term>> splits;
  for (int value = 0; value < count; ++value) {
    if (uses[value] == 0 || !values[value].is_sum()) continue;
    std::vector<Term> terms = terms_of(values, uses, values[value].operands[0]);
    if (!terms.empty()) splits[value] = std::move(terms);
  }
  if (splits.empty()) return;

  replace_values(values, uses, results,
                 [&](int value, const Updated& updated) -> std::optional<Use> {
                   const auto split = splits.find(value);
                   if (split == splits.end()) return std::nullopt;
                   const Value old = values[value];
                   std::optional<Use> total;
                   for (const Term& term : split->second) {
                     const Use sum = values.reduce(Op::add, old.reduced, updated(term.use));
                     const Op op = term.is_negated ? Op::subtract : Op::add;
                     total = total ? values.apply(op, old.node.dtype, {*total, sum}) : sum;
                   }
                   return total;
                 });
}

}  // namespace einsmith::planner::fusion
