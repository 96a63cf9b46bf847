#include "planner/tiling.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <utility>

#include "core/dtype_traits.h"

namespace einsmith::planner {
namespace {

using core::IndexId;

// Costs are cycles of one core, summed over all threads. Only their ratios matter.
// Writing a byte and reading it again, where it comes to lie beyond the second cache.
constexpr double kL3CyclesPerByte = 0.08;
constexpr double kMemoryCyclesPerByte = 0.7;
// An input that the cuts do not divide is read and packed again for each tile.
constexpr double kRepackCyclesPerByte = 0.2;
// Where a cut is summed over, each tile's term is stored, read and added to the total.
constexpr double kAddingCyclesPerByte = 0.6;
// Starting a step is mostly the wait for its first box, which the second cache sizes and which
// nothing has prefetched.
constexpr double kStartCyclesPerL2Byte = 0.03;
constexpr double kMultipliedBytesPerCycle = 64;
// Memory read in runs of this length takes twice as long as in one piece.
constexpr double kShortRunBytes = 512;
// The last thread ends about this share of a tile after the others.
constexpr double kLateShare = 0.25;
// The estimates are rough, so tiles must save this share of the whole.
constexpr double kLeastGain = 0.03;

constexpr std::size_t kMostNodesInGroup = 16;
constexpr std::int64_t kShortestLeadingIndex = 8;
constexpr int kMostRaggedCuts = 1;
constexpr double kMostTiles = 0x1p40;
// Register tiles are 4, 6, 8, 12, 16 or 24 long, and this holds a whole number of each.
constexpr std::int64_t kWholeRegisterTiles = 48;
constexpr std::int64_t kWholeVectors = 8;

/// About half of `block`: in whole register tiles if `may_be_ragged`, and else a divisor.
std::int64_t smaller_block(std::int64_t extent, std::int64_t block, bool may_be_ragged) {
  const std::int64_t half = (block + 1) / 2;
  if (may_be_ragged && half >= kWholeRegisterTiles) {
    return (half + kWholeRegisterTiles / 2) / kWholeRegisterTiles * kWholeRegisterTiles;
  }
  if (may_be_ragged && half > kWholeVectors) {
    return (half + kWholeVectors / 2) / kWholeVectors * kWholeVectors;
  }
  std::int64_t divisor = std::min(half, kWholeRegisterTiles);
  while (extent % divisor != 0) --divisor;
  return extent % half == 0 || (may_be_ragged && 2 * divisor <= half) ? half : divisor;
}

class Tiler {
 public:
  Tiler(const Tree& tree, const Machine& machine, Nesting& nesting)
      : tree_(tree), machine_(machine), nesting_(nesting), whole_(tree.extents(nesting.slices)) {}

  void run() {
    std::vector<int> large;
    for (int node = tree_.first_step(); node < tree_.root(); ++node) {
      if (may_join_consumer(node)) large.push_back(node);
    }
    if (large.empty()) return;
    nesting_.group_numbers.assign(tree_.nodes.size(), -1);
    std::ranges::stable_sort(large, std::greater(), [&](int node) { return bytes(node); });
    for (const int node : large) {
      const int consumer = tree_.nodes[node].consumer;
      if (is_taken(node) || is_taken(consumer)) continue;
      Choice choice = choose_cuts({node, consumer});
      while (choice.group.nodes.size() < kMostNodesInGroup && widen(choice)) {
      }
      if (choice.gain <= kLeastGain * cycles({choice.group.nodes})) continue;
      for (const int member : choice.group.nodes) {
        nesting_.group_numbers[member] = static_cast<int>(nesting_.groups.size());
      }
      nesting_.groups.push_back(std::move(choice.group));
    }
  }

 private:
  struct Choice {
    Group group;
    double gain = 0;
  };

  [[nodiscard]] bool is_taken(int node) const { return nesting_.group_numbers[node] >= 0; }

  [[nodiscard]] bool may_join_consumer(int node) const {
    const int consumer = tree_.nodes[node].consumer;
    if (tree_.is_argument(node) || consumer < 0) return false;
    // The first tile would overwrite what later ones read.
    if (consumer == tree_.root() && tree_.result_overlaps_arguments) return false;
    return bytes(node) > machine_.l2_bytes &&
           nesting_.is_hoisted(node) == nesting_.is_hoisted(consumer);
  }

