#include "planner/emit/emit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "core/dtype_traits.h"
#include "core/message.h"
#include "core/strides.h"
#include "planner/emit/arena.h"
#include "planner/emit/cold.h"
#include "planner/emit/describe.h"
#include "planner/emit/grid_steps.h"
#include "planner/emit/joins.h"
#include "planner/tuning.h"
#include "runtime/interrupt.h"

namespace einsmith::planner {
namespace {

/// An array that has its place.
struct Stored {
  Array array;
  std::size_t depth = 0;  // of the loops around its block; along deeper ones it is whole
  int source = -1;        // as in `PlannedStep::sources`
  int readers = 1;        // that have yet to run
  bool owns_room = true;  // else it lies in that of another
};

/// What a step within a nest writes, and what outlasts it.
struct Outlet {
  int node;
  Stored* output;
  bool is_summed = false;
  Stored term;
  Stored total;
  RunningTotal running;
  const Tiles* tiles = nullptr;  // of its step, in a group with halos
};

/// The loops of one list of cuts: those that the outputs have, and within them a sum over the rest.
struct Nest {
  std::vector<Outlet> outlets;
  std::size_t outer_depth = 0;

  /// Null if that step has none.
  Outlet* find(int node) {
    const auto found = std::ranges::find(outlets, node, &Outlet::node);
    return found == outlets.end() ? nullptr : &*found;
  }
};

class Emitter {
 public:
  Emitter(const Graph& graph, const Nesting& nesting, std::span<const IndexOrder> layouts,
          int threads, Plan& plan, const std::map<int, TriangularStep>& triangular)
      : graph_(graph),
        nesting_(nesting),
        layouts_(layouts),
        threads_(threads),
        plan_(plan),
        triangular_(triangular),
        stored_(graph.nodes.size() - graph.arguments.size()) {}

  void run() {
    std::vector<int> first_cuts;
    for (const std::vector<Cut>& cuts : nesting_.slices) first_cuts.push_back(add_cuts(cuts));
    plan_.slice_cuts = static_cast<int>(plan_.cuts.size());
    plan_.steps.reserve(stored_.size());
    for (int node = graph_.first_step(); node <= graph_.root(); ++node) {
      const std::span<const Cut> slices = nesting_.slices_of(graph_, node);
      if (slices.empty()) {
        add_node(node);
      } else if (const int sum = graph_.nodes[node].sliced_sum;
                 node == graph_.sliced_sums[sum].last) {
        add_sliced_sum(graph_.sliced_sums[sum], first_cuts[sum], static_cast<int>(slices.size()));
      }
    }
    mark_cold_arguments(plan_.steps);
    const bool displaces = std::ranges::any_of(graph_.arguments, &Array::table_bytes);
    plan_.workspace_bytes = arena_.peak_bytes() + (displaces ? kBytesBeyondDisplacements : 0);
  }

 private:
  struct OpenLoop {
    int number;
    std::vector<Stored> read;  // from outside; their room is free once the loop has ended
  };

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
      plan_.cut_labels.push_back(graph_.indices[cut.index].name);
    }
    return first;
  }

  void add_sliced_sum(const Graph::SlicedSum& sum, int first_cut, int cuts) {
    std::vector<Outlet> outlets;
    for (int node = sum.first; node <= sum.last; ++node) {
      if (nesting_.is_hoisted(node)) add_node(node);
    }
    for (int node = sum.first; node <= sum.last; ++node) {
      if (graph_.nodes[node].is_total) outlets.push_back({node, &(stored(node) = place(node))});
    }
    const std::size_t outermost = plan_.loops.size();
    slices_ = open(first_cut, first_cut + cuts, std::move(outlets), /*is_tiled=*/false);
    if (!plan_.loops[outermost].is_summed) add_fills(plan_.loops[outermost]);
    for (int node = sum.first; node <= sum.last; ++node) {
      if (!nesting_.is_hoisted(node)) add_node(node);
    }
    Nest ended = std::exchange(slices_, {});
    close(ended);
  }

  /// A slice that runs alone writes only its own block of each total.
  void add_fills(CutLoop& loop) {
    for (const Outlet& outlet : slices_.outlets) {
      const Array& array = outlet.output->array;
      const core::Op op = graph_.nodes[outlet.node].computation.reduction;
      const Computation fill{.combine = core::Expression::neutral(op, array.dtype),
                             .write = core::Expression::identity(array.dtype)};
      loop.joins.push_back(static_cast<int>(plan_.joins.size()));
      plan_.joins.push_back(
          {Join::When::before_lone_slice, make_step({}, array, fill), {}, array.place});
    }
  }

