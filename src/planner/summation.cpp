#include "planner/summation.h"

#include <algorithm>

#include "core/dtype_traits.h"
#include "planner/tuning.h"

namespace einsmith::planner {
namespace {

bool varies_in(const Access& input, int loop) {
  return input.strides[loop] != 0 ||
         std::ranges::any_of(input.auxiliaries,
                             [&](const Access& auxiliary) { return varies_in(auxiliary, loop); });
}

/// Whether an input varies within a sum, and serves several sums.
bool is_reused(const Step& step, const Access& input) {
  bool is_summed = false;
  bool is_shared = false;
  for (int loop = 0; loop < std::ssize(step.extents); ++loop) {
    if (step.extents[loop] == 1) continue;
    is_summed |= loop >= step.kept && varies_in(input, loop);
    is_shared |= loop < step.kept && !varies_in(input, loop);
  }
  return is_summed && is_shared;
}

}  // namespace

std::vector<SignedProduct> products_in(const core::Expression& expression) {
  using core::Op;
  const std::vector<core::Node>& nodes = expression.nodes;
  std::vector<SignedProduct> products;
  for (const core::Node* rest = &nodes.back();; rest = &nodes[rest->operands[0]]) {
    const bool is_first = rest->op != Op::add && rest->op != Op::subtract;
    const core::Node& term = is_first ? *rest : nodes[rest->operands[1]];
    if (term.op != Op::multiply && term.op != Op::lane_product) return {};
    const int first = nodes[term.operands[0]].argument;
    const int second = nodes[term.operands[1]].argument;
    if (first < 0 || second < 0 || first == second) return {};
    products.insert(products.begin(), {first, second, rest->op == Op::subtract});
    if (is_first) return products;
  }
}

Summation summation_of(const Step& step) {
  double terms = 1;
  for (int loop = step.kept; loop < std::ssize(step.extents); ++loop) {
    terms *= static_cast<double>(step.extents[loop]);
  }
  return summation_of(step, terms);
}

Summation summation_of(const Step& step, double terms) {
  if (step.reduction != core::Op::add || !core::is_inexact(step.combine.dtype())) {
    return Summation::plain;
  }
  if (step.joins_parts && terms > 2) return Summation::compensated;
  if (terms <= tuning::kMostPlainTerms) return Summation::plain;

  const bool sums_products = !products_in(step.combine).empty();
  // A tile may cut the kept loops to nothing, so an ordered sum must not be judged by them.
  if (step.keeps_order) {
    return sums_products || terms <= tuning::kMostTermsInChain ? Summation::plain
                                                               : Summation::compensated;
  }
  const auto reused = std::ranges::count_if(
      step.inputs, [&](const Access& input) { return is_reused(step, input); });
  if (sums_products && reused > 0) return Summation::plain;
  if (reused > 1 && terms <= tuning::kMostTermsInChain) return Summation::plain;
  // The sums of a gathered row fill the registers too.
  const bool is_tile = reused > 1 || std::ranges::any_of(step.inputs, &Access::table_bytes);
  return terms <= (is_tile ? tuning::kMostPairwiseTermsInTile : tuning::kMostTermsInChain)
             ? Summation::pairwise
             : Summation::compensated;
}

}  // namespace einsmith::planner
