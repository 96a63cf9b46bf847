// Going forwards finds the blocks of every intermediate. Going backwards then lists only the
// products that reach the result.

#include "sparse/blocks/plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/cache/tuning.h"
#include "api/check.h"
#include "core/dtype_traits.h"
#include "core/message.h"
#include "runtime/interrupt.h"
#include "sparse/blocks/network.h"
#include "sparse/blocks/order.h"
#include "sparse/blocks/pairing.h"
#include "sparse/blocks/steps.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

using AxisLabels = std::vector<IndexId>;

/// For each label, the section that a block product has of it, or `kWhole`.
using Position = std::vector<std::int32_t>;
constexpr std::int32_t kWhole = -1;

/// An operand, or what a merge makes.
struct Node {
  AxisLabels axes;
  Outline outline;
  std::vector<BlockProduct> products = {};
  /// For each key, its number among the tensor's blocks. An intermediate has only those in use.
  std::vector<std::int32_t> blocks = {};
  std::vector<std::int32_t> used = {};  // an intermediate's keys, in the order of its blocks
  double work = 0;                      // to make it
};

/// The labels that pass the test, each once, in the order in which they first come.
template <class Test>
void append_distinct(AxisLabels& list, const AxisLabels& axes, const Test& test) {
  for (const IndexId index : axes) {
    if (index != core::kBroadcast && test(index) && std::ranges::count(list, index) == 0)
      list.push_back(index);
  }
}

void move_to(Position& position, const IndexSet& labels, Key key) {
  for (std::size_t n = 0; n < labels.size(); ++n) position[labels[n]] = key[n];
}

Dims shape_at(const BlockNetwork& network, const AxisLabels& axes, const Position& position) {
  Dims shape;
  for (const IndexId index : axes) {
    const BlockNetwork::Label& label = network.labels[index];
    shape.push_back(position[index] == kWhole ? label.extent : label.sections[position[index]]);
  }
  return shape;
}

/// Numbers the blocks or the pieces that a step takes of one tensor.
class InputBuilder {
 public:
  /// `axes` are those that the step sees, and `cut` the labels that it takes by sections.
  InputBuilder(const BlockNetwork& network, Node& node, int tensor, AxisLabels axes,
               const IndexSet& cut)
      : network_(network),
        node_(node),
        axes_(std::move(axes)),
        sliced_(common_labels(node.outline.whole, cut)),
        has_pieces_(!sliced_.empty() || axes_ != node.axes),
        pieces_(sliced_.size() + 1),
        input_{tensor} {
    for (const IndexId index : node.axes) {
      const auto found = std::ranges::find(axes_, index);
      input_.axes.push_back(found == axes_.end() ? -1 : static_cast<int>(found - axes_.begin()));
    }
  }

  std::int32_t take(std::int32_t key, const Position& position) {
    std::int32_t& block = node_.blocks[key];
    if (block == KeyTable::kAbsent) {
      block = static_cast<std::int32_t>(node_.used.size());
      node_.used.push_back(key);
    }
    if (!has_pieces_) return block;
    name_.assign(1, block);
    for (const IndexId index : sliced_) name_.push_back(position[index]);
    const std::int32_t piece = pieces_.add(name_);
    if (piece < std::ssize(input_.pieces)) return piece;
    Dims starts;
    for (const IndexId index : axes_) {
      const bool is_sliced = core::contains(sliced_, index);
      starts.push_back(is_sliced ? network_.labels[index].starts[position[index]] : 0);
    }
    input_.pieces.push_back({block, std::move(starts), shape_at(network_, axes_, position)});
    return piece;
  }

  [[nodiscard]] const Outline& outline() const { return node_.outline; }
  StepInput finish() { return std::move(input_); }

 private:
  const BlockNetwork& network_;
  Node& node_;
  AxisLabels axes_;
  IndexSet sliced_;
  bool has_pieces_;
  KeyTable pieces_;  // by the block and the sections of its slice
  std::vector<std::int32_t> name_;
  StepInput input_;
};