  /// Room for a node's array, unless it is a result.
  Stored place(int node) {
    if (const Array* result = graph_.result_of(node)) return {*result};
    IndexOrder order = layouts_[node];
    if (graph_.holds_exponents(node)) {
      const std::span<const Cut> slices = nesting_.slices_of(graph_, node);
      std::erase_if(order, [&](core::IndexId index) {
        return std::ranges::count(slices, index, &Cut::index) == 0;
      });
    }
    Stored room = reserve(order, graph_.dtype_of(node));
    room.readers = graph_.nodes[node].readers;
    room.array.name = graph_.nodes[node].name;
    return room;
  }

  /// What a step writes within the slices, or where there are none.
  Stored& output_of(int node) {
    Outlet* const outlet = slices_.find(node);
    return outlet != nullptr ? target(*outlet) : stored(node) = place(node);
  }

  /// Whether a step makes only one slice's term, so that its epilogue waits for the total.
  [[nodiscard]] bool makes_term_of_slices(int node) {
    const Outlet* const outlet = slices_.find(node);
    return outlet != nullptr && outlet->is_summed;
  }

  /// A group runs in the place of its last step.
  void add_node(int node) {
    if (triangular_.contains(node)) return add_triangular(node, triangular_.at(node));
    const Group* group = nesting_.group_of(node);
    if (group == nullptr) return add_step_of(node, output_of(node));
    if (group->nodes.back() != node) return;
    if (group->grid) return add_grid(*group, *group->grid);
    std::vector<Outlet> outlets;
    for (const int member : group->nodes) {
      if (group->hides(graph_, member)) continue;
      outlets.push_back({.node = member, .output = &output_of(member)});
      if (const Halo* halo = group->halo_of(member)) outlets.back().tiles = &halo->made;
    }
    const int first_cut = first_tile_cut_ = add_cuts(group->cuts);
    Nest nest =
        open(first_cut, static_cast<int>(plan_.cuts.size()), std::move(outlets), /*is_tiled=*/true);
    if (group->is_over_rows) plan_.loops.back().is_over_rows = true;
    if (group->band) open_band(*group->band, first_cut);
    std::map<int, Stored> copied;
    for (const int member : group->nodes) {
      const Halo* halo = group->halo_of(member);
      tiles_ = halo != nullptr ? &halo->made : nullptr;
      if (halo != nullptr && halo->copied) {
        copied[member] = add_copied_step(*group, member, *halo->copied);
        continue;
      }
      Outlet* const outlet = nest.find(member);
      Stored& output = outlet != nullptr ? target(*outlet) : stored(member) = place(member);
      if (group->band && outlet != nullptr && output.array.has(group->band->columns))
        fill_beside_band(member, output);
      add_step_of(member, output, outlet);
    }
    close(nest);
    tiles_ = nullptr;
    for (auto& [member, whole] : copied) stored(member) = std::move(whole);
  }

  void add_triangular(int node, const TriangularStep& triangle) {
    const Graph::Node& step = graph_.nodes[node];
    Stored& output = output_of(node);
    if (!triangle.is_parted) {
      add_step_of(node, output);
      plan_.steps.back().flops *= triangle.share;
      return;
    }
    Computation epilogue = step.computation.only_write();
    Stored sums = {.array = output.array, .depth = output.depth, .owns_room = false};
    if (holds_its_sums(step)) {
      epilogue.is_in_place = true;
    } else {
      sums = reserve(output.array.memory_order(), epilogue.combine.dtype());
    }
    const std::span<const int> inputs = step.inputs;
    add_step_on({}, inputs.first(inputs.size() - epilogue.write_auxiliaries), sums,
                step.computation.before_write());
    plan_.steps.back().flops *= triangle.share;
    add_step_on({&sums, 1}, inputs.last(epilogue.write_auxiliaries), output, epilogue);
  }