  /// Takes in the neighbour that gains most, if any does.
  bool widen(Choice& choice) const {
    const std::vector<int> nodes = choice.group.nodes;
    std::vector<int> neighbours;
    if (may_join_consumer(nodes.back())) neighbours.push_back(tree_.nodes[nodes.back()].consumer);
    for (const int node : nodes) {
      for (const int input : tree_.nodes[node].inputs) {
        if (may_join_consumer(input) && !contains(nodes, input)) neighbours.push_back(input);
      }
    }
    for (const int neighbour : neighbours) {
      if (is_taken(neighbour)) continue;
      std::vector<int> wider = nodes;
      wider.insert(std::ranges::upper_bound(wider, neighbour), neighbour);
      Choice other = choose_cuts(std::move(wider));
      if (other.gain > choice.gain) choice = std::move(other);
    }
    return choice.group.nodes.size() > nodes.size();
  }

  [[nodiscard]] Choice choose_cuts(std::vector<int> nodes) const {
    IndexSet shared = tree_.nodes[nodes.front()].kept;
    std::erase_if(shared, [&](IndexId index) {
      const auto lacks = [&](int node) { return !contains(tree_.nodes[node].kept, index); };
      const auto is_uneven = [&](const Cut& cut) { return cut.index == index && cut.is_ragged(); };
      return std::any_of(nodes.begin(), nodes.end() - 1, lacks) ||
             std::ranges::any_of(nesting_.slices, is_uneven);
    });
    Choice best{{std::move(nodes)}};
    descend(best, shared, {});
    for (const IndexId index : shared) {
      if (whole_[index] >= kShortestLeadingIndex) descend(best, shared, {index});
    }
    return best;
  }

  /// Keeps halving whichever index costs least, of `leading` while it can, and notes in `best` any
  /// better point on the way.
  void descend(Choice& best, const IndexSet& shared, const IndexSet& leading) const {
    Group group{best.group.nodes};
    const double untiled = cycles(group);
    while (inner_bytes(group) > machine_.l2_bytes / 4) {
      std::vector<Cut> chosen;
      double least = std::numeric_limits<double>::infinity();
      for (const IndexSet* indices : {&leading, &shared}) {
        for (const IndexId index : *indices) {
          const Group finer{group.nodes, halve(group.cuts, index)};
          if (finer.cuts.empty()) continue;
          if (const double cost = cycles(finer); cost < least) {
            least = cost;
            chosen = finer.cuts;
          }
        }
        if (!chosen.empty()) break;
      }
      if (chosen.empty()) return;
      group.cuts = std::move(chosen);
      if (untiled - least > best.gain) best = {group, untiled - least};
    }
  }

  /// Empty if that index cannot be cut further.
  [[nodiscard]] std::vector<Cut> halve(std::vector<Cut> cuts, IndexId index) const {
    if (std::ranges::find(cuts, index, &Cut::index) == cuts.end()) {
      cuts.push_back({index, whole_[index], whole_[index]});
    }
    Cut& cut = *std::ranges::find(cuts, index, &Cut::index);
    if (cut.block == 1 || count_blocks(cuts) > kMostTiles) return {};
    cut.block = smaller_block(
        cut.extent, cut.block,
        cut.is_ragged() || std::ranges::count_if(cuts, &Cut::is_ragged) < kMostRaggedCuts);
    return cuts;
  }

  /// Of one tile of a node's array.
  [[nodiscard]] double bytes(int node, std::span<const Cut> cuts = {}) const {
    const IndexSet& kept = tree_.nodes[node].kept;
    const DType dtype = tree_.is_argument(node) ? tree_.arguments[node].dtype : tree_.compute;
    double size = volume_of(kept, whole_) * size_of(dtype);
    for (const Cut& cut : cuts) {
      if (contains(kept, cut.index)) size *= static_cast<double>(cut.block) / cut.extent;
    }
    return size;
  }

