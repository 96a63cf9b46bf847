#include "planner/emit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/dtype_traits.h"
#include "core/message.h"
#include "core/strides.h"
#include "planner/arena.h"

namespace einsmith::planner {
namespace {

// More terms than this are added up in double precision, so that a long sum does not stall.
constexpr std::int64_t kMostSinglePrecisionTerms = 64;

/// An array that has its place.
struct Stored {
  Array array;
  std::size_t depth = 0;  // of the loops around its block; along deeper ones it is whole
  int source = -1;        // as in `PlannedStep::sources`
};

/// The loops of one list of cuts: those that the output has, and within them a sum over the rest.
struct Nest {
  Stored output;
  std::size_t outer_depth = 0;
  bool is_summed = false;
  Stored total;
};

class Emitter {
 public:
  Emitter(const Tree& tree, const Nesting& nesting, std::span<const IndexOrder> layouts,
          int threads, Plan& plan)
      : tree_(tree),
        nesting_(nesting),
        layouts_(layouts),
        threads_(threads),
        plan_(plan),
        stored_(tree.nodes.size() - tree.arguments.size()) {}

  void run(const Array& result) {
    const int root = tree_.root();
    const int first_cut = add_cuts(nesting_.slices);
    plan_.slice_cuts = static_cast<int>(nesting_.slices.size());
    add_intermediates(/*hoisted=*/true);

    const bool is_sliced = !nesting_.slices.empty() || tree_.strips_exponent;
    const bool is_held_back = writes_before_last_read();
    if (!is_sliced) add_intermediates(/*hoisted=*/false);
    if (!is_held_back) add_zero_fill();
    Stored output = is_held_back ? reserve(layouts_[root], tree_.compute) : Stored{result};
    if (is_sliced) {
      Nest nest = open(first_cut, std::move(output), /*is_tiled=*/false);
      add_intermediates(/*hoisted=*/false);
      Stored term = target(nest);
      add_node(root, term);
      output = close(std::move(nest), term);
    } else {
      add_node(root, output);
    }
    if (is_held_back) {
      add_zero_fill();
      Stored destination{result};
      add_step({&output}, destination);
    }
    plan_.workspace_bytes = arena_.peak_bytes();
  }

 private:
  struct OpenLoop {
    int number;
    std::vector<Stored> read;  // from outside; their room is free once the loop has ended
  };

  /// Whether the result must wait in the workspace until the arguments have been read.
  [[nodiscard]] bool writes_before_last_read() const {
    if (!tree_.result_overlaps_arguments) return false;
    if (!nesting_.slices.empty()) {
      return tree_.zero_fill || std::ranges::any_of(nesting_.slices, [&](const Cut& cut) {
               return tree_.result.has(cut.index);
             });
    }
    return std::ranges::any_of(tree_.nodes.back().inputs,
                               [&](int input) { return tree_.is_argument(input); });
  }

  void add_zero_fill() {
    if (tree_.zero_fill) add_item(plan_.steps, *tree_.zero_fill, false);
  }

  template <class Entry>
  int add_item(std::vector<Entry>& entries, Entry entry, bool is_loop) {
    entries.push_back(std::move(entry));
    const int number = static_cast<int>(entries.size()) - 1;
    (open_.empty() ? plan_.body : plan_.loops[open_.back().number].body)
        .push_back({is_loop, number});
    return number;
  }

  int add_cuts(std::span<const Cut> cuts) {
    const int first = static_cast<int>(plan_.cuts.size());
    for (const Cut& cut : cuts) {
      plan_.cuts.push_back(cut);
      plan_.cut_labels.push_back(tree_.indices[cut.index].name);
    }
    return first;
  }

  void add_intermediates(bool hoisted) {
    for (int node = tree_.first_step(); node < tree_.root(); ++node) {
      if (nesting_.is_hoisted(node) != hoisted || nesting_.is_inside_group(node)) continue;
      add_node(node, stored(node) = reserve(layouts_[node], tree_.compute));
    }
  }

