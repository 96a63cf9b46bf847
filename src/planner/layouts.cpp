#include "planner/layouts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "planner/layout_guesses.h"
#include "planner/signature.h"

namespace einsmith::planner {
namespace {

using core::IndexId;

// A step's weight is the elements that it moves. This many take some 100 µs, as an estimate does.
constexpr double kWeightOfEstimate = 1 << 18;
constexpr double kSecondsPerWeight = 1e-4 / kWeightOfEstimate;
constexpr double kMultiplyAddsPerMove = 32;
// With n orders for each array, a step takes about n * n estimates.
constexpr double kMostOrders = 7;
// Fewer are tried to compare whole orders, and once the estimates have taken about a second.
constexpr double kMostOrdersInHaste = 2;
constexpr std::size_t kManyEstimates = 4000;
// An array this much lighter than its consumer, from a step as light, is simply made to suit it.
constexpr double kNegligibleShare = 1.0 / 64;
// The estimates are rough, so any other order for the result must be clearly better than row-major.
constexpr double kClearlyBetter = 0.9;
// The cost model sees one tile, and takes it to be in cache. This is for the arrays that are not.
constexpr double kStreamedBytesPerSecond = 2e10;

/// One way to lay out a node's array, with the best way to make it.
struct Option {
  IndexOrder order;
  double seconds = 0;             // of the whole subtree
  std::array<int, 2> picks = {};  // the inputs' options
};

class LayoutSearch {
 public:
  LayoutSearch(const Tree& tree, const Nesting& nesting, const Machine& machine,
               const CostModel& costs)
      : tree_(tree),
        nesting_(nesting),
        machine_(machine),
        costs_(costs),
        extents_(tree.extents(nesting.slices)),
        weights_(tree.nodes.size()),
        first_(tree.nodes.size()) {
    for (int node = tree_.first_step(); node <= tree_.root(); ++node) {
      const bool is_fixed = node == tree_.root() && !tree_.result_layout_is_free;
      first_[node] = is_fixed ? tree_.result.memory_order() : producer_orders(node, {}).front();
      weights_[node] = weigh(node);
    }
  }

  std::vector<IndexOrder> layouts() && {
    if (std::ranges::max(weights_) < kWeightOfEstimate) return std::move(first_);
    search();
    return pick_best();
  }

  double estimate() && {
    is_estimate_ = true;
    search();
    return options_.back()[best_option(tree_.root())].seconds;
  }

 private:
  void search() {
    for (int node = 0; node < tree_.first_step(); ++node) {
      first_[node] = tree_.arguments[node].memory_order();
    }
    wanted_ = first_;
    for (int node = tree_.root() - 1; node >= tree_.first_step(); --node) {
      wanted_[node] = wanted_by_consumer(node, wanted_[tree_.nodes[node].consumer], first_);
    }
    options_.resize(tree_.nodes.size());
    for (int node = 0; node < tree_.first_step(); ++node) options_[node] = {{first_[node]}};
    for (int node = tree_.first_step(); node <= tree_.root(); ++node) add_options(node);
  }

  [[nodiscard]] double weigh(int node) const {
    const Tree::Node& step = tree_.nodes[node];
    double weight =
        volume_of(step.kept, extents_) + volume_of(step.loops, extents_) / kMultiplyAddsPerMove;
    for (const int input : step.inputs) weight += volume_of(tree_.nodes[input].kept, extents_);
    return weight * count_slices(node);
  }

  [[nodiscard]] double count_slices(int node) const {
    return nesting_.is_hoisted(node) ? 1 : count_blocks(nesting_.slices);
  }

  /// A node's array in this order, as the step of node `seen_by` sees it.
  [[nodiscard]] Array array(int node, const IndexOrder& order, int seen_by) const {
    Array view;
    if (tree_.is_argument(node)) {
      view = tree_.arguments[node];
    } else if (node == tree_.root() && !tree_.result_layout_is_free) {
      view = tree_.result;
    } else {
      std::vector<Array::Axis> axes = axes_of(order, tree_.indices);
      if (node != tree_.root()) narrow(axes, nesting_.slices);
      if (nesting_.is_inside_group(node)) narrow(axes, nesting_.tiles_of(node));
      view = dense_array(std::move(axes), tree_.compute);
    }
    narrow(view.axes, nesting_.slices);
    narrow(view.axes, nesting_.tiles_of(seen_by));
    return view;
  }

  /// With no options yet, the inputs have their first orders.
  [[nodiscard]] std::vector<Array> inputs_of(int node, const std::array<int, 2>& picks) const {
    std::vector<Array> inputs;
    inputs.reserve(picks.size());
    for (const int input : tree_.nodes[node].inputs) {
      const int pick = picks[inputs.size()];
      inputs.push_back(
          array(input, options_.empty() ? first_[input] : options_[input][pick].order, node));
    }
    return inputs;
  }

