#include "planner/fusion/products.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/graph.h"
#include "planner/ordering.h"

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

IndexSet set_of(Indices indices) {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  return indices;
}

Indices joined(Indices first, const Indices& second) {
  first.insert(first.end(), second.begin(), second.end());
  return distinct(first);
}

bool varies_in(const Indices& summed, const Use& use) {
  return std::ranges::any_of(use.indices, [&](IndexId index) { return lists(summed, index); });
}

bool is_array(const Factor& factor) { return !factor.divides && !factor.use.indices.empty(); }

Use times(Values& values, const Use& left, const Factor& right) {
  return values.apply(right.divides ? Op::divide : Op::multiply, values.dtype(left),
                      {left, right.use});
}

/// The arrays, with each scalar and divisor applied to the one where that is least work. Of equals,
/// it goes to the nearest in the text, and rather to one before it.
std::vector<Use> absorb_scalars(Values& values, const Indices& summed,
                                std::span<const Factor> factors) {
  std::vector<Use> arrays;
  for (const Factor& factor : factors) {
    if (is_array(factor)) arrays.push_back(factor.use);
  }
  int before = 0;
  for (const Factor& factor : factors) {
    if (is_array(factor)) {
      ++before;
      continue;
    }
    Use& host = *std::ranges::min_element(arrays, {}, [&](const Use& array) {
      return std::tuple(!covers(array, factor.use), !varies_in(summed, array),
                        values.volume(joined(array.indices, factor.use.indices)),
                        std::abs(2 * (&array - arrays.data() - before) + 1));
    });
    host = times(values, host, factor);
  }
  return arrays;
}

/// Each tensor has one of the summed indices.
Use contract(Values& values, std::vector<Use> tensors, const Indices& summed) {
  // The search gets the indices in the order that they appear, so that equal sums get equal orders.
  const DType dtype = values.dtype(tensors.front());
  const IndexSet summed_set = set_of(summed);
  std::map<IndexId, IndexId> numbers;
  Indices all;
  std::vector<core::Index> indices;
  Network network;
  for (const Use& use : tensors) {
    Indices local;
    for (const IndexId index : use.indices) {
      const auto [entry, is_new] = numbers.try_emplace(index, static_cast<IndexId>(all.size()));
      local.push_back(entry->second);
      if (!is_new) continue;
      all.push_back(index);
      indices.push_back(values.indices()[index]);
      if (!contains(summed_set, index)) network.output.push_back(entry->second);
    }
    network.inputs.push_back(set_of(std::move(local)));
  }
  network.indices = indices;
  Graph graph{.indices = indices, .compute = dtype};
  for (const IndexSet& input : network.inputs)
    graph.arguments.push_back({.axes = axes_of(input, indices)});
  graph.grow(choose_order(network, true, {.dtype = dtype}));

  for (int node = graph.first_step(); node <= graph.root(); ++node) {
    const Graph::Node& step = graph.nodes[node];
    const Use& first = tensors[step.inputs.front()];
    Indices over;
    for (const IndexId index : step.loops) {
      if (!contains(step.kept, index)) over.push_back(all[index]);
    }
    Use body = step.inputs.size() == 1 ? values.rounded(first)
                                       : times(values, first, {tensors[step.inputs.back()]});
    tensors.push_back(values.reduce(Op::add, over, std::move(body)));
  }
  Indices unused = summed;
  std::erase_if(unused, [&](IndexId index) { return numbers.contains(index); });
  return values.reduce(Op::add, unused, tensors.back());
}

}  // namespace

Use multiply_in_turn(Values& values, std::span<const Factor> factors) {
  Use product = factors.front().use;
  for (const Factor& factor : factors.subspan(1)) product = times(values, product, factor);
  return product;
}

Use sum_of_product(Values& values, const Indices& summed, std::span<const Factor> factors) {
  const auto first = std::ranges::find_if(factors, is_array);
  const auto is_like_first = [&](const Factor& factor) {
    return !is_array(factor) || (covers(factor.use, first->use) && covers(first->use, factor.use));
  };
  const auto is_empty = [&](const Factor& factor) {
    return values.volume(factor.use.indices) == 0;
  };
  const auto is_summed = [&](const Factor& factor) { return varies_in(summed, factor.use); };
  // With no order to gain, the product stands as it is written.
  if (std::ranges::all_of(factors, is_like_first) || std::ranges::any_of(factors, is_empty) ||
      std::ranges::none_of(factors, is_summed)) {
    return values.reduce(Op::add, summed, multiply_in_turn(values, factors));
  }

  std::vector<Use> inside;
  std::vector<Use> outside;
  std::map<IndexSet, std::size_t> with_indices;
  for (Use& array : absorb_scalars(values, summed, factors)) {
    if (!varies_in(summed, array)) {
      outside.push_back(std::move(array));
      continue;
    }
    const auto [alike, is_new] = with_indices.try_emplace(set_of(array.indices), inside.size());
    if (is_new) {
      inside.push_back(std::move(array));
    } else {
      inside[alike->second] = times(values, inside[alike->second], {array});
    }
  }
  Use result = contract(values, std::move(inside), summed);
  for (const Use& array : outside) result = times(values, result, {array});
  return result;
}

}  // namespace einsmith::planner::fusion
