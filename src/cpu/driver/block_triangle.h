#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/driver/block_grid.h"
#include "cpu/driver/block_tasks.h"
#include "cpu/driver/buffers.h"
#include "cpu/driver/mirror.h"
#include "cpu/driver/trimmed_nest.h"
#include "planner/triangle.h"

namespace einsmith::cpu {

/// Whether a problem with these loops is large enough to gain from a triangle.
bool may_be_triangle(std::span<const Loop> loops, DType compute_type);

/// How a schedule's blocks lie to the triangle of a step's output that is needed. Whether inputs
/// are one array is no part of a plan, so each run looks at their addresses.
class BlockTriangle {
 public:
  enum class Need : std::uint8_t { none, some, all };

  /// Null if the step has none. `formula` has its inputs in the layout's order. Each part of a
  /// split sum has an output of its own, and `whole` is the formula of all, as in `BlockedStep`.
  static std::unique_ptr<BlockTriangle> find(const Formula& formula, const Schedule& schedule,
                                             std::int64_t part_bytes, const Formula* whole);

  /// For each size of block in turn, as `BlockPlace::edges` numbers them. `emitted` and `loops` are
  /// as for a `TrimmedNest`.
  void add_variant(const Layout& layout, const BufferShapes& buffers, Block block, Nest emitted,
                   std::vector<Loop> loops, const Target& target);
  /// After the last of those.
  void weigh_blocks(const BlockGrid& grid, const BlockTasks& tasks);

  [[nodiscard]] std::span<const std::int64_t> slopes() const { return triangle_.slopes; }
  [[nodiscard]] bool is_mirrored() const { return mirror_.has_value(); }

  /// Whether the epilogue must run on the other elements too.
  [[nodiscard]] bool writes_all() const { return writes_all_; }

  /// Null if a run must compute everything. `address_of` gives where each input starts.
  template <class AddressOf>
  [[nodiscard]] const planner::Triangle::Pairing* match(const AddressOf& address_of) const {
    const auto holds = [&](const planner::Triangle::Pairing& pairing) {
      for (int input = 0; input < kOutput; ++input) {
        const int partner = pairing.partners[input];
        if (partner > input && address_of(input) != address_of(partner)) return false;
      }
      return true;
    };
    const auto found = std::ranges::find_if(triangle_.pairings, holds);
    return found == triangle_.pairings.end() ? nullptr : &*found;
  }

  /// Moves a task's blocks so that all tasks have about the same work.
  [[nodiscard]] BlockTask balanced(BlockTask task) const;

  [[nodiscard]] Need need_at(const BlockPlace& place) const;

  /// Runs what is needed of a block's nest.
  void run(const BoundNest& whole, const NestArguments& arguments, const BlockPlace& place) const {
    variants_[place.edges].nest->run(whole, arguments, triangle_.depth + place.depth);
  }

  /// Once all blocks have run.
  void finish(const planner::Triangle::Pairing& pairing, std::byte* output, int threads) const {
    if (mirror_) mirror_->run(output, pairing.conjugates, threads);
  }

 private:
  struct Variant {
    std::int64_t least = 0;  // depth within the block, beyond that of its first element
    std::int64_t most = 0;
    double outputs = 1;
    std::unique_ptr<const TrimmedNest> nest;
  };

  [[nodiscard]] std::int64_t start_of_share(std::int64_t block) const;

  planner::Triangle triangle_;
  bool writes_all_ = false;
  std::optional<Mirror> mirror_;
  std::vector<Variant> variants_;
  std::vector<double> work_before_;  // each block of the output, and the end; may be empty
};

}  // namespace einsmith::cpu