  /// `order` with the indices first that its producer or consumer takes one value at a time.
  [[nodiscard]] IndexOrder tidied(int node, IndexOrder order) const {
    const int consumer = node == tree_.root() ? node : tree_.nodes[node].consumer;
    for (const std::span<const Cut> cuts :
         {nesting_.tiles_of(node), nesting_.tiles_of(consumer), std::span(nesting_.slices)}) {
      for (auto cut = cuts.rbegin(); cut != cuts.rend(); ++cut) {
        const auto found = std::ranges::find(order, cut->index);
        if (cut->block == 1 && found != order.end()) std::rotate(order.begin(), found, found + 1);
      }
    }
    return order;
  }

  [[nodiscard]] std::vector<IndexOrder> producer_orders(int node,
                                                        const std::array<int, 2>& picks) const {
    const std::vector<Array> inputs = inputs_of(node, picks);
    const IndexSet& kept = tree_.nodes[node].kept;
    if (node == tree_.root()) return result_orders(inputs, kept, tree_.result.memory_order());
    std::vector<IndexOrder> orders = natural_orders(inputs, kept);
    for (IndexOrder& order : orders) order = tidied(node, std::move(order));
    return orders;
  }

  /// `layouts` gives the orders of the consumer's other input.
  [[nodiscard]] IndexOrder wanted_by_consumer(int node, const IndexOrder& output,
                                              const std::vector<IndexOrder>& layouts) const {
    const std::vector<int>& inputs = tree_.nodes[tree_.nodes[node].consumer].inputs;
    const int partner = inputs.front() + inputs.back() - node;
    return tidied(node, wanted_order(first_[node], output,
                                     partner == node ? IndexOrder{} : layouts[partner]));
  }

  [[nodiscard]] bool is_negligible(int node) const {
    if (node == tree_.root()) return false;
    const double heavier = weights_[tree_.nodes[node].consumer];
    return heavier >= kWeightOfEstimate && weights_[node] < kNegligibleShare * heavier;
  }

  /// The most promising come first.
  [[nodiscard]] std::vector<IndexOrder> list_orders(int node) const {
    const Tree::Node& step = tree_.nodes[node];
    const bool is_root = node == tree_.root();
    if (is_root && !tree_.result_layout_is_free) return {first_[node]};
    if (is_negligible(node)) return {wanted_[node]};
    const double weight = std::max(weights_[node], is_root ? 0 : weights_[step.consumer]);
    if (weight < kWeightOfEstimate) return {first_[node]};

    std::vector<IndexOrder> orders = {first_[node]};
    const auto add = [&](const IndexOrder& order) {
      IndexOrder tidy = is_root ? order : tidied(node, order);
      if (std::ranges::find(orders, tidy) == orders.end()) orders.push_back(std::move(tidy));
    };
    add(wanted_[node]);
    if (!is_root) add(wanted_by_consumer(node, first_[step.consumer], first_));
    const std::size_t side = varied_input(node);
    std::array<int, 2> picks = best_picks(node);
    for (const IndexOrder& order : producer_orders(node, picks)) add(order);
    if (!is_root) {
      // The longest index fills vectors where the others are too short to.
      const Array block = array(node, first_[node], node);
      if (!block.axes.empty()) {
        add(ending_in(wanted_[node],
                      {std::ranges::max(block.axes, {}, &Array::Axis::extent).index}));
      }
    }
    for (picks[side] = 0; picks[side] < std::ssize(options_[step.inputs[side]]); ++picks[side]) {
      for (const IndexOrder& order : producer_orders(node, picks)) add(order);
    }
    const bool is_hasty = is_estimate_ || estimates_.size() > kManyEstimates;
    const double most = std::min(2 + std::sqrt(weight / kWeightOfEstimate),
                                 is_hasty ? kMostOrdersInHaste : kMostOrders);
    orders.resize(std::min(orders.size(), static_cast<std::size_t>(most)));
    return orders;
  }

  /// The input whose layout matters more.
  [[nodiscard]] std::size_t varied_input(int node) const {
    const std::vector<int>& inputs = tree_.nodes[node].inputs;
    return weights_[inputs.back()] > weights_[inputs.front()] ? 1 : 0;
  }

  [[nodiscard]] int best_option(int node) const {
    const auto best = std::ranges::min_element(options_[node], {}, &Option::seconds);
    return static_cast<int>(best - options_[node].begin());
  }

  [[nodiscard]] std::array<int, 2> best_picks(int node) const {
    const std::vector<int>& inputs = tree_.nodes[node].inputs;
    return {best_option(inputs.front()), best_option(inputs.back())};
  }

