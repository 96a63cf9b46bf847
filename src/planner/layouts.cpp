#include "planner/layouts.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace einsmith::planner {
namespace {

// A step is large from this many elements moved, some 100 µs; below, estimates cost what they save.
constexpr double kLargeStep = 1 << 18;
constexpr double kMultiplyAddsPerMove = 32;
// The estimates are rough, so a later candidate must be clearly better.
constexpr double kClearlyBetter = 0.9;

IndexOrder kept_in_memory_order(const Array& array, const IndexSet& kept) {
  IndexOrder order = array.memory_order();
  std::erase_if(order,
                [&](core::IndexId index) { return !std::ranges::binary_search(kept, index); });
  return order;
}

/// The order of `inner`, with what only `outer` has put just inside the leading batch indices.
IndexOrder nest(const Array& outer, const Array& inner, const IndexSet& kept) {
  IndexOrder own = kept_in_memory_order(outer, kept);
  std::erase_if(own, [&](core::IndexId index) { return inner.has(index); });
  IndexOrder order = kept_in_memory_order(inner, kept);
  auto position =
      std::ranges::find_if(order, [&](core::IndexId index) { return !outer.has(index); });
  // With nothing but batch indices, a contiguous last one must stay last.
  if (position == order.end() && !order.empty() &&
      std::abs(inner.find(order.back())->stride) == 1) {
    --position;
  }
  order.insert(position, own.begin(), own.end());
  return order;
}

/// The larger input's order comes first.
std::vector<IndexOrder> natural_orders(std::span<const Array> inputs, const IndexSet& kept) {
  if (inputs.size() == 1) return {kept_in_memory_order(inputs[0], kept)};
  const bool first_is_larger = inputs[0].size() > inputs[1].size();
  const Array& larger = inputs[first_is_larger ? 0 : 1];
  const Array& smaller = inputs[first_is_larger ? 1 : 0];
  std::vector<IndexOrder> orders = {nest(smaller, larger, kept), nest(larger, smaller, kept)};
  if (orders[0] == orders[1]) orders.pop_back();
  return orders;
}

bool is_large(std::span<const Array> inputs, const IndexSet& kept) {
  const std::vector<Array::Axis> loops = loops_of(inputs, Array{});
  double moved = 1;
  for (const Array::Axis& loop : loops) {
    if (std::ranges::binary_search(kept, loop.index)) moved *= static_cast<double>(loop.extent);
  }
  for (const Array& input : inputs) moved += input.size();
  return moved + volume_of(loops) / kMultiplyAddsPerMove >= kLargeStep;
}

}  // namespace

IndexOrder choose_layout(std::span<const Array> inputs, const IndexSet& kept,
                         const std::optional<IndexOrder>& preferred,
                         const std::function<double(const IndexOrder&)>& seconds) {
  if (kept.size() <= 1) return kept;
  const auto ends_contiguous = [&](const IndexOrder& order) {
    return std::ranges::any_of(inputs, [&](const Array& input) {
      const Array::Axis* axis = input.find(order.back());
      return axis != nullptr && std::abs(axis->stride) == 1;
    });
  };

  std::vector<IndexOrder> candidates = natural_orders(inputs, kept);
  if (preferred) {
    // This keeps ordinary matrix products row-major, whatever their sizes.
    const bool is_natural = std::erase(candidates, *preferred) > 0;
    if (is_natural && std::ranges::none_of(candidates, ends_contiguous)) return *preferred;
    candidates.insert(candidates.begin(), *preferred);
  }
  if (candidates.size() == 1) return candidates.front();
  if (!is_large(inputs, kept)) {
    const auto contiguous = std::ranges::find_if(candidates, ends_contiguous);
    return contiguous == candidates.end() ? candidates.front() : *contiguous;
  }

  std::vector<double> estimates;
  estimates.reserve(candidates.size());
  for (const IndexOrder& order : candidates) estimates.push_back(seconds(order));
  estimates.front() *= kClearlyBetter;
  return candidates[std::ranges::min_element(estimates) - estimates.begin()];
}

}  // namespace einsmith::planner