class BlockPlanner {
 public:
  BlockPlanner(BlockNetwork network, std::vector<planner::Merge> merges)
      : network_(std::move(network)),
        merges_(std::move(merges)),
        operands_(static_cast<int>(network_.operands.size())),
        unit_label_(static_cast<IndexId>(network_.labels.size())) {
    network_.labels.push_back({"", 1, {1}, {0, 1}, {}});
    nodes_.reserve(operands_ + merges_.size());
    for (BlockNetwork::Operand& operand : network_.operands)
      nodes_.push_back({operand.axes, std::move(operand.outline), {}, std::move(operand.blocks)});
    for (const planner::Merge& merge : merges_) add_node(merge);
    nodes_.back().axes = network_.output;
    for (std::size_t n = merges_.size(); n-- > 0;)
      lay_out_inputs(merges_[n], nodes_[operands_ + n]);
    position_.assign(network_.labels.size(), kWhole);
  }

  BlockPlan plan(DType dtype) && {
    BlockPlan plan{
        .steps = {}, .tensors = static_cast<int>(nodes_.size()), .result = {}, .order = {}};
    plan.result = sort_result();
    std::vector<Step> steps(merges_.size());
    std::vector<std::string> lines(merges_.size());
    for (std::size_t n = merges_.size(); n-- > 0;) steps[n] = list_products(n, lines[n]);
    for (Step& step : steps) {
      step.dtype = merges_.size() == 1 && step.only_copies ? dtype : core::widened(dtype);
      append_step(plan, std::move(step));
    }
    if (plan.steps.back().dtype != dtype) append_conversion(plan, dtype);
    plan.order.path = planner::to_path(merges_, operands_);
    for (const std::string& line : lines) plan.order.report += line;
    plan.order.report += core::concat("in all: ", 2 * terms_, " flops");
    return plan;
  }

 private:
  void add_node(const planner::Merge& merge) {
    const Outline unit = unit_outline();
    const Outline& left = nodes_[merge.tensors[0]].outline;
    const Outline& right = merge.tensors.size() == 2 ? nodes_[merge.tensors[1]].outline : unit;
    const Pairing pairing(network_, left, right);
    Node node{{}, {{}, {}, KeyTable()}};
    node.outline = network_.within && &merge == &merges_.back()
                       ? join_within(network_, left, right, *network_.within, node.products)
                       : pairing.join(merge.kept, &node.products);
    node.work = pairing.work();
    node.blocks.assign(node.outline.keys.size(), KeyTable::kAbsent);
    // The left factor's labels come first, as a matrix product makes them.
    for (const int tensor : merge.tensors) {
      append_distinct(node.axes, nodes_[tensor].axes,
                      [&](IndexId index) { return core::contains(merge.kept, index); });
    }
    nodes_.push_back(std::move(node));
  }

  /// An intermediate has the layout that its own step makes most easily, unless the step that reads
  /// it is more work. Then its blocks lie as matrices for that one.
  void lay_out_inputs(const planner::Merge& merge, const Node& reader) {
    if (merge.tensors.size() == 1) return;
    for (const int side : {0, 1}) {
      const int tensor = merge.tensors[side];
      Node& input = nodes_[tensor];
      if (tensor < operands_ || input.work >= reader.work || input.axes.empty()) continue;
      const IndexSet own = input.outline.labels();
      const auto is_own = [&](IndexId index) { return core::contains(own, index); };
      const auto is_summed = [&](IndexId index) {
        return is_own(index) && !core::contains(merge.kept, index);
      };
      AxisLabels axes;
      if (is_summed(innermost_read_by(tensor))) append_distinct(axes, reader.axes, is_own);
      append_distinct(axes, nodes_[merge.tensors[1 - side]].axes, is_summed);
      append_distinct(axes, input.axes, is_summed);
      append_distinct(axes, reader.axes, is_own);
      input.axes = std::move(axes);
    }
  }

  /// The last label that an intermediate keeps of its larger input. If that stays innermost, its
  /// step need not transpose.
  [[nodiscard]] IndexId innermost_read_by(int tensor) const {
    const Node& node = nodes_[tensor];
    const int larger = std::ranges::max(merges_[tensor - operands_].tensors, {}, [&](int input) {
      return count_elements(network_, nodes_[input].outline);
    });
    AxisLabels kept;
    append_distinct(kept, nodes_[larger].axes,
                    [&](IndexId index) { return std::ranges::count(node.axes, index) > 0; });
    return kept.empty() ? node.axes.back() : kept.back();
  }