  /// Of the step in all its runs, and of the subtrees below it.
  [[nodiscard]] double seconds(int node, const Option& option) const {
    double total = 0;
    for (std::size_t n = 0; const int input : tree_.nodes[node].inputs) {
      total += options_[input][option.picks[n++]].seconds;
    }
    if (weights_[node] < kWeightOfEstimate / 4) return total + weights_[node] * kSecondsPerWeight;
    const Step step = make_step(inputs_of(node, option.picks), array(node, option.order, node),
                                tree_.combine, tree_.reduction);
    const std::span<const Cut> tiles = nesting_.tiles_of(node);
    const auto [known, is_new] = estimates_.try_emplace(signature_of(step, !tiles.empty()));
    if (is_new) known->second = (tiles.empty() ? costs_ : *machine_.one_thread).seconds(step);
    if (tiles.empty()) return total + count_slices(node) * known->second;
    const double in_cache = known->second * count_blocks(tiles) / machine_.threads;
    return total + count_slices(node) * (in_cache + streamed_bytes(node) / kStreamedBytesPerSecond);
  }

  /// What a tiled step reads and writes outside its group.
  [[nodiscard]] double streamed_bytes(int node) const {
    const auto outside = [&](int array) {
      return nesting_.is_inside_group(array) ? 0 : volume_of(tree_.nodes[array].kept, extents_);
    };
    double elements = outside(node);
    for (const int input : tree_.nodes[node].inputs) elements += outside(input);
    return elements * size_of(tree_.compute);
  }

  void add_options(int node) {
    const std::vector<int>& inputs = tree_.nodes[node].inputs;
    std::vector<IndexOrder> orders = list_orders(node);
    const bool has_choice = orders.size() > 1 || std::ranges::any_of(inputs, [&](int input) {
                              return options_[input].size() > 1;
                            });
    const std::size_t first_side = varied_input(node);
    std::vector<Option> options;
    for (IndexOrder& order : orders) {
      Option best{std::move(order), 0, best_picks(node)};
      if (has_choice || is_estimate_) best.seconds = seconds(node, best);
      // One input at a time, which takes far fewer estimates than every pair would.
      for (std::size_t n = 0; n < inputs.size(); ++n) {
        const std::size_t side = (first_side + n) % inputs.size();
        const std::vector<Option>& choices = options_[inputs[side]];
        const int tried = best.picks[side];
        for (int pick = 0; pick < std::ssize(choices); ++pick) {
          if (pick == tried || choices[pick].seconds >= best.seconds) continue;
          Option other = best;
          other.picks[side] = pick;
          other.seconds = seconds(node, other);
          if (other.seconds < best.seconds) best = std::move(other);
        }
      }
      if (!is_estimate_ && node == tree_.root() && best.order == tree_.result.memory_order()) {
        best.seconds *= kClearlyBetter;
      }
      options.push_back(std::move(best));
    }
    options_[node] = std::move(options);
  }

  [[nodiscard]] std::vector<IndexOrder> pick_best() const {
    std::vector<int> picked(tree_.nodes.size());
    picked.back() = best_option(tree_.root());
    std::vector<IndexOrder> layouts(tree_.nodes.size());
    for (int node = tree_.root(); node >= 0; --node) {
      const Option& option = options_[node][picked[node]];
      layouts[node] = option.order;
      for (std::size_t n = 0; const int input : tree_.nodes[node].inputs) {
        picked[input] = option.picks[n++];
      }
    }
    for (int node = tree_.root() - 1; node >= tree_.first_step(); --node) {
      if (!is_negligible(node)) continue;
      layouts[node] = wanted_by_consumer(node, layouts[tree_.nodes[node].consumer], layouts);
    }
    return layouts;
  }

  const Tree& tree_;
  const Nesting& nesting_;
  const Machine& machine_;
  const CostModel& costs_;
  const Extents extents_;  // within one slice
  bool is_estimate_ = false;
  mutable std::map<Signature, double> estimates_;
  // For each node.
  std::vector<double> weights_;
  std::vector<IndexOrder> first_;   // the order that follows from the arguments
  std::vector<IndexOrder> wanted_;  // the order that follows from the result
  std::vector<std::vector<Option>> options_;
};

}  // namespace

std::vector<IndexOrder> choose_layouts(const Tree& tree, const Nesting& nesting,
                                       const Machine& machine, const CostModel& costs) {
  return LayoutSearch(tree, nesting, machine, costs).layouts();
}

double estimate_seconds(const Tree& tree, const Nesting& nesting, const Machine& machine,
                        const CostModel& costs) {
  return LayoutSearch(tree, nesting, machine, costs).estimate();
}

}  // namespace einsmith::planner
