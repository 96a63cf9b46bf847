#include "planner/ordering.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>

#include "core/message.h"
#include "planner/greedy.h"

namespace einsmith::planner {
namespace {

using core::counted;
using core::fail;

// NumPy's and opt_einsum's.
constexpr std::array<std::string_view, 13> kSearchNames = {"auto",
                                                           "auto-hq",
                                                           "greedy",
                                                           "eager",
                                                           "opportunistic",
                                                           "optimal",
                                                           "branch-all",
                                                           "branch-1",
                                                           "branch-2",
                                                           "dp",
                                                           "dynamic-programming",
                                                           "random-greedy",
                                                           "random-greedy-128"};

void check_search_name(const std::string& name) {
  if (std::ranges::find(kSearchNames, name) != kSearchNames.end()) return;
  std::string known;
  for (const std::string_view each : kSearchNames) {
    known.append(known.empty() ? "" : ", ").append(each);
  }
  fail(ErrorCode::invalid_argument, "optimize has no search named '", name, "'; there are ", known);
}

std::vector<int> first_numbers(std::size_t count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Removes the tensors that a path's entry lists from `live`, and returns them.
std::vector<int> take_listed(std::vector<int>& live, std::vector<int> positions,
                             std::size_t entry) {
  const auto refuse = [entry](const auto&... problem) {
    fail(ErrorCode::invalid_argument, "entry ", entry, " of the path ", problem...);
  };
  if (positions.empty()) refuse("is empty");
  std::ranges::sort(positions);
  if (const auto twice = std::ranges::adjacent_find(positions); twice != positions.end()) {
    refuse("lists position ", *twice, " twice");
  }
  std::vector<int> tensors;
  for (const int position : positions) {
    if (position < 0 || position >= std::ssize(live)) {
      refuse("lists position ", position, ", with ", counted(live.size(), "operand", "operands"),
             " left");
    }
    tensors.push_back(live[position]);
  }
  for (auto position = positions.rbegin(); position != positions.rend(); ++position) {
    live.erase(live.begin() + *position);
  }
  return tensors;
}

}  // namespace

std::vector<Merge> choose_order(const Network& network, const Optimize& optimize) {
  if (const auto* name = std::get_if<std::string>(&optimize)) check_search_name(*name);
  GreedyMerger merger(network);
  std::vector<int> live = first_numbers(network.inputs.size());
  const auto* path = std::get_if<Path>(&optimize);
  if (path == nullptr || (path->empty() && live.size() == 1)) {
    merger.merge_all(live);
    return merger.take_merges();
  }

  for (std::size_t entry = 0; entry < path->size(); ++entry) {
    const std::vector<int> tensors = take_listed(live, (*path)[entry], entry);
    live.push_back(merger.merge_all(tensors));
  }
  if (live.size() > 1) {
    fail(ErrorCode::invalid_argument, "the path leaves ", live.size(), " operands, not one");
  }
  return merger.take_merges();
}

Path to_path(const std::vector<Merge>& merges, std::size_t inputs) {
  std::vector<int> live = first_numbers(inputs);  // stays sorted
  int next = static_cast<int>(inputs);
  Path path;
  for (const Merge& merge : merges) {
    std::vector<int>& positions = path.emplace_back();
    for (const int tensor : merge.tensors) {
      positions.push_back(static_cast<int>(std::ranges::lower_bound(live, tensor) - live.begin()));
    }
    for (const int tensor : merge.tensors) live.erase(std::ranges::lower_bound(live, tensor));
    live.push_back(next++);
  }
  return path;
}

}  // namespace einsmith::planner