  /// The group reads the member's tile, and later steps its whole array, which this returns.
  Stored add_copied_step(const Group& group, int member, const Tiles& copied) {
    Stored whole = stored(member);
    Stored& tile = stored(member) = reserve(whole.array.memory_order(), whole.array.dtype);
    tile.array.name = whole.array.name;
    for (const int node : group.nodes) {
      for (const int input : graph_.nodes[node].inputs)
        tile.readers += graph_.owner_of(input) == member ? 1 : 0;
    }
    whole.readers -= tile.readers - 1;
    add_step_of(member, tile);
    tiles_ = &copied;
    const core::Expression same = core::Expression::identity(whole.array.dtype);
    add_step(std::array{&tile}, whole, {.reads = {{same}}, .combine = same, .write = same});
    return whole;
  }

  /// One of the plan's cuts, as the step that is being added has it.
  [[nodiscard]] const Cut& own_cut(int number) const {
    return tiles_ != nullptr ? tiles_->cuts[number - first_tile_cut_] : plan_.cuts[number];
  }

  [[nodiscard]] Tiles::Pace own_pace(int number) const {
    return tiles_ != nullptr ? tiles_->paces[number - first_tile_cut_]
                             : Tiles::Pace{0, plan_.cuts[number].block};
  }

  [[nodiscard]] BoundMask bind_mask(const TileMask& mask, std::span<const int> scalars) const {
    BoundMask bound{mask};
    for (const int node : scalars) {
      bound.scalars.push_back(graph_.arguments[node].place);
      bound.scalar_types.push_back(graph_.arguments[node].dtype);
    }
    return bound;
  }

  void open_band(const Band& band, int first_cut) {
    const auto rows = static_cast<int>(std::ranges::find(plan_.cuts.begin() + first_cut,
                                                         plan_.cuts.end(), band.rows, &Cut::index) -
                                       plan_.cuts.begin());
    const int columns = add_cuts(std::array{Cut{band.columns, band.widths.back(), 1}});
    plan_.loops.back().band = {bind_mask(band.mask, band.scalars), rows, columns, band.widths};
  }

  /// A term that has the columns is neutral outside the band.
  void fill_beside_band(int node, Stored& term) {
    const DType dtype = term.array.dtype;
    std::optional<BandLoop> band = std::exchange(plan_.loops.back().band, {});
    add_step({}, term,
             {.combine = core::Expression::neutral(graph_.nodes[node].computation.reduction, dtype),
              .write = core::Expression::identity(dtype)});
    plan_.loops.back().band = std::move(band);
  }

  /// Moves a step's arrays to the band's start, if it has the columns.
  void follow_band(BandLoop& band, std::span<const Array> inputs, const Array& output,
                   std::span<const Array::Axis> loops, PlannedStep& planned) const {
    const core::IndexId columns = plan_.cuts[band.columns].index;
    const auto loop = std::ranges::find(loops, columns, &Array::Axis::index);
    if (loop == loops.end()) return;
    band.steps.push_back(
        {static_cast<int>(plan_.steps.size()), static_cast<int>(loop - loops.begin())});
    for (std::size_t n = 0; n <= inputs.size(); ++n) {
      const Array& array = n < inputs.size() ? inputs[n] : output;
      const Array::Axis* axis = array.find(columns);
      if (axis == nullptr) continue;
      const int size = array.place.kind == Place::Kind::positions ? 1 : size_of(array.dtype);
      (n < inputs.size() ? planned.inputs[n] : planned.output)
          .shifts.push_back({band.columns, axis->stride * size});
    }
    const std::vector<std::optional<Interval>> unknown(band.mask.scalars.size());
    const double share = share_of_band(band.mask.mask, plan_.cuts[band.rows], band.widths, unknown,
                                       tuning::kRowsSampledToReport);
    planned.flops *= share;
    planned.bytes *= share;
  }

  /// The arrays that outlast its tiles have their room from its start to its end.
  void add_grid(const Group& group, const Grid& grid) {
    const GridSteps steps = list_grid_steps(graph_, grid, layouts_);
    for (const int node : group.nodes) {
      if (!group.hides(graph_, node)) stored(node) = place(node);
    }
    std::map<int, Stored> scratch;
    for (int array = graph_.root(); const auto& [order, dtype, is_tile] : steps.scratch) {
      ++array;
      if (!is_tile) scratch[array] = reserve(order, dtype);
    }
    add_entries(grid, steps, steps.before, scratch);
    add_grid_loop(group, grid, steps, scratch);
    add_entries(grid, steps, steps.after, scratch);
    for (const auto& [array, room] : scratch) release(room);
    for (const int node : group.nodes) {
      for (const int input : graph_.nodes[node].inputs) {
        const int array = graph_.owner_of(input);
        if (graph_.is_argument(array) || nesting_.is_inside_group(graph_, array)) continue;
        if (--stored(array).readers == 0) release(stored(array));
      }
    }
  }