  /// With its whole group, if it has one.
  void add_node(int node, Stored& output) {
    const Group* group = nesting_.group_of(node);
    if (group == nullptr) return add_step_of(node, output);
    Nest nest = open(add_cuts(group->cuts), std::move(output), /*is_tiled=*/true);
    for (const int member : group->nodes) {
      if (member == node) break;
      add_step_of(member, stored(member) = reserve(layouts_[member], tree_.compute));
    }
    Stored term = target(nest);
    add_step_of(node, term);
    output = close(std::move(nest), term);
  }

  /// Opens loops over the plan's cuts from `first_cut` on.
  Nest open(int first_cut, Stored output, bool is_tiled) {
    std::vector<int> kept;
    std::vector<int> summed;
    const int end = is_tiled ? static_cast<int>(plan_.cuts.size()) : plan_.slice_cuts;
    for (int cut = first_cut; cut < end; ++cut) {
      (output.array.has(plan_.cuts[cut].index) ? kept : summed).push_back(cut);
    }
    Nest nest{std::move(output), open_.size(), !summed.empty() || tree_.strips_exponent};
    const bool shares_sum = is_tiled && kept.empty();
    if (!kept.empty()) open_loop({.cuts = std::move(kept)}, is_tiled);
    if (!nest.is_summed) return nest;

    const std::int64_t terms = count_rounds(summed);
    const std::int64_t shares = shares_sum ? std::min<std::int64_t>(threads_, terms) : 1;
    const DType type = terms > kMostSinglePrecisionTerms ? core::in_double_precision(tree_.compute)
                                                         : tree_.compute;
    nest.total = reserve(nest.output.array.memory_order(), type, shares);
    Array& total = nest.total.array;
    total.expression = total.expression.as(tree_.compute);
    const Loop::Sum sum{
        .total = total.place,
        .total_type = type,
        .elements = static_cast<std::int64_t>(total.size()) / shares,
        .bytes_between_totals = shares > 1 ? total.axes[0].stride * size_of(type) : 0};
    open_loop({.cuts = std::move(summed), .sum = sum}, shares_sum);
    return nest;
  }

  /// What the last step within the nest writes.
  Stored target(const Nest& nest) {
    return nest.is_summed ? reserve(nest.output.array.memory_order(), tree_.compute) : nest.output;
  }

  /// Returns the nest's output.
  Stored close(Nest nest, const Stored& term) {
    nest.output.source = term.source;
    if (std::optional<Loop::Sum>& sum = plan_.loops[open_.back().number].sum) {
      sum->term = term.array.place;
      sum->closing_step = static_cast<int>(plan_.steps.size());
      release(term);
      close_loop();
      nest.total.source = term.source;
      add_step({&nest.total}, nest.output);
    }
    if (open_.size() > nest.outer_depth) close_loop();
    return std::move(nest.output);
  }

  [[nodiscard]] std::int64_t count_rounds(const std::vector<int>& cuts) const {
    std::int64_t count = 1;
    for (const int cut : cuts) {
      if (__builtin_mul_overflow(count, plan_.cuts[cut].count(), &count)) {
        core::fail(ErrorCode::limit, "a step would run more often than 63 bits can count");
      }
    }
    return count;
  }

  /// With `has_tiles`, threads share its rounds, and each has its own room for what they make.
  void open_loop(Loop loop, bool has_tiles) {
    if (has_tiles) {
      loop.threads = static_cast<int>(std::min<std::int64_t>(threads_, count_rounds(loop.cuts)));
      tile_arena_.emplace();
      tile_depth_ = open_.size();
      first_tiled_step_ = plan_.steps.size();
    }
    open_.push_back({add_item(plan_.loops, std::move(loop), true)});
  }

