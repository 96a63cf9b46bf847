#include "planner/fusion/products.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "planner/graph.h"
#include "planner/ordering.h"

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

// Opening products that have other uses could double the factors with each statement.
constexpr int kMostSharedProductsOpened = 64;
// In a larger network, the search might not find an order as good as the one that was written.
constexpr int kMostInnerSumsOpened = 32;

/// `sum[summed](factors...) / divisors...`, or its negative.
struct Sum {
  Indices summed;
  std::vector<Use> factors;
  std::vector<Use> divisors;
  bool is_negated = false;

  [[nodiscard]] bool varies(const Use& use) const {
    return std::ranges::any_of(use.indices, [this](IndexId index) { return lists(summed, index); });
  }
};

IndexSet set_of(Indices indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  return indices;
}

class Rewriter {
 public:
  explicit Rewriter(Values& values) : values_(values), needs_(values.size()) {}

  void run(std::vector<Definition>& results) {
    const int count = values_.size();
    uses_ = count_uses(values_, results);
    for (const Definition& result : results) ++needs_[result.use.value];
    for (int value = count; value-- > 0;) {
      if (needs_[value] == 0) continue;
      if (!values_[value].is_sum()) {
        need(values_[value].operands);
        continue;
      }
      const Sum& sum = sums_[value] = gather(value);
      need(sum.factors);
      need(sum.divisors);
    }
    replace_values(values_, needs_, results,
                   [this](int value, const Updated& updated) -> std::optional<Use> {
                     const auto sum = sums_.find(value);
                     if (sum == sums_.end()) return std::nullopt;
                     return rewrite(std::move(sum->second), values_[value].node.dtype, updated);
                   });
  }

 private:
  void need(const std::vector<Use>& uses) {
    for (const Use& use : uses) ++needs_[use.value];
  }

  /// Whether a contraction is divided by something that one of its two sides can take instead.
  [[nodiscard]] bool divides_one_side(const Use& product, const Use& divisor) const {
    const Value& value = values_[product.value];
    return value.is(Op::multiply) && value.is_outer() &&
           std::ranges::any_of(value.operands, [&](const Use& side) {
             return covers(values_.seen_through(product, side), divisor);
           });
  }

  Sum gather(int root) {
    Sum sum{values_[root].reduced};
    int shared_left = kMostSharedProductsOpened;
    int inner_left = kMostInnerSumsOpened;
    // With each goes whether only this sum uses what lies above it.
    std::vector<std::pair<Use, bool>> stack = {{values_[root].operands[0], true}};
    while (!stack.empty()) {
      const Use use = std::move(stack.back().first);
      const bool is_own = stack.back().second && uses_[use.value] == 1;
      stack.pop_back();
      const Value& value = values_[use.value];
      const auto operand = [&](int n) { return values_.seen_through(use, value.operands[n]); };
      if (value.is(Op::multiply) && (is_own || (value.is_outer() && shared_left-- > 0))) {
        stack.emplace_back(operand(1), is_own);
        stack.emplace_back(operand(0), is_own);
      } else if (value.is(Op::divide) && is_own &&
                 (!sum.varies(operand(1)) || divides_one_side(operand(0), operand(1)))) {
        sum.divisors.push_back(operand(1));
        stack.emplace_back(operand(0), true);
      } else if (value.is(Op::negate) && is_own) {
        sum.is_negated = !sum.is_negated;
        stack.emplace_back(operand(0), true);
      } else if (value.is_sum() && is_own && inner_left-- > 0) {
        stack.emplace_back(open(use, sum), true);
      } else {
        sum.factors.push_back(use);
      }
    }
    return sum;
  }

  /// The body of an inner sum, whose indices join those of `sum` under new names.
  Use open(const Use& inner, Sum& sum) {
    const Value& value = values_[inner.value];
    Indices from = value.indices;
    Indices to = inner.indices;
    for (const IndexId index : value.reduced) {
      from.push_back(index);
      to.push_back(values_.add_index(values_.indices()[index]));
      sum.summed.push_back(to.back());
    }
    return renamed(value.operands[0], from, to);
  }

