#include "planner/greedy.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/limits.h"

namespace einsmith::planner {
namespace {

// Through one index, a tensor is paired with this many others at most. An index that thousands
// share would otherwise give millions of pairs.
constexpr std::size_t kMaxPartners = 16;

/// Stays finite, so that differences can be compared.
double times(double size, std::int64_t extent) {
  return std::min(size * static_cast<double>(extent), 1e280);
}

/// Calls `visit(index, how many of the two sets have it)`, in order.
template <class Visitor>
void for_union(const IndexSet& a, const IndexSet& b, Visitor visit) {
  auto in_a = a.begin();
  auto in_b = b.begin();
  while (in_a != a.end() || in_b != b.end()) {
    if (in_b == b.end() || (in_a != a.end() && *in_a < *in_b)) {
      visit(*in_a++, 1);
    } else if (in_a == a.end() || *in_b < *in_a) {
      visit(*in_b++, 1);
    } else {
      visit(*in_a++, 2);
      ++in_b;
    }
  }
}

}  // namespace

GreedyMerger::GreedyMerger(const Network& network)
    : indices_(network.indices),
      sets_(network.inputs),
      merged_(sets_.size()),
      users_(indices_.size()),
      holders_(indices_.size()) {
  for (const IndexSet& set : sets_) {
    for (const core::IndexId index : set) ++users_[index];
  }
  for (const core::IndexId index : network.output) ++users_[index];
  for (IndexSet& set : sets_) {
    std::erase_if(set, [this](core::IndexId index) { return users_[index] == 1; });
  }
}

int GreedyMerger::merge_all(const std::vector<int>& tensors) {
  if (tensors.size() <= 2) return merge(tensors);
  return merge_smallest_first(merge_connected(merge_equal_sets(tensors)));
}

int GreedyMerger::merge(std::vector<int> tensors) {
  std::ranges::sort(tensors);
  const IndexSet none;
  IndexSet kept;
  for_union(sets_[tensors[0]], tensors.size() == 2 ? sets_[tensors[1]] : none,
            [&](core::IndexId index, int uses) {
              if (users_[index] > uses) kept.push_back(index);
              users_[index] -= uses - 1;
            });
  // It could not be stored, and going on with ever larger sets would take hours.
  core::check_limit("an intermediate", kept.size(), "axes", core::kMaxRank);
  for (const int tensor : tensors) merged_[tensor] = true;
  sets_.push_back(kept);
  merged_.push_back(false);
  merges_.push_back({std::move(tensors), std::move(kept)});
  return static_cast<int>(sets_.size()) - 1;
}

// An elementwise product never makes anything larger.
std::vector<int> GreedyMerger::merge_equal_sets(const std::vector<int>& tensors) {
  std::map<IndexSet, std::size_t> positions;
  std::vector<int> distinct;
  for (const int tensor : tensors) {
    const auto [entry, is_new] = positions.try_emplace(sets_[tensor], distinct.size());
    if (is_new) {
      distinct.push_back(tensor);
    } else {
      distinct[entry->second] = merge({distinct[entry->second], tensor});
    }
  }
  return distinct;
}

std::vector<int> GreedyMerger::merge_connected(std::vector<int> tensors) {
  for (const int tensor : tensors) {
    for (const core::IndexId index : sets_[tensor]) holders_[index].clear();
  }
  MinHeap<Candidate> candidates;
  for (const int tensor : tensors) add_candidates(tensor, candidates);
  while (!candidates.empty()) {
    const Candidate best = candidates.top();
    candidates.pop();
    if (merged_[best.left] || merged_[best.right]) continue;
    tensors.push_back(merge({best.left, best.right}));
    add_candidates(tensors.back(), candidates);
  }
  std::erase_if(tensors, [this](int tensor) { return merged_[tensor]; });
  return tensors;
}

int GreedyMerger::merge_smallest_first(const std::vector<int>& tensors) {
  MinHeap<std::pair<double, int>> by_size;
  for (const int tensor : tensors) by_size.emplace(size(tensor), tensor);
  const auto take = [&by_size] {
    const int tensor = by_size.top().second;
    by_size.pop();
    return tensor;
  };
  while (by_size.size() > 1) {
    const int product = merge({take(), take()});
    by_size.emplace(size(product), product);
  }
  return take();
}

void GreedyMerger::add_candidates(int tensor, MinHeap<Candidate>& candidates) {
  std::vector<int> partners;
  for (const core::IndexId index : sets_[tensor]) {
    // Takes the newest holders off the list, and puts back those that are still live.
    std::vector<int>& holders = holders_[index];
    const std::size_t before = partners.size();
    for (; !holders.empty() && partners.size() < before + kMaxPartners; holders.pop_back()) {
      if (!merged_[holders.back()]) partners.push_back(holders.back());
    }
    std::reverse_copy(partners.begin() + before, partners.end(), std::back_inserter(holders));
    holders.push_back(tensor);
  }
  std::ranges::sort(partners);
  partners.erase(std::unique(partners.begin(), partners.end()), partners.end());
  for (const int partner : partners) candidates.push(score(partner, tensor));
}

GreedyMerger::Candidate GreedyMerger::score(int left, int right) const {
  double result = 1;
  double work = 1;
  for_union(sets_[left], sets_[right], [&](core::IndexId index, int uses) {
    work = times(work, indices_[index].extent);
    if (users_[index] > uses) result = times(result, indices_[index].extent);
  });
  return {result - size(left) - size(right), work, left, right};
}

double GreedyMerger::size(int tensor) const {
  double elements = 1;
  for (const core::IndexId index : sets_[tensor]) {
    elements = times(elements, indices_[index].extent);
  }
  return elements;
}

}  // namespace einsmith::planner