  /// Puts all its blocks in use, in the order of their keys.
  std::shared_ptr<const BlockPattern> sort_result() {
    Node& last = nodes_.back();
    Position position(network_.labels.size(), 0);
    std::vector<Dims> keys(last.outline.keys.size());
    for (std::int32_t key = 0; key < last.outline.keys.size(); ++key) {
      move_to(position, last.outline.cut, last.outline.keys[key]);
      for (const IndexId index : last.axes) keys[key].push_back(position[index]);
      last.used.push_back(key);
    }
    std::ranges::sort(last.used, [&](std::int32_t a, std::int32_t b) {
      return std::ranges::lexicographical_compare(keys[a], keys[b]);
    });
    std::vector<Dims> sorted;
    sorted.reserve(last.used.size());
    for (const std::int32_t key : last.used) sorted.push_back(std::move(keys[key]));
    Sections sections;
    Charges charges;
    for (const IndexId index : last.axes) {
      sections.push_back(network_.labels[index].sections);
      charges.push_back(network_.labels[index].charges);
    }
    return std::make_shared<const BlockPattern>(std::move(sections), std::move(charges),
                                                std::move(sorted));
  }

  /// The axes of the inputs as the step sees them.
  [[nodiscard]] std::vector<AxisLabels> views_of(const planner::Merge& merge,
                                                 const AxisLabels& output) const {
    std::vector<AxisLabels> views(merge.tensors.size());
    for (std::size_t n = 0; n < views.size(); ++n)
      append_distinct(views[n], nodes_[merge.tensors[n]].axes, [](IndexId) { return true; });
    if (views.size() == 1 && std::ranges::is_permutation(views[0], output)) views[0] = output;
    // With a sum of one term, an outer product is a matrix product.
    if (views.size() == 2 && views[0].size() + views[1].size() == output.size() &&
        output.size() <= api::ProductAxes::kMostInGroup) {
      for (AxisLabels& view : views) view.push_back(unit_label_);
    }
    return views;
  }

  /// For those blocks of one merge that are in use. `line` is for the report.
  Step list_products(std::size_t number, std::string& line) {
    const planner::Merge& merge = merges_[number];
    Node& node = nodes_[operands_ + number];
    const std::vector<AxisLabels> views = views_of(merge, node.axes);
    Step step = step_for(views, node.axes);
    step.output = operands_ + static_cast<int>(number);

    IndexSet cut = node.outline.cut;
    AxisLabels loops;
    for (const int tensor : merge.tensors) cut = core::union_of(cut, nodes_[tensor].outline.cut);
    std::vector<InputBuilder> inputs;
    for (std::size_t n = 0; n < views.size(); ++n) {
      inputs.emplace_back(network_, nodes_[merge.tensors[n]], merge.tensors[n], views[n], cut);
      append_distinct(loops, views[n], [](IndexId) { return true; });
    }
    const std::vector<BlockProduct> products = std::move(node.products);
    std::vector<std::int32_t> results(products.size());
    std::ranges::transform(products, results.begin(), &BlockProduct::result);
    const Buckets products_of(results, node.outline.keys.size());

    const double terms_before = terms_;
    for (const std::int32_t key : node.used) {
      runtime::check_interrupt();
      move_to(position_, node.outline.cut, node.outline.keys[key]);
      Destination destination{shape_at(network_, node.axes, position_), step.products.size()};
      for (const std::int32_t n : products_of[key]) {
        step.products.push_back(take_factors(inputs, products[n]));
        const double terms = volume_at(loops);
        double elements = volume_of(destination.shape);
        for (const AxisLabels& view : views) elements += volume_at(view);
        // A product that does little with each element is bound by memory.
        const double work = std::max(terms, tuning::kWorkOfElement * elements / 2);
        destination.work += work + api::tuning::kWorkOfGroupedCall;
        destination.most_work = std::max(destination.most_work, work);
        terms_ += terms;
      }
      destination.end = step.products.size();
      step.destinations.push_back(std::move(destination));
    }
    for (const IndexId index : cut) position_[index] = kWhole;
    for (InputBuilder& input : inputs) step.inputs.push_back(input.finish());
    line = core::concat(spell(views[0]), views.size() == 2 ? "," + spell(views[1]) : "", "->",
                        spell(node.axes), ": ",
                        core::counted(step.products.size(), "product", "products"), " into ",
                        core::counted(node.used.size(), "block", "blocks"), ", ",
                        2 * (terms_ - terms_before), " flops\n");
    return step;
  }

