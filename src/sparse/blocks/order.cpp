// Three searches offer an order: the planner's on the dense sizes, which is the only one that
// copes with a large network, and a greedy and an exact one on the blocks. The least work wins.

#include "sparse/blocks/order.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>

#include "sparse/blocks/pairing.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

using planner::Merge;
using planner::Pair;
using Pairs = std::vector<Pair>;

constexpr double kEndless = std::numeric_limits<double>::infinity();

/// How many tensors need each label, the output among them.
class Holders {
 public:
  explicit Holders(const planner::Network& network) : counts_(network.extents.size()) {
    for (const IndexSet& input : network.inputs) add(input, 1);
    add(network.output, 1);
  }

  /// Puts the product of the two in their place, and returns its labels.
  IndexSet merge(const IndexSet& a, const IndexSet& b) {
    add(a, -1);
    add(b, -1);
    IndexSet kept = core::union_of(a, b);
    std::erase_if(kept, [&](IndexId index) { return counts_[index] == 0; });
    add(kept, 1);
    return kept;
  }

  [[nodiscard]] bool has_own_label(const IndexSet& labels) const {
    return std::ranges::any_of(labels, [&](IndexId index) { return counts_[index] == 1; });
  }

 private:
  void add(const IndexSet& labels, int count) {
    for (const IndexId index : labels) counts_[index] += count;
  }

  std::vector<int> counts_;
};

/// Orders three or more tensors. Their products are numbered from them on.
class OrderSearch {
 public:
  OrderSearch(const BlockNetwork& network, planner::Network dense, std::vector<Outline> leaves)
      : network_(network), dense_(std::move(dense)), leaves_(std::move(leaves)) {}

  Pairs run(std::string_view search) && {
    Pairs by_sizes;
    for (const Merge& merge : planner::find_order(dense_, {}, search))
      by_sizes.push_back({merge.tensors[0], merge.tensors[1]});
    best_ = by_sizes;
    for (const double most_products : tuning::kTriedProducts) {
      most_products_ = most_products;
      try_order(by_sizes);
      if (leaves_.size() <= tuning::kMostGreedyOperands) try_greedy();
      if (least_work_ < kEndless) break;
    }
    if (leaves_.size() <= tuning::kMostExactOperands) try_all();
    return std::move(best_);
  }

 private:
  /// An order on its way.
  struct Attempt {
    Holders holders;
    std::vector<Outline> tensors;
    Pairs pairs = {};
    double work = 0;
  };

  [[nodiscard]] double work_to_store(const Outline& outline) const {
    return tuning::kWorkOfElement * count_elements(network_, outline);
  }

  /// False if the attempt is to be given up.
  bool extend(Attempt& attempt, Pair pair) const {
    const Outline left = std::move(attempt.tensors[pair[0]]);
    const Outline right = std::move(attempt.tensors[pair[1]]);
    const Pairing pairing(network_, left, right);
    attempt.work += pairing.work();
    if (pairing.products() > most_products_ || !(attempt.work < least_work_)) return false;
    attempt.tensors.push_back(pairing.join(attempt.holders.merge(left.labels(), right.labels())));
    attempt.work += work_to_store(attempt.tensors.back());
    attempt.pairs.push_back(pair);
    return true;
  }

  void offer(Pairs pairs, double work) {
    if (!(work < least_work_)) return;
    least_work_ = work;
    best_ = std::move(pairs);
  }

  void try_order(const Pairs& pairs) {
    Attempt attempt{Holders(dense_), leaves_};
    if (std::ranges::all_of(pairs, [&](Pair pair) { return extend(attempt, pair); }))
      offer(std::move(attempt.pairs), attempt.work);
  }

