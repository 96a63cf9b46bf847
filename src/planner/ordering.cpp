#include "planner/ordering.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>
#include <utility>

#include "core/limits.h"
#include "core/message.h"
#include "planner/order/finalists.h"
#include "planner/order/given_path.h"
#include "planner/order/search.h"

namespace einsmith::planner {
namespace {

using order::Diligence;
using order::Forest;
using order::Objective;

struct Preset {
  std::string_view name;
  Diligence diligence;
  bool weighs_time = false;  // else flops alone, as the names mean in NumPy and opt_einsum
};

constexpr std::array<Preset, 13> kPresets = {{
    {"auto", Diligence::scaled, true},
    {"auto-hq", Diligence::thorough, true},
    {"greedy", Diligence::quick},
    {"eager", Diligence::quick},
    {"opportunistic", Diligence::quick},
    {"optimal", Diligence::exact},
    {"branch-all", Diligence::exact},
    {"branch-1", Diligence::scaled},
    {"branch-2", Diligence::scaled},
    {"dp", Diligence::exact},
    {"dynamic-programming", Diligence::exact},
    {"random-greedy", Diligence::scaled},
    {"random-greedy-128", Diligence::thorough},
}};

const Preset& preset_for(const Optimize& optimize) {
  const auto* name = std::get_if<std::string>(&optimize);
  if (name == nullptr) return kPresets.front();
  for (const Preset& preset : kPresets) {
    if (preset.name == *name) return preset;
  }
  std::string known;
  for (const Preset& preset : kPresets) known.append(known.empty() ? "" : ", ").append(preset.name);
  core::fail(ErrorCode::invalid_argument, "optimize has no search named '", name->substr(0, 80),
             "'; there are ", known);
}

std::vector<int> first_numbers(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<Merge> only_order(const Network& network) {
  Merge merge{first_numbers(network.inputs.size()), network.output};
  std::erase_if(merge.kept, [&](core::IndexId index) {
    return !std::ranges::binary_search(network.inputs.front(), index) &&
           !std::ranges::binary_search(network.inputs.back(), index);
  });
  std::vector<Merge> merges;
  merges.push_back(std::move(merge));
  return merges;
}

std::vector<Merge> search_order(const Network& network, const Preset& preset,
                                const OrderGoal& goal) {
  if (network.inputs.size() <= 2) return only_order(network);
  const order::IndexTable table(network);
  const Objective objective = preset.weighs_time ? Objective::time(goal) : Objective::flops(goal);
  Forest tree = order::search(Forest(network, table), objective, preset.diligence, goal);
  if (preset.weighs_time) tree = order::pick_fastest(std::move(tree), objective, goal);
  return tree.merges();
}

/// Whether it says no more than "contract them all", as NumPy's paths often do.
bool leaves_order_open(const Path& path, std::size_t inputs) {
  if (path.empty()) return inputs == 1;
  if (path.size() > 1 || path.front().size() != inputs) return false;
  std::vector<int> positions = path.front();
  std::ranges::sort(positions);
  return positions == first_numbers(inputs);
}

}  // namespace

std::vector<Merge> find_order(const Network& network, const Optimize& optimize,
                              const OrderGoal& goal) {
  const Preset& preset = preset_for(optimize);
  const auto* path = std::get_if<Path>(&optimize);
  if (path == nullptr || leaves_order_open(*path, network.inputs.size())) {
    return search_order(network, preset, goal);
  }
  return order::follow_path(network, *path, [&](const Network& part) {
    return search_order(part, preset, {.dtype = goal.dtype});
  });
}

std::vector<Merge> choose_order(const Network& network, const Optimize& optimize,
                                const OrderGoal& goal) {
  std::vector<Merge> merges = find_order(network, optimize, goal);
  std::size_t most_axes = 0;
  for (const Merge& merge : merges) most_axes = std::max(most_axes, merge.kept.size());
  core::check_limit("an intermediate", most_axes, "axes", core::kMaxRank);
  return merges;
}

std::vector<Merge> improve_order(const Network& network, const std::vector<Merge>& start,
                                 const OrderGoal& goal) {
  if (network.inputs.size() <= 2) return only_order(network);
  const order::IndexTable table(network);
  Forest tree(network, table);
  std::vector<int> nodes = first_numbers(network.inputs.size());  // of each tensor
  for (const Merge& merge : start) {
    const int first = nodes[merge.tensors.front()];
    nodes.push_back(merge.tensors.size() == 1 ? first : tree.join(first, nodes[merge.tensors[1]]));
  }
  return order::improve(std::move(tree), Objective::time(goal), goal).merges();
}

Path to_path(const std::vector<Merge>& merges, std::size_t inputs) {
  std::vector<int> live = first_numbers(inputs);  // stays sorted
  int next = static_cast<int>(inputs);
  Path path;
  path.reserve(merges.size());
  for (const Merge& merge : merges) {
    std::vector<int>& positions = path.emplace_back(merge.tensors);
    for (int& tensor : positions) {
      tensor = static_cast<int>(std::ranges::lower_bound(live, tensor) - live.begin());
    }
    for (const int tensor : merge.tensors) live.erase(std::ranges::lower_bound(live, tensor));
    live.push_back(next++);
  }
  return path;
}

}  // namespace einsmith::planner