  /// Also moves to the product's sections.
  std::array<std::int32_t, 2> take_factors(std::span<InputBuilder> inputs,
                                           const BlockProduct& product) {
    std::array<std::int32_t, 2> factors = {product.left, product.right};
    for (std::size_t n = 0; n < inputs.size(); ++n)
      move_to(position_, inputs[n].outline().cut, inputs[n].outline().keys[factors[n]]);
    for (std::size_t n = 0; n < inputs.size(); ++n)
      factors[n] = inputs[n].take(factors[n], position_);
    return factors;
  }

  [[nodiscard]] double volume_at(const AxisLabels& axes) const {
    return volume_of(shape_at(network_, axes, position_));
  }

  [[nodiscard]] std::string spell(const AxisLabels& axes) const {
    std::string text;
    for (const IndexId index : axes) {
      const std::string& name = network_.labels[index].name;
      text += name.size() > 1 && name[0] > 0 ? "[" + name + "]" : name;
    }
    return text;
  }

  BlockNetwork network_;
  std::vector<planner::Merge> merges_;
  int operands_;
  IndexId unit_label_;
  std::vector<Node> nodes_;
  Position position_;
  double terms_ = 0;
};

void refuse_options(const Options& options) {
  const auto& [out, dtype, order, casting, optimize, strict, memory_limit, slices, strip_exponent,
               tune, types] = options;
  const auto refuse = [](bool is_set, std::string_view name) {
    if (is_set)
      core::fail(ErrorCode::invalid_argument, "the option '", name, "' is not for block tensors");
  };
  refuse(out.has_value(), "out");
  refuse(memory_limit.has_value(), "memory_limit");
  refuse(!slices.empty(), "slices");
  refuse(strip_exponent, "strip_exponent");
  refuse(tune, "tune");
  if (order != Order::K && order != Order::C) {
    core::fail(ErrorCode::invalid_argument,
               "the option 'order' must be 'K' or 'C' for block tensors, whose results have "
               "row-major blocks");
  }
}

/// The dense einsum's rules on types and paths, which do not depend on sizes.
api::Checked check_as_dense(const language::Subscripts& subscripts,
                            std::span<const BlockOperand> operands, const Options& options) {
  std::vector<Tensor> stand_ins;
  stand_ins.reserve(operands.size());
  const auto add = [&](const auto& tensor) {
    Dims shape = tensor.shape();
    std::ranges::fill(shape, 1);
    stand_ins.push_back(Tensor::placeholder(shape, tensor.dtype()));
  };
  for (const BlockOperand& operand : operands) std::visit(add, operand);
  return api::check_einsum(subscripts, exec::Call(stand_ins), options);
}

std::optional<Path> given_path(const core::Program& einsum) {
  for (const core::Term& term : einsum.terms) {
    if (const auto* product = std::get_if<core::Product>(&term)) return product->order;
  }
  return std::nullopt;
}

}  // namespace

std::size_t BlockPlan::bytes() const {
  std::size_t total = result->keys.size() * sizeof(Dims) + result->bytes.size();
  for (const Step& step : steps) {
    total += sizeof step + step.destinations.size() * sizeof(Destination) +
             step.products.size() * sizeof step.products[0];
    for (const StepInput& input : step.inputs) total += input.pieces.size() * sizeof(Piece);
  }
  return total + order.report.size();
}

BlockPlan plan_blocks(const language::Subscripts& subscripts,
                      std::span<const BlockOperand> operands, const Options& options,
                      const BlockTensor* within) {
  refuse_options(options);
  BlockNetwork network(subscripts, operands, options.strict, within);
  const api::Checked checked = check_as_dense(subscripts, operands, options);
  const auto* const search = std::get_if<std::string>(&options.optimize);
  std::vector<planner::Merge> merges = choose_order(
      network, given_path(checked.program), search != nullptr ? std::string_view(*search) : "auto");
  return BlockPlanner(std::move(network), std::move(merges)).plan(checked.compute);
}

}  // namespace einsmith::sparse::blocks