  void close_loop() {
    const OpenLoop ended = std::move(open_.back());
    open_.pop_back();
    if (tile_arena_ && tile_depth_ == open_.size()) {
      Loop& loop = plan_.loops[ended.number];
      loop.tile_bytes = tile_arena_->peak_bytes();
      tile_arena_.reset();
      loop.tiles_offset = arena_.reserve(
          core::dense_bytes("the threads' tiles", {loop.threads, loop.tile_bytes}, DType::u8));
      for (std::size_t n = first_tiled_step_; n < plan_.steps.size(); ++n) {
        plan_.steps[n].workspace_bytes = arena_.used_bytes();
      }
      arena_.release(loop.tiles_offset);
    }
    for (const Stored& input : ended.read) release(input);
  }

  /// The cuts of the open loops, from this depth on.
  [[nodiscard]] std::vector<int> cuts_from(std::size_t depth) const {
    std::vector<int> cuts;
    for (; depth < open_.size(); ++depth) {
      const std::vector<int>& more = plan_.loops[open_[depth].number].cuts;
      cuts.insert(cuts.end(), more.begin(), more.end());
    }
    return cuts;
  }

  /// Room for one block of the open loops. Several `shares` lie along one more axis.
  Stored reserve(const IndexOrder& order, DType dtype, std::int64_t shares = 1) {
    std::vector<Array::Axis> axes = axes_of(order, tree_.indices);
    for (const int cut : cuts_from(0)) narrow(axes, {&plan_.cuts[cut], 1});
    Array array = dense_array(std::move(axes), dtype);
    std::int64_t bytes = size_of(dtype);
    for (const Array::Axis& axis : array.axes) bytes *= axis.extent;
    if (shares > 1) {
      const std::int64_t stride = whole_lines(bytes) / size_of(dtype);
      array.axes.insert(array.axes.begin(), {share_index(), shares, stride});
      bytes = core::dense_bytes("the threads' sums", {shares, stride}, dtype);
    }
    array.place = tile_arena_ ? Place{Place::Kind::tile, tile_arena_->reserve(bytes)}
                              : Place{Place::Kind::workspace, arena_.reserve(bytes)};
    return {std::move(array), open_.size()};
  }

  /// Each intermediate has one reader, so its room is free when that has run for the last time.
  void release(const Stored& stored) {
    const Place& place = stored.array.place;
    if (place.kind == Place::Kind::argument) return;
    if (stored.depth < open_.size()) {
      open_.back().read.push_back(stored);
    } else {
      (place.kind == Place::Kind::tile && tile_arena_ ? *tile_arena_ : arena_)
          .release(place.position);
    }
  }

  /// The block that a step within the open loops sees.
  [[nodiscard]] Array block_of(const Array& whole, std::size_t depth) const {
    Array array = whole;
    for (const int number : cuts_from(depth)) {
      const Cut& cut = plan_.cuts[number];
      const Array::Axis* axis = array.find(cut.index);
      if (axis == nullptr) continue;
      array.place.shifts.push_back({number, axis->stride * cut.block * size_of(array.dtype)});
      narrow(array.axes, {&cut, 1});
    }
    return array;
  }

  void add_step_of(int node, Stored& output) {
    std::array<Stored, 2> arguments;
    std::array<const Stored*, 2> inputs{};
    for (std::size_t n = 0; const int input : tree_.nodes[node].inputs) {
      if (tree_.is_argument(input)) arguments[n] = {tree_.arguments[input], 0, input};
      inputs[n] = tree_.is_argument(input) ? &arguments[n] : &stored(input);
      ++n;
    }
    add_step(inputs, output);
    if (tree_.strips_exponent) {
      plan_.steps.back().stripped_elements = static_cast<std::int64_t>(output.array.size());
    }
  }

