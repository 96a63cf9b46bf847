#include "sparse/blocks/pairing.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "api/cache/tuning.h"
#include "core/message.h"
#include "runtime/interrupt.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

/// Takes the numbers of some labels out of keys that have more.
class Projection {
 public:
  Projection(const IndexSet& from, const IndexSet& to) : key_(to.size()) {
    for (const IndexId index : to) places_.push_back(std::ranges::find(from, index) - from.begin());
  }

  /// Valid until the next call.
  Key operator()(Key key) {
    for (std::size_t n = 0; n < places_.size(); ++n) key_[n] = key[places_[n]];
    return key_;
  }

 private:
  std::vector<std::size_t> places_;
  std::vector<std::int32_t> key_;
};

void check_product_count(double products) {
  if (products <= tuning::kMostProducts) return;
  core::fail(ErrorCode::limit, "one step has ", static_cast<std::int64_t>(products),
             " block products; the limit is ", static_cast<std::int64_t>(tuning::kMostProducts),
             ", so use fewer and larger sections");
}

/// For each block, the product of its sections' sizes over some of the cut labels.
std::vector<double> volumes_of(const BlockNetwork& network, const Outline& outline,
                               const IndexSet& counted) {
  std::vector<double> volumes(outline.keys.size(), 1);
  for (std::size_t place = 0; place < outline.cut.size(); ++place) {
    if (!core::contains(counted, outline.cut[place])) continue;
    const Dims& sections = network.labels[outline.cut[place]].sections;
    for (std::int32_t block = 0; block < outline.keys.size(); ++block)
      volumes[block] *= static_cast<double>(sections[outline.keys[block][place]]);
  }
  return volumes;
}

double whole_volume(const BlockNetwork& network, const IndexSet& labels) {
  double volume = 1;
  for (const IndexId index : labels) volume *= static_cast<double>(network.labels[index].extent);
  return volume;
}

}  // namespace

Buckets::Buckets(std::span<const std::int32_t> bucket_of_item, std::int32_t buckets)
    : starts_(buckets + 2) {
  for (const std::int32_t bucket : bucket_of_item) {
    if (bucket != KeyTable::kAbsent) ++starts_[bucket + 2];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  items_.resize(starts_.back());
  // Each start is one place late, and moves on to become the next bucket's.
  for (std::int32_t item = 0; item < std::ssize(bucket_of_item); ++item) {
    if (bucket_of_item[item] != KeyTable::kAbsent)
      items_[starts_[bucket_of_item[item] + 1]++] = item;
  }
}

Pairing::Pairing(const BlockNetwork& network, const Outline& left, const Outline& right)
    : left_(left), right_(right), group_of_left_(left.keys.size()) {
  runtime::check_interrupt();
  const IndexSet shared = common_labels(left.cut, right.cut);
  KeyTable groups(shared.size());
  std::vector<std::int32_t> group_of_right(right.keys.size());
  Projection of_right(right.cut, shared);
  for (std::int32_t block = 0; block < right.keys.size(); ++block)
    group_of_right[block] = groups.add(of_right(right.keys[block]));
  groups_of_right_ = Buckets(group_of_right, groups.size());

  const std::vector<double> right_volumes =
      volumes_of(network, right, core::without(right.cut, shared));
  std::vector<double> group_volumes(groups.size());
  for (std::int32_t block = 0; block < right.keys.size(); ++block)
    group_volumes[group_of_right[block]] += right_volumes[block];
  const std::vector<double> left_volumes = volumes_of(network, left, left.cut);
  Projection of_left(left.cut, shared);
  for (std::int32_t block = 0; block < left.keys.size(); ++block) {
    const std::int32_t group = group_of_left_[block] = groups.find(of_left(left.keys[block]));
    if (group == KeyTable::kAbsent) continue;
    products_ += static_cast<double>(groups_of_right_[group].size());
    work_ += left_volumes[block] * group_volumes[group];
  }
  work_ *= whole_volume(network, core::without(core::union_of(left.whole, right.whole),
                                               core::union_of(left.cut, right.cut)));
  work_ += products_ * api::tuning::kWorkOfGroupedCall;
}

Outline Pairing::join(const IndexSet& kept, std::vector<BlockProduct>* list) const {
  check_product_count(products_);
  const IndexSet cut = common_labels(kept, core::union_of(left_.cut, right_.cut));
  Outline result{cut, core::without(kept, cut), KeyTable(cut.size())};
  // The two keys of a pair are put side by side.
  IndexSet both = left_.cut;
  both.insert(both.end(), right_.cut.begin(), right_.cut.end());
  std::vector<std::int32_t> pair(both.size());
  Projection of_pair(both, cut);
  if (list != nullptr) list->reserve(static_cast<std::size_t>(products_));
  for (std::int32_t left = 0; left < left_.keys.size(); ++left) {
    if (group_of_left_[left] == KeyTable::kAbsent) continue;
    runtime::check_interrupt();
    const auto second = std::ranges::copy(left_.keys[left], pair.begin()).out;
    for (const std::int32_t right : groups_of_right_[group_of_left_[left]]) {
      std::ranges::copy(right_.keys[right], second);
      const std::int32_t block = result.keys.add(of_pair(pair));
      if (list != nullptr) list->push_back({left, right, block});
    }
  }
  return result;
}

Outline join_within(const BlockNetwork& network, const Outline& left, const Outline& right,
                    const Outline& within, std::vector<BlockProduct>& list) {
  const std::array tensors = {&left, &right, &within};
  const auto pair_without = [&](int last) {
    return Pairing(network, *tensors[(last + 1) % 3], *tensors[(last + 2) % 3]);
  };
  const std::array pairings = {pair_without(0), pair_without(1), pair_without(2)};
  const auto last = std::ranges::min_element(pairings, {}, &Pairing::products) - pairings.begin();
  // With every label kept, each pair has a key of its own, whose number is its place in the list.
  std::vector<BlockProduct> pairs;
  const Outline paired = pairings[last].join(
      core::union_of(tensors[(last + 1) % 3]->cut, tensors[(last + 2) % 3]->cut), &pairs);
  Outline result = Pairing(network, paired, *tensors[last]).join(within.cut, &list);
  for (BlockProduct& product : list) {
    std::array<std::int32_t, 3> keys = {};
    keys[last] = product.right;
    keys[(last + 1) % 3] = pairs[product.left].left;
    keys[(last + 2) % 3] = pairs[product.left].right;
    product = {keys[0], keys[1], product.result};
  }
  return result;
}

Outline unit_outline() {
  Outline unit{{}, {}, KeyTable()};
  unit.keys.add({});
  return unit;
}

double count_elements(const BlockNetwork& network, const Outline& outline) {
  const std::vector<double> volumes = volumes_of(network, outline, outline.cut);
  return std::accumulate(volumes.begin(), volumes.end(), 0.0) *
         whole_volume(network, outline.whole);
}

IndexSet common_labels(const IndexSet& a, const IndexSet& b) {
  return core::without(a, core::without(a, b));
}

}  // namespace einsmith::sparse::blocks