  Use rewrite(Sum sum, DType dtype, const Updated& updated) {
    std::vector<Use> outside;
    std::vector<Use> inside;
    std::map<IndexSet, std::size_t> with_indices;
    for (const Use& old : sum.factors) {
      Use factor = updated(old);
      if (!sum.varies(factor)) {
        outside.push_back(std::move(factor));
        continue;
      }
      const auto [alike, is_new] = with_indices.try_emplace(set_of(factor.indices), inside.size());
      if (is_new) {
        inside.push_back(std::move(factor));
      } else {
        inside[alike->second] = values_.apply(Op::multiply, dtype, {inside[alike->second], factor});
      }
    }
    std::erase_if(sum.divisors, [&](const Use& old) {
      const Use divisor = updated(old);
      if (sum.varies(divisor)) divide_one_of(inside, divisor, dtype);
      return sum.varies(divisor);
    });
    const auto divided = [&](Use use) {
      for (const Use& divisor : std::exchange(sum.divisors, {})) {
        use = values_.apply(Op::divide, dtype, {use, updated(divisor)});
      }
      return use;
    };
    // With no order to gain, terms that were divided lest their sum overflow stay so.
    if (inside.size() == 1) inside[0] = divided(inside[0]);
    Use result = contract(inside, sum.summed, dtype);
    for (const Use& factor : outside) result = values_.apply(Op::multiply, dtype, {result, factor});
    if (sum.is_negated) result = values_.apply(Op::negate, dtype, {result});
    return divided(std::move(result));
  }

  /// Divides the smallest factor that has all of the divisor's indices.
  void divide_one_of(std::vector<Use>& factors, const Use& divisor, DType dtype) {
    const auto best = std::ranges::min_element(factors, {}, [&](const Use& factor) {
      return std::pair(!covers(factor, divisor), values_.volume(distinct(factor.indices)));
    });
    if (best != factors.end() && covers(*best, divisor)) {
      *best = values_.apply(Op::divide, dtype, {*best, divisor});
    } else {
      factors.push_back(values_.apply(Op::reciprocal, dtype, {divisor}));
    }
  }

  Use contract(std::vector<Use> tensors, const Indices& summed, DType dtype) {
    if (tensors.size() == 1) return values_.reduce(Op::add, summed, tensors[0]);
    // The search takes time for each index that it is given, so it gets only these.
    Indices all;
    for (const Use& use : tensors) all.insert(all.end(), use.indices.begin(), use.indices.end());
    all = set_of(std::move(all));
    std::vector<core::Index> indices;
    Network network;
    const IndexSet summed_set = set_of(summed);
    for (const IndexId index : all) {
      if (!contains(summed_set, index)) network.output.push_back(static_cast<int>(indices.size()));
      indices.push_back(values_.indices()[index]);
    }
    network.indices = indices;
    Graph graph{.indices = indices, .compute = dtype};
    for (const Use& use : tensors) {
      IndexSet& local = network.inputs.emplace_back(set_of(use.indices));
      for (IndexId& index : local) {
        index = static_cast<int>(std::ranges::lower_bound(all, index) - all.begin());
      }
      graph.arguments.push_back({.axes = axes_of(local, indices)});
    }
    graph.grow(choose_order(network, true, {.dtype = dtype}));

    for (int node = graph.first_step(); node <= graph.root(); ++node) {
      const Graph::Node& step = graph.nodes[node];
      Use body = tensors[step.inputs[0]];
      if (step.inputs.size() == 2) {
        body = values_.apply(Op::multiply, dtype, {body, tensors[step.inputs[1]]});
      }
      Indices over;
      for (const IndexId index : step.loops) {
        if (!contains(step.kept, index)) over.push_back(all[index]);
      }
      tensors.push_back(values_.reduce(Op::add, over, std::move(body)));
    }
    return tensors.back();
  }

  Values& values_;
  // For each of the values that there were at first.
  std::vector<int> uses_;
  std::vector<int> needs_;  // the uses that are left once the sums are opened
  std::map<int, Sum> sums_;
};

}  // namespace

void order_products(Values& values, std::vector<Definition>& results) {
  Rewriter(values).run(results);
}

}  // namespace einsmith::planner::fusion
