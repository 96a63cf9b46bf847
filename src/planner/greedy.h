#pragma once

#include <functional>
#include <queue>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/ordering.h"

namespace einsmith::planner {

/// A network as it is merged, and the search that picks the pairs: always that which frees the most
/// memory, among tensors that share an index. It takes about n log n time for n tensors.
class GreedyMerger {
 public:
  explicit GreedyMerger(const Network& network);

  /// Merges these live tensors into a new one, and returns its number.
  int merge_all(const std::vector<int>& tensors);

  std::vector<Merge> take_merges() { return std::move(merges_); }

 private:
  struct Candidate {
    double growth;  // the result's size less the operands'
    double work;
    int left;
    int right;

    bool operator>(const Candidate& other) const {
      return std::tie(growth, work, left, right) >
             std::tie(other.growth, other.work, other.left, other.right);
    }
  };
  template <class T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  int merge(std::vector<int> tensors);
  std::vector<int> merge_equal_sets(const std::vector<int>& tensors);
  std::vector<int> merge_connected(std::vector<int> tensors);
  int merge_smallest_first(const std::vector<int>& tensors);
  void add_candidates(int tensor, MinHeap<Candidate>& candidates);
  [[nodiscard]] Candidate score(int left, int right) const;
  [[nodiscard]] double size(int tensor) const;

  std::span<const core::Index> indices_;
  std::vector<IndexSet> sets_;             // of each tensor, without the indices that only it has
  std::vector<bool> merged_;               // of each tensor
  std::vector<int> users_;                 // of each index: live tensors, and the output
  std::vector<std::vector<int>> holders_;  // of each index, in the search under way; some merged
  std::vector<Merge> merges_;
};

}  // namespace einsmith::planner