  /// The most that one step has of the group's own arrays.
  [[nodiscard]] double inner_bytes(const Group& group) const {
    double most = 0;
    for (const int node : group.nodes) {
      double live = node == group.nodes.back() ? 0 : bytes(node, group.cuts);
      for (const int input : tree_.nodes[node].inputs) {
        if (contains(group.nodes, input)) live += bytes(input, group.cuts);
      }
      most = std::max(most, live);
    }
    return most;
  }

  /// Where each thread has this much in use. It rises smoothly, as a cache's misses do.
  [[nodiscard]] double cycles_per_byte(double held) const {
    const auto overflow = [held](double capacity) {
      return std::clamp(std::log2(held / capacity) / 3 + 2.0 / 3, 0.0, 1.0);
    };
    return kL3CyclesPerByte * overflow(machine_.l2_bytes) +
           (kMemoryCyclesPerByte - kL3CyclesPerByte) *
               overflow(machine_.l3_bytes / machine_.threads);
  }

  /// What the cuts add to the passes over an array that lies outside the group.
  [[nodiscard]] double outer_cycles(int node, std::span<const Cut> cuts, bool is_output) const {
    const Array* fixed = tree_.is_argument(node) ? &tree_.arguments[node] : nullptr;
    if (node == tree_.root()) fixed = &tree_.result;
    double passes = 1;
    double run = std::numeric_limits<double>::infinity();
    for (const Cut& cut : cuts) {
      if (!contains(tree_.nodes[node].kept, cut.index)) {
        passes *= static_cast<double>(cut.count());
      } else if (fixed != nullptr && fixed->find(cut.index)->stride != 0) {
        const auto stride = static_cast<double>(std::abs(fixed->find(cut.index)->stride));
        run = std::min(run, stride * static_cast<double>(cut.block) * size_of(fixed->dtype));
      }
    }
    const double size = bytes(node);
    const double again = is_output ? kAddingCyclesPerByte + cycles_per_byte(3 * bytes(node, cuts))
                                   : kRepackCyclesPerByte + cycles_per_byte(size) / 2;
    const double first = kRepackCyclesPerByte + cycles_per_byte(size / machine_.threads) / 2;
    return size * ((passes - 1) * again + passes * first * kShortRunBytes / run);
  }

  [[nodiscard]] double cycles(const Group& group) const {
    const double tiles = count_blocks(group.cuts);
    const double threads = machine_.threads;
    const double starts = tiles * kStartCyclesPerL2Byte * machine_.l2_bytes;
    const double element_cycles = size_of(tree_.compute) *
                                  (core::is_complex(tree_.compute) ? 2 : 1) /
                                  kMultipliedBytesPerCycle;
    const double inner = cycles_per_byte(inner_bytes(group) / (group.cuts.empty() ? threads : 1));
    const int last = group.nodes.back();
    double total = outer_cycles(last, group.cuts, true);
    for (const int node : group.nodes) {
      total += volume_of(tree_.nodes[node].loops, whole_) * element_cycles + starts;
      if (node != last) total += bytes(node) * inner;
      for (const int input : tree_.nodes[node].inputs) {
        if (!contains(group.nodes, input)) total += outer_cycles(input, group.cuts, false);
      }
    }
    const auto is_summed = [&](const Cut& cut) {
      return !contains(tree_.nodes[last].kept, cut.index);
    };
    if (std::ranges::any_of(group.cuts, is_summed)) total += starts;
    if (group.cuts.empty() || machine_.threads == 1) return total;

    // Threads share the kept cuts, or the summed ones if there are no others.
    double tasks = 1;
    for (const Cut& cut : group.cuts) {
      if (!is_summed(cut)) tasks *= static_cast<double>(cut.count());
    }
    if (tasks == 1) tasks = tiles;
    return total * (std::ceil(tasks / threads) + kLateShare) * threads / tasks;
  }

  const Tree& tree_;
  const Machine& machine_;
  Nesting& nesting_;
  const Extents whole_;  // within one slice
};

}  // namespace

void choose_tiles(const Tree& tree, const Machine& machine, Nesting& nesting) {
  // Each tile would have an exponent of its own.
  if (machine.one_thread == nullptr || tree.strips_exponent) return;
  Tiler(tree, machine, nesting).run();
}

}  // namespace einsmith::planner