  void add_grid_loop(const Group& group, const Grid& grid, const GridSteps& steps,
                     std::map<int, Stored>& scratch) {
    GridLoop made{.mask = bind_mask(grid.mask, grid.scalars),
                  .shared_cuts = grid.shared_cuts,
                  .row_classes = grid.row_classes,
                  .phases = grid.phases};
    CutLoop loop;
    for (int cut = add_cuts(group.cuts); cut < std::ssize(plan_.cuts); ++cut)
      loop.cuts.push_back(cut);
    open_loop(std::move(loop), /*has_tiles=*/true);
    const std::span<const Cut> pair = std::span(group.cuts).last(2);
    const std::vector<std::optional<Interval>> unknown(grid.scalars.size());
    const std::array tiles =
        TileSorter(grid.mask, pair[0], pair[1], unknown).count(tuning::kRowsSampledToReport);
    for (int kind = 0; kind < kTileKinds; ++kind) {
      add_entries(grid, steps, steps.tiles[kind], scratch);
      made.bodies[kind] = std::exchange(plan_.loops.back().body, {});
      const double share = tiles[kind] / count_blocks(pair);
      for (const Item& item : made.bodies[kind]) {
        PlannedStep& planned = plan_.steps[item.number];
        planned.runs = std::llround(static_cast<double>(planned.runs) * share);
        planned.flops *= share;
        planned.bytes *= share;
      }
    }
    plan_.loops.back().grid = std::move(made);
    close_loop();
  }

