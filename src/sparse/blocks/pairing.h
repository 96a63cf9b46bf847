#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sparse/blocks/network.h"

namespace einsmith::sparse::blocks {

/// Numbers among the keys of three outlines.
struct BlockProduct {
  std::int32_t left;
  std::int32_t right;
  std::int32_t result;
};

/// The items 0, 1, ... by their buckets, each bucket's in their own order.
class Buckets {
 public:
  Buckets() = default;
  /// An item whose bucket is `KeyTable::kAbsent` is left out.
  Buckets(std::span<const std::int32_t> bucket_of_item, std::int32_t buckets);

  std::span<const std::int32_t> operator[](std::int32_t bucket) const {
    return std::span(items_).subspan(starts_[bucket], starts_[bucket + 1] - starts_[bucket]);
  }

 private:
  std::vector<std::int32_t> starts_;
  std::vector<std::int32_t> items_;
};

/// The blocks of two tensors that meet: those that agree on each label that is cut in both.
/// Counting them takes time in proportion to the blocks, and only listing them to the pairs.
class Pairing {
 public:
  /// It refers to the two.
  Pairing(const BlockNetwork& network, const Outline& left, const Outline& right);

  [[nodiscard]] double products() const { return products_; }
  /// In multiply-adds, with what each product costs to start.
  [[nodiscard]] double work() const { return work_; }

  /// The tensor that is left of the labels `kept`. Any list is in the order of the left blocks, and
  /// then of the right ones. Throws if there are too many products.
  Outline join(const IndexSet& kept, std::vector<BlockProduct>* list = nullptr) const;

 private:
  const Outline& left_;
  const Outline& right_;
  std::vector<std::int32_t> group_of_left_;
  Buckets groups_of_right_;
  double products_ = 0;
  double work_ = 0;
};

/// The blocks of `within` that the product of the two has, and their products. Of the three
/// tensors, the two with the fewest pairs meet first.
Outline join_within(const BlockNetwork& network, const Outline& left, const Outline& right,
                    const Outline& within, std::vector<BlockProduct>& list);

/// The number 1, as the other tensor of a step with one operand.
Outline unit_outline();

/// Of all its blocks.
double count_elements(const BlockNetwork& network, const Outline& outline);

IndexSet common_labels(const IndexSet& a, const IndexSet& b);

}  // namespace einsmith::sparse::blocks