  /// Always the two neighbours whose product is least work.
  void try_greedy() {
    Attempt attempt{Holders(dense_), leaves_};
    std::vector<int> live;
    std::map<Pair, double> neighbours;
    const auto arrive = [&](int tensor) {
      const Outline& own = attempt.tensors[tensor];
      for (const int other : live) {
        if (common_labels(own.labels(), attempt.tensors[other].labels()).empty()) continue;
        neighbours[{other, tensor}] = Pairing(network_, attempt.tensors[other], own).work();
      }
      live.push_back(tensor);
    };
    for (int leaf = 0; leaf < std::ssize(leaves_); ++leaf) arrive(leaf);
    while (live.size() > 1) {
      const auto least =
          std::ranges::min_element(neighbours, {}, [](const auto& entry) { return entry.second; });
      const Pair pair = neighbours.empty() ? Pair{live[0], live[1]} : least->first;
      if (!extend(attempt, pair)) return;
      const auto is_used = [&](int tensor) { return tensor == pair[0] || tensor == pair[1]; };
      std::erase_if(live, is_used);
      std::erase_if(neighbours,
                    [&](const auto& entry) { return std::ranges::any_of(entry.first, is_used); });
      arrive(static_cast<int>(attempt.tensors.size()) - 1);
    }
    offer(std::move(attempt.pairs), attempt.work);
  }

  /// The best product of some of the leaves.
  struct Subset {
    Outline outline;
    double work = kEndless;
    std::uint32_t half = 0;
  };

  [[nodiscard]] IndexSet labels_of(std::uint32_t members) const {
    IndexSet labels;
    for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      if ((members >> leaf & 1) != 0) labels = core::union_of(labels, dense_.inputs[leaf]);
    }
    return labels;
  }

  /// Dynamic programming over the subsets, whose blocks do not depend on their order. It drops
  /// those that take more than the best order so far, and stops if it would not repay itself.
  void try_all() {
    double visits = tuning::kFreeVisits + least_work_ / tuning::kWorkPerVisit;
    const std::uint32_t all = (1U << leaves_.size()) - 1;
    std::vector<Subset> subsets(all + 1);
    for (std::uint32_t members = 1; members <= all; ++members) {
      Subset& own = subsets[members];
      if (std::has_single_bit(members)) {
        own = {leaves_[std::countr_zero(members)], 0};
        continue;
      }
      std::optional<Pairing> chosen;
      for (std::uint32_t half = (members - 1) & members; half > (members ^ half);
           half = (half - 1) & members) {
        const Subset& left = subsets[members ^ half];
        const Subset& right = subsets[half];
        const double bound = std::min(own.work, least_work_);
        if (!(left.work + right.work < bound)) continue;
        visits -= left.outline.keys.size() + right.outline.keys.size();
        if (visits < 0) return;
        Pairing pairing(network_, left.outline, right.outline);
        const double work = left.work + right.work + pairing.work();
        if (!(work < bound) || pairing.products() > most_products_) continue;
        own.work = work;
        own.half = half;
        chosen.emplace(std::move(pairing));
      }
      if (!chosen) continue;
      visits -= chosen->products();
      if (visits < 0) return;
      own.outline = chosen->join(
          common_labels(labels_of(members), core::union_of(labels_of(~members), dense_.output)));
      own.work += work_to_store(own.outline);
    }
    if (!(subsets[all].work < least_work_)) return;
    Pairs pairs;
    list_pairs(subsets, all, pairs);
    offer(std::move(pairs), subsets[all].work);
  }

  /// Returns the number of the subset's product.
  int list_pairs(std::span<const Subset> subsets, std::uint32_t members, Pairs& pairs) const {
    if (std::has_single_bit(members)) return std::countr_zero(members);
    const int left = list_pairs(subsets, members ^ subsets[members].half, pairs);
    const int right = list_pairs(subsets, subsets[members].half, pairs);
    pairs.push_back({left, right});
    return static_cast<int>(leaves_.size() + pairs.size()) - 1;
  }

  const BlockNetwork& network_;
  planner::Network dense_;
  std::vector<Outline> leaves_;
  double most_products_ = 0;
  Pairs best_;
  double least_work_ = kEndless;
};