  /// A tile has its room from the entry that writes it to the last that reads it.
  void add_entries(const Grid& grid, const GridSteps& steps,
                   std::span<const GridSteps::Entry> entries, std::map<int, Stored>& scratch) {
    std::map<int, Stored> tiles;
    const auto room_of = [&](int array) -> Stored& {
      if (tiles.contains(array)) return tiles[array];
      return array > graph_.root() ? scratch.at(array) : stored(array);
    };
    for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
      const int output = entry->output;
      if (output > graph_.root() && !scratch.contains(output)) {
        const GridSteps::Scratch& own = steps.scratch[output - graph_.nodes.size()];
        tiles[output] = reserve(own.order, own.dtype);
      } else if (output <= graph_.root() && grid.find(output)->role == Grid::Role::hidden) {
        tiles[output] = place(output);
      }
      if (tiles.contains(output)) {
        tiles[output].readers = 0;
        for (const GridSteps::Entry& later : std::span(entry + 1, entries.end()))
          tiles[output].readers += static_cast<int>(std::ranges::count(later.inputs, output));
      }
      std::array<Stored, kMostInputs> borrowed;
      std::vector<Stored*> inputs;
      for (const int input : entry->inputs) {
        Stored& own = borrowed[inputs.size()] =
            input < graph_.first_step() ? argument_for(input) : room_of(input);
        own.owns_room = false;
        inputs.push_back(tiles.contains(input) ? &tiles[input] : &own);
      }
      add_step(inputs, room_of(output), entry->computation);
      plan_.steps.back().step.joins_parts = entry->joins_parts;
    }
  }

  /// Opens loops over some of the plan's cuts.
  Nest open(int first_cut, int end_cut, std::vector<Outlet> outlets, bool is_tiled) {
    std::vector<int> kept;
    std::vector<int> summed;
    for (int cut = first_cut; cut < end_cut; ++cut) {
      bool is_summed = false;
      for (Outlet& outlet : outlets) {
        tiles_ = outlet.tiles;
        if (!outlet.output->array.has(own_cut(cut).index)) is_summed = outlet.is_summed = true;
      }
      (is_summed ? summed : kept).push_back(cut);
    }
    Nest nest{std::move(outlets), open_.size()};
    const bool shares_sum = is_tiled && kept.empty();
    if (!kept.empty()) open_loop({.cuts = std::move(kept)}, is_tiled);
    if (summed.empty()) return nest;

    const std::int64_t terms = count_rounds(summed);
    const std::int64_t shares = shares_sum ? std::min<std::int64_t>(threads_, terms) : 1;
    for (Outlet& outlet : nest.outlets) {
      tiles_ = outlet.tiles;
      if (outlet.is_summed) start_total(outlet, terms, shares);
    }
    open_loop({.cuts = std::move(summed), .is_summed = true}, shares_sum);
    return nest;
  }

  /// A long sum gets twice the precision: single becomes double, and double is compensated.
  void start_total(Outlet& outlet, std::int64_t terms, std::int64_t shares) {
    const Computation& computation = graph_.nodes[outlet.node].computation;
    const DType compute = computation.combine.dtype();
    const bool is_long = computation.reduction == core::Op::add && core::is_inexact(compute) &&
                         terms > (graph_.is_matrix_product(graph_.nodes[outlet.node])
                                      ? tuning::kMostPlainTermsOfProduct
                                      : 2);
    const DType type = is_long ? core::in_double_precision(compute) : compute;
    const int parts = computation.state_parts();
    // The closing step takes each compensation for one more total.
    const int planes = is_long && type == compute ? 2 : parts;
    const int in_share = parts > 1 ? 2 * parts : planes;
    outlet.total = reserve(outlet.output->array.memory_order(), type, shares * in_share);
    const Array& total = outlet.total.array;
    const std::int64_t pitch = shares * in_share > 1 ? total.axes[0].stride : 0;
    outlet.running = {.op = computation.reduction,
                      .elements = static_cast<std::int64_t>(total.size()) / (shares * in_share),
                      .term_type = compute,
                      .total = total.place,
                      .total_type = type,
                      .planes = planes,
                      .pitch = pitch};
    if (shares > 1) {
      outlet.running.total.shifts.push_back(
          {Place::Shift::kShare, in_share * pitch * size_of(type)});
    }
  }

  /// What its step writes within the nest.
  Stored& target(Outlet& outlet) {
    if (!outlet.is_summed) return *outlet.output;
    RunningTotal& running = outlet.running;
    if (graph_.nodes[outlet.node].computation.state_parts() == 1) {
      outlet.term = reserve(outlet.output->array.memory_order(), running.term_type);
    } else {
      outlet.term = {.array = outlet.total.array, .depth = open_.size(), .owns_room = false};
      Array& term = outlet.term.array;
      term.axes.erase(term.axes.begin());
      term.place = running.total;
      term.place.position += running.planes * running.pitch * size_of(term.dtype);
    }
    running.term = outlet.term.array.place;
    return outlet.term;
  }

  void close(Nest& nest) {
    std::erase_if(nest.outlets, [](const Outlet& outlet) { return !outlet.is_summed; });
    const auto add_joins = [&](std::vector<Join> joins, const Outlet& outlet) {
      for (Join& join : joins) {
        join.on_one_thread = tile_arena_.has_value();
        join.closing_step =
            static_cast<int>(std::ssize(plan_.steps) + (&outlet - nest.outlets.data()));
        plan_.loops[open_.back().number].joins.push_back(static_cast<int>(plan_.joins.size()));
        plan_.joins.push_back(std::move(join));
      }
    };
    for (const Outlet& outlet : nest.outlets) {
      // Within a slice, all tiles have the same power of two.
      const Outlet* exponents =
          tile_arena_ ? nullptr : nest.find(graph_.nodes[outlet.node].exponents);
      if (exponents != nullptr)
        add_joins(list_alignments(outlet.running, exponents->running), outlet);
    }
    for (Outlet& outlet : nest.outlets) {
      add_joins(list_joins(outlet.running), outlet);
      outlet.total.source = outlet.term.source;
      release(outlet.term);
    }
    if (!nest.outlets.empty()) close_loop();
    for (Outlet& outlet : nest.outlets) add_closing_step(outlet);
    if (open_.size() > nest.outer_depth) close_loop();
  }

  /// Reduces the shares' totals, and applies the epilogue.
  void add_closing_step(Outlet& outlet) {
    tiles_ = outlet.tiles;
    const Graph::Node& step = graph_.nodes[outlet.node];
    Computation closing =
        (makes_term_of_slices(outlet.node) ? step.computation.before_write() : step.computation)
            .only_write();
    const int parts = closing.state_parts();
    std::vector<Stored> totals(parts, outlet.total);
    for (int part = 0; part < parts; ++part) {
      Array& array = totals[part].array;
      closing.reads[part].expression =
          core::Expression::identity(array.dtype).as(closing.combine.dtype());
      if (parts == 1) break;
      totals[part].owns_room = part == 0;
      array.place.position += part * outlet.running.pitch * size_of(array.dtype);
      array.axes[0].extent /= 2 * parts;
      array.axes[0].stride *= 2 * parts;
    }
    add_step_on(totals, std::span(step.inputs).last(closing.write_auxiliaries), *outlet.output,
                closing);
    plan_.steps.back().step.joins_parts = true;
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
  void open_loop(CutLoop loop, bool has_tiles) {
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
      CutLoop& loop = plan_.loops[ended.number];
      loop.tile_bytes = tile_arena_->peak_bytes();
      tile_arena_.reset();
      keep_first_touches_cold(std::span(plan_.steps).subspan(first_tiled_step_));
      fetch_next_tiles(std::span(plan_.steps).subspan(first_tiled_step_));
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
    std::vector<Array::Axis> axes = axes_of(order, graph_.indices);
    for (const int cut : cuts_from(0)) narrow(axes, {&own_cut(cut), 1});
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
    // Its readers count from the start of the index, and not from that of its block.
    for (const int cut : cuts_from(0)) {
      if (const Array::Axis* axis = array.find(own_cut(cut).index))
        array.place.offset -= own_pace(cut).start * axis->stride * size_of(dtype);
    }
    return {std::move(array), open_.size()};
  }

  /// Its room is free once its last reader has run for the last time.
  void release(const Stored& stored) {
    const Place& place = stored.array.place;
    if (!stored.owns_room ||
        (place.kind != Place::Kind::workspace && place.kind != Place::Kind::tile))
      return;
    if (stored.depth < open_.size()) {
      open_.back().read.push_back(stored);
    } else {
      (place.kind == Place::Kind::tile && tile_arena_ ? *tile_arena_ : arena_)
          .release(place.position);
    }
  }

  /// The block that a step within the open loops sees.
  [[nodiscard]] Array block_of(Array array, std::size_t depth) const {
    const std::vector<int> whole_along = cuts_from(depth);
    for (const int number : cuts_from(0)) {
      const Cut& cut = own_cut(number);
      const Array::Axis* axis = array.find(cut.index);
      if (axis == nullptr) continue;
      const int size = array.place.kind == Place::Kind::positions ? 1 : size_of(array.dtype);
      const auto [start, step] = own_pace(number);
      array.place.offset += axis->stride * start * size;
      if (std::ranges::count(whole_along, number) > 0)
        array.place.shifts.push_back({number, axis->stride * step * size});
      narrow(array.axes, {&cut, 1});
    }
    return array;
  }

  /// If it makes a term, of slices or of the tiles of `outlet`, its epilogue is left for later.
  void add_step_of(int node, Stored& output, const Outlet* outlet = nullptr) {
    const std::span<const int> inputs = graph_.nodes[node].inputs;
    const Computation& computation = graph_.nodes[node].computation;
    const bool is_tiled_term = outlet != nullptr && outlet->is_summed;
    if (!is_tiled_term && !makes_term_of_slices(node))
      return add_step_on({}, inputs, output, computation);
    add_step_on({}, inputs.first(inputs.size() - computation.write_auxiliaries), output,
                computation.before_write());
    if (is_tiled_term && computation.state_parts() > 1)
      plan_.steps.back().step.state_pitch = outlet->running.pitch;
  }

  /// Of an operand, positions or a view.
  Stored argument_for(int node) {
    if (const Graph::View* view = graph_.view_of(node)) {
      const Stored& source = stored(view->source);
      return {view->of(source.array, graph_.indices), source.depth, source.source};
    }
    const Array& array = graph_.arguments[node];
    const bool is_operand = array.place.kind == Place::Kind::argument;
    return {array, 0, is_operand ? static_cast<int>(array.place.position) : -1};
  }

  /// It reads the arrays `first`, and then those of the nodes.
  void add_step_on(std::span<Stored> first, std::span<const int> nodes, Stored& output,
                   const Computation& computation) {
    std::array<Stored, kMostInputs> arguments;
    std::array<Stored*, kMostInputs> inputs = {};
    std::size_t count = 0;
    for (Stored& array : first) inputs[count++] = &array;
    for (const int node : nodes) {
      Stored& argument = arguments[count];
      inputs[count++] = graph_.is_argument(node) ? &argument : &stored(node);
      if (graph_.is_argument(node)) argument = argument_for(node);
      if (const Graph::View* view = graph_.view_of(node))
        argument.readers = stored(view->source).readers--;
    }
    add_step(std::span(inputs).first(count), output, computation);
  }

  void add_step(std::span<Stored* const> sources, Stored& destination,
                const Computation& computation) {
    runtime::check_interrupt();
    PlannedStep planned{.cuts = cuts_from(0),
                        .on_one_thread = tile_arena_.has_value(),
                        .copies = tile_arena_ ? plan_.loops[open_[tile_depth_].number].threads : 1,
                        .workspace_bytes = arena_.used_bytes()};
    destination.source = graph_.operand_count + static_cast<int>(plan_.steps.size());
    const Array output = block_of(destination.array, destination.depth);
    std::vector<Array> inputs;
    inputs.reserve(sources.size());
    planned.inputs.reserve(sources.size());
    planned.sources.reserve(sources.size());
    for (Stored* source : sources) {
      inputs.push_back(block_of(source->array, source->depth));
      planned.inputs.push_back(inputs.back().place);
      planned.sources.push_back(source->source);
      if (--source->readers == 0) release(*source);
    }
    planned.output = output.place;
    planned.step = make_step(inputs, output, computation);
    const std::vector<Array::Axis> loops = loops_of(inputs, output, computation);
    std::vector<Cut> cuts;
    for (const int cut : planned.cuts) {
      const Cut& own = cuts.emplace_back(own_cut(cut));
      const auto loop = std::ranges::find(loops, own.index, &Array::Axis::index);
      planned.cut_loops.push_back(loop == loops.end() ? -1
                                                      : static_cast<int>(loop - loops.begin()));
      if (loop == loops.end() || !own.is_ragged()) continue;
      // A cut that no loop has gives the length of a halo's last block. See `exec::cut_of`.
      planned.edges.push_back(
          {tiles_ != nullptr ? add_cuts({&own, 1}) : cut, planned.cut_loops.back()});
    }
    planned.runs = count_rounds(planned.cuts);
    if (tile_arena_ && planned.step.is_regular()) {
      std::vector<double> sizes(sources.size());
      for (std::size_t n = 0; n < sizes.size(); ++n) sizes[n] = bytes_if_tiled(*sources[n]);
      mark_cold(planned.step, sizes, bytes_if_tiled(destination));
    }
    describe(planned, graph_, plan_, cuts, inputs, output, loops, computation.indexing);
    if (!open_.empty()) {
      std::optional<BandLoop>& band = plan_.loops[open_.back().number].band;
      if (band) follow_band(*band, inputs, output, loops, planned);
    }
    std::erase(planned.sources, -1);
    add_item(plan_.steps, std::move(planned), false);
  }

  /// 0 unless the array is stored outside the tiles, and each of them has its own part of it.
  [[nodiscard]] double bytes_if_tiled(const Stored& stored) const {
    const Array& array = stored.array;
    const auto divides = [&](int cut) { return array.has(own_cut(cut).index); };
    if (stored.depth > tile_depth_ || array.place.kind == Place::Kind::positions ||
        !std::ranges::all_of(cuts_from(tile_depth_), divides)) {
      return 0;
    }
    return array.size() * size_of(array.dtype);
  }

  /// Not one of the program's.
  [[nodiscard]] core::IndexId share_index() const {
    return static_cast<int>(graph_.indices.size());
  }
  Stored& stored(int node) { return stored_[node - graph_.first_step()]; }

  const Graph& graph_;
  const Nesting& nesting_;
  std::span<const IndexOrder> layouts_;
  int threads_;
  Plan& plan_;
  const std::map<int, TriangularStep>& triangular_;
  std::vector<Stored> stored_;
  std::vector<OpenLoop> open_;
  Nest slices_;  // those that are open, if any
  Arena arena_;
  std::optional<Arena> tile_arena_;  // while a group's loops are open
  std::size_t tile_depth_ = 0;
  std::size_t first_tiled_step_ = 0;
  int first_tile_cut_ = 0;
  const Tiles* tiles_ = nullptr;  // of the step that is being added, in a group with halos
};

}  // namespace

void emit(const Graph& graph, const Nesting& nesting, std::span<const IndexOrder> layouts,
          int threads, Plan& plan, const std::map<int, TriangularStep>& triangular) {
  Emitter(graph, nesting, layouts, threads, plan, triangular).run();
}

}  // namespace einsmith::planner