  /// The second input may be null.
  void add_step(const std::array<const Stored*, 2>& sources, Stored& destination) {
    PlannedStep planned{.on_one_thread = tile_arena_.has_value(),
                        .cuts = cuts_from(0),
                        .workspace_bytes = arena_.used_bytes()};
    destination.source = tree_.first_step() + static_cast<int>(plan_.steps.size());
    const Array output = block_of(destination.array, destination.depth);
    std::vector<Array> inputs;
    inputs.reserve(sources.size());
    for (const Stored* source : sources) {
      if (source == nullptr) continue;
      inputs.push_back(block_of(source->array, source->depth));
      planned.inputs.push_back(inputs.back().place);
      planned.sources.push_back(source->source);
      release(*source);
    }
    planned.output = output.place;
    planned.step = make_step(inputs, output, tree_.combine, tree_.reduction);
    const std::vector<Array::Axis> loops = loops_of(inputs, output);
    for (const int cut : planned.cuts) {
      const auto loop = std::ranges::find(loops, plan_.cuts[cut].index, &Array::Axis::index);
      if (loop == loops.end() || !plan_.cuts[cut].is_ragged()) continue;
      planned.edges.push_back({cut, static_cast<int>(loop - loops.begin())});
    }
    planned.runs = count_rounds(planned.cuts);
    describe(planned, inputs, output, loops);
    add_item(plan_.steps, std::move(planned), false);
  }

  void describe(PlannedStep& planned, std::span<const Array> inputs, const Array& output,
                std::span<const Array::Axis> loops) const {
    const auto in_all_runs = [&](std::span<const Array::Axis> axes) {
      double volume = volume_of(axes);
      for (const int number : planned.cuts) {
        const Cut& cut = plan_.cuts[number];
        const bool is_cut = std::ranges::find(axes, cut.index, &Array::Axis::index) != axes.end();
        volume = is_cut ? volume / cut.block * cut.extent : volume * cut.count();
      }
      return volume;
    };
    const auto reduced = loops.subspan(output.axes.size());
    const bool complex = core::is_complex(tree_.compute);
    if (inputs.size() == 2) {
      planned.flops = (complex ? 8 : 2) * in_all_runs(loops);
    } else if (!reduced.empty()) {
      planned.flops = (complex ? 2 : 1) * in_all_runs(loops);
    }
    planned.bytes = in_all_runs(output.axes) * size_of(output.dtype);

    std::string& text = planned.formula;
    spell(text, output, tree_.first_step() + static_cast<int>(plan_.steps.size()));
    text += " = ";
    if (!reduced.empty()) spell(text += "sum", reduced) += "(";
    for (std::size_t n = 0; n < inputs.size(); ++n) {
      planned.bytes += in_all_runs(inputs[n].axes) * size_of(inputs[n].dtype);
      spell(text += n > 0 ? " * " : "", inputs[n], planned.sources[n]);
    }
    if (!reduced.empty()) text += ")";
  }

  void spell(std::string& text, const Array& array, int source) const {
    text += array.name.empty() ? core::concat("t", source - tree_.first_step()) : array.name;
    spell(text, array.axes);
  }

  std::string& spell(std::string& text, std::span<const Array::Axis> axes) const {
    text += '[';
    for (const Array::Axis& axis : axes) {
      if (&axis != axes.data()) text += ',';
      text +=
          axis.index == share_index() ? std::string_view("thread") : tree_.indices[axis.index].name;
    }
    return text += ']';
  }

  /// Not one of the program's.
  [[nodiscard]] core::IndexId share_index() const { return static_cast<int>(tree_.indices.size()); }
  Stored& stored(int node) { return stored_[node - tree_.first_step()]; }

  const Tree& tree_;
  const Nesting& nesting_;
  std::span<const IndexOrder> layouts_;
  int threads_;
  Plan& plan_;
  std::vector<Stored> stored_;
  std::vector<OpenLoop> open_;
  Arena arena_;
  std::optional<Arena> tile_arena_;  // while a group's loops are open
  std::size_t tile_depth_ = 0;
  std::size_t first_tiled_step_ = 0;
};

}  // namespace

void emit(const Tree& tree, const Nesting& nesting, std::span<const IndexOrder> layouts,
          const Array& result, int threads, Plan& plan) {
  Emitter(tree, nesting, layouts, threads, plan).run(result);
}

}  // namespace einsmith::planner