planner::Network dense_network(const BlockNetwork& network) {
  planner::Network dense{{}, {}, core::set_of(network.output)};
  for (const BlockNetwork::Label& label : network.labels)
    dense.extents.push_back(std::max<std::int64_t>(label.extent, 1));
  for (const BlockNetwork::Operand& operand : network.operands)
    dense.inputs.push_back(operand.outline.labels());
  return dense;
}

/// Collects the steps of an order.
class OrderBuilder {
 public:
  explicit OrderBuilder(const BlockNetwork& network)
      : network_(network),
        dense_(dense_network(network)),
        holders_(dense_),
        labels_(dense_.inputs),
        is_used_(labels_.size()) {}

  std::vector<Merge> follow(const Path& path) && {
    for (Merge& given : planner::follow_path(dense_, path)) merge(std::move(given.tensors));
    return std::move(merges_);
  }

  std::vector<Merge> search(std::string_view name) && {
    planner::check_search(name);
    const int operands = static_cast<int>(labels_.size());
    // A scalar goes to another factor first, since it may not be moved out of a sum.
    for (const Pair pair : planner::bind_inputs(dense_)) merge({pair[0], pair[1]});
    if (operands == 2 && (labels_[0].empty() || labels_[1].empty())) merge({0, 1});
    for (int n = 0; n < operands; ++n) {
      if (!is_used_[n] && (operands == 1 || holders_.has_own_label(labels_[n]))) merge({n});
    }
    std::vector<int> rest;
    for (int n = 0; n < std::ssize(labels_); ++n) {
      if (!is_used_[n]) rest.push_back(n);
    }
    if (rest.size() == 2) merge(rest);
    if (rest.size() > 2) {
      for (const Pair pair : search_among(rest).run(name)) {
        merge({rest[pair[0]], rest[pair[1]]});
        rest.push_back(static_cast<int>(labels_.size()) - 1);
      }
    }
    return std::move(merges_);
  }

 private:
  void merge(std::vector<int> tensors) {
    std::ranges::sort(tensors);
    for (const int tensor : tensors) is_used_[tensor] = true;
    IndexSet kept =
        holders_.merge(labels_[tensors[0]], tensors.size() == 2 ? labels_[tensors[1]] : IndexSet());
    labels_.push_back(kept);
    is_used_.push_back(false);
    merges_.push_back({std::move(tensors), std::move(kept)});
  }

  [[nodiscard]] OrderSearch search_among(std::span<const int> tensors) const {
    std::vector<Outline> outlines;
    outlines.reserve(labels_.size());
    for (const BlockNetwork::Operand& operand : network_.operands)
      outlines.push_back(operand.outline);
    const Outline unit = unit_outline();
    for (const auto& [inputs, kept] : merges_) {
      const Pairing pairing(network_, outlines[inputs[0]],
                            inputs.size() == 2 ? outlines[inputs[1]] : unit);
      outlines.push_back(pairing.join(kept));
    }
    planner::Network dense{dense_.extents, {}, dense_.output};
    std::vector<Outline> leaves;
    for (const int tensor : tensors) {
      dense.inputs.push_back(labels_[tensor]);
      leaves.push_back(std::move(outlines[tensor]));
    }
    return {network_, std::move(dense), std::move(leaves)};
  }

  const BlockNetwork& network_;
  planner::Network dense_;
  Holders holders_;
  std::vector<IndexSet> labels_;  // of each tensor so far
  std::vector<bool> is_used_;
  std::vector<Merge> merges_;
};

}  // namespace

std::vector<Merge> choose_order(const BlockNetwork& network, const std::optional<Path>& path,
                                std::string_view search) {
  if (!path) return OrderBuilder(network).search(search);
  return OrderBuilder(network).follow(*path);
}

}  // namespace einsmith::sparse::blocks
