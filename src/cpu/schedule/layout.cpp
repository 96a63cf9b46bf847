#include "cpu/schedule/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <utility>

#include "cpu/costs.h"
#include "cpu/schedule/unrolling.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

enum class Role : std::uint8_t { column, row, batch, reduced };

Role role_of(const Loop& loop) {
  if (loop.reduced) return Role::reduced;
  if (loop.strides[1] == 0) return Role::row;
  return loop.strides[0] == 0 ? Role::column : Role::batch;
}

/// The loops with one role, by their stride in `operand`; those in which it is constant come last.
std::vector<Loop> with_role(const std::vector<Loop>& loops, Role role, int operand) {
  std::vector<Loop> chosen;
  std::ranges::copy_if(loops, std::back_inserter(chosen),
                       [&](const Loop& loop) { return role_of(loop) == role; });
  std::ranges::stable_sort(chosen, {}, [&](const Loop& loop) {
    return static_cast<std::uint64_t>(std::abs(loop.strides[operand]) - 1);
  });
  return chosen;
}

/// Moves to the front those loops that are contiguous in every operand that must be, and counts
/// them.
int find_run(std::vector<Loop>& loops, const std::vector<int>& in_place, std::int64_t bytes) {
  auto end = loops.begin();
  for (; end != loops.end(); ++end) {
    const auto next = std::find_if(end, loops.end(), [&](const Loop& loop) {
      return std::ranges::all_of(in_place, [&](int n) { return loop.strides[n] == bytes; });
    });
    if (next == loops.end()) break;
    std::rotate(end, next, next + 1);
    bytes *= end->extent;
  }
  return static_cast<int>(end - loops.begin());
}

/// Lets a packing copy move whole vectors.
void fit_grains_to_copies(Layout& layout, const Formula& formula, const Target& target) {
  const int lanes = formula.lanes(target.vector_bytes);
  for (const int operand : formula.operands()) {
    if (!layout.packed[operand]) continue;
    for (Loop& loop : layout.loops) {
      const bool is_innermost = loop.strides[operand] == formula.element_bytes(operand);
      // Bytes are transposed sixteen at a time.
      const int grain =
          formula.element_bytes(operand) == 1 && operand != kOutput ? 16 : std::min(lanes, 8);
      if (is_innermost) loop.unroll = std::lcm(loop.unroll, grain);
    }
  }
}

/// Sets the sizes that blocks should be multiples of.
void set_grains(Layout& layout, const Formula& formula, const Target& target) {
  std::vector<Loop>& loops = layout.loops;
  const int lanes = formula.lanes(target.vector_bytes);
  const auto extent_at = [&](int n, int end) { return n < end ? loops[n].extent : 1; };
  Plane plane = {1, extent_at(layout.run_end, layout.columns_end),
                 extent_at(layout.columns_end, layout.rows_end),
                 extent_at(layout.columns_end + 1, layout.rows_end)};
  for (int n = 0; n < layout.run_end; ++n) plane.run *= loops[n].extent;
  const MicroTile microtile = microtiler_for(layout, formula, target).choose(plane);

  int width = microtile.vectors * lanes;
  for (int n = 0; n < layout.run_end; ++n) {
    // A short loop is taken whole, and the next one fills the vectors.
    const bool is_whole = loops[n].extent < 2 * width;
    loops[n].unroll = is_whole ? static_cast<int>(loops[n].extent) : width;
    width /= std::gcd(width, loops[n].unroll);
  }
  if (microtile.columns > 1) loops[layout.run_end].unroll = microtile.columns;
  if (microtile.rows > 1) loops[layout.columns_end].unroll = microtile.rows;
  if (microtile.outer_rows > 1) loops[layout.columns_end + 1].unroll = microtile.outer_rows;
  const auto reduced = std::ranges::find_if(loops, &Loop::reduced);
  if (reduced != loops.end()) reduced->unroll = tuning::kUnrolledTerms;

  fit_grains_to_copies(layout, formula, target);
}

/// Whether micro-tiles can apply the write expression themselves, as they store.
bool writes_from_microtiles(const Formula& formula) {
  const int bytes = size_of(formula.compute_type());
  const auto fits_lanes = [&](const core::Node& node) { return size_of(node.dtype) <= bytes; };
  return formula.element_bytes(kOutput) == bytes &&
         std::ranges::all_of(formula.write.nodes, fits_lanes) &&
         formula.write.instructions() <= tuning::kMostWriteInstructionsInMicroTile;
}

std::optional<Layout> register_layout(const Formula& formula, const std::vector<Loop>& loops,
                                      Role in_lanes, std::array<bool, kOperands> packed) {
  std::vector<int> in_place;  // of the operands that vary along the run
  int largest = 1;
  for (const int operand : formula.operands()) {
    const int side = operand < 2 || operand == kOutput ? operand : formula.inputs[operand].side;
    if (side < 0) continue;  // an auxiliary input
    if (side != operand && in_lanes == Role::batch) return std::nullopt;
    if (side != operand && formula.inputs[operand].is_constant) continue;
    packed[operand] = packed[side];
    if (!packed[operand] &&
        !(operand == kOutput ? writes_from_microtiles(formula) : formula.is_plain(operand))) {
      return std::nullopt;
    }
    if (side == 0 && in_lanes == Role::column) continue;
    if (!packed[operand]) in_place.push_back(operand);
    if (elements_of(loops, operand) > elements_of(loops, largest)) largest = operand;
  }

  Layout layout;
  layout.strategy = in_lanes == Role::batch  ? Strategy::lanes
                    : packed[0] || packed[1] ? Strategy::packed
                                             : Strategy::in_place;
  layout.packed = packed;
  layout.loops = with_role(loops, in_lanes, largest);
  layout.run_end = find_run(layout.loops, in_place, size_of(formula.compute_type()));
  if (layout.run_end == 0) return std::nullopt;

  const auto append = [&](const std::vector<Loop>& more) {
    layout.loops.insert(layout.loops.end(), more.begin(), more.end());
    return static_cast<int>(layout.loops.size());
  };
  std::vector<Loop> batch = with_role(loops, Role::batch, kOutput);
  if (in_lanes == Role::batch) {
    batch.assign(layout.loops.begin() + layout.run_end, layout.loops.end());
    layout.loops.resize(layout.run_end);
    append(with_role(loops, Role::column, kOutput));
  }
  layout.columns_end = static_cast<int>(layout.loops.size());

  // Rows follow input 0 if it is read in place and they are its innermost loop.
  std::vector<Loop> rows = with_role(loops, Role::row, 0);
  if (!rows.empty() && (packed[0] || std::abs(rows[0].strides[0]) > tuning::kLineBytes / 2)) {
    rows = with_role(loops, Role::row, packed[kOutput] ? 0 : kOutput);
    // The loop that leaves the least to a short last micro-tile, and whose rows do not share cache
    // sets.
    const auto longest = std::ranges::max_element(rows, {}, [&](const Loop& loop) {
      const std::int64_t fit = loop.extent % 12 == 0 ? 48 : std::min<std::int64_t>(loop.extent, 48);
      return !packed[kOutput] && loop.strides[kOutput] % tuning::kAliasingBytes == 0 ? fit / 5
                                                                                     : fit;
    });
    std::rotate(rows.begin(), longest, longest + 1);
  }
  layout.rows_end = append(rows);
  append(batch);
  // The output has no stride in reduced loops, so following it leaves them in order.
  const int leader = formula.keeps_order ? kOutput : packed[0] && !packed[1] ? 1 : 0;
  append(with_role(loops, Role::reduced, leader));
  return layout;
}

/// Whether the output's rows are whole lines, whole vectors or (0) neither.
int streamed_unit(const Problem& problem, const Target& target) {
  const int bytes = problem.formula.element_bytes(kOutput);
  if (problem.formula.lanes(target.vector_bytes) * bytes != target.vector_bytes) return 0;
  // Only the last block of a single row can end within a line, and that one is stored as usual.
  if (problem.loops.size() == 1) return tuning::kLineBytes;
  for (const int unit : {tuning::kLineBytes, target.vector_bytes}) {
    const bool fits = std::ranges::all_of(problem.loops, [&](const Loop& loop) {
      const std::int64_t stride = loop.strides[kOutput];
      return (stride == bytes ? stride * loop.extent : stride) % unit == 0;
    });
    if (fits) return unit;
  }
  return 0;
}

// An output that has the last cache to itself finds many of its lines there, even if it is this
// many times as large, and ordinary stores are then the quicker.
constexpr double kStreamedShareOfLoneOutput = 2;
// The CPU fetches the lines of one long row ahead of its stores, so streaming gains only later.
constexpr double kStreamedShareOfOneRow = 0.85;

/// As an outer product does: it is elementwise work on inputs that are tiny beside its output.
bool reads_little(const Problem& problem) {
  constexpr double kLeastUses = 32;
  return !problem.formula.reduction && problem.cold_bytes[kOutput] == 0 &&
         std::ranges::all_of(problem.formula.read_inputs(), [&](int input) {
           return kLeastUses * elements_of(problem.loops, input) <= points_of(problem.loops);
         });
}

/// The ways of writing that are worth comparing.
std::vector<Writing> list_writings(const Problem& problem, const Target& target) {
  const int bytes = problem.formula.element_bytes(kOutput);
  const std::vector<int> order = memory_order(problem.loops, kOutput);
  // An output that the last cache can hold is better left there for whoever reads it next.
  const double size =
      std::max(problem.cold_bytes[kOutput], bytes_of(problem.loops, kOutput, problem.formula));
  double room = target.costs->streamed_l3_share;
  if (problem.loops.size() == 1 && problem.cold_bytes[kOutput] == 0) room = kStreamedShareOfOneRow;
  if (reads_little(problem)) room = kStreamedShareOfLoneOutput;
  if (size <= room * static_cast<double>(target.l3_bytes) || problem.formula.is_in_place ||
      problem.formula.has_state() || order.empty() ||
      problem.loops[order[0]].strides[kOutput] != bytes) {
    return {Writing::cached};
  }
  const int unit = streamed_unit(problem, target);
  if (unit == tuning::kLineBytes) return {Writing::cached, Writing::non_temporal};
  if (unit == 0) return {Writing::cached, Writing::non_temporal_copy};
  return {Writing::cached, Writing::non_temporal, Writing::non_temporal_copy};
}

/// Lets a streamed output's blocks begin and end on lines.
void align_grain(Layout& layout, const Formula& formula) {
  if (layout.writing != Writing::non_temporal) return;
  Loop& innermost = layout.loops[memory_order(layout.loops, kOutput).front()];
  innermost.unroll =
      std::lcm(innermost.unroll, tuning::kLineBytes / formula.element_bytes(kOutput));
}

void add_register_layouts(std::vector<Layout>& layouts, const Problem& problem, bool swapped,
                          Writing writing, const Target& target) {
  const Formula formula = swapped ? problem.formula.swapped() : problem.formula;
  std::vector<Loop> loops = problem.loops;
  if (swapped) {
    for (Loop& loop : loops) std::swap(loop.strides[0], loop.strides[1]);
  }
  for (const Role in_lanes : {Role::column, Role::batch}) {
    // Both inputs play the same part in `lanes`.
    if (swapped && in_lanes == Role::batch) continue;
    if (std::ranges::none_of(loops, [&](const Loop& loop) { return role_of(loop) == in_lanes; })) {
      continue;
    }
    for (int choice = 0; choice < 8; ++choice) {
      std::array<bool, kOperands> packed = {(choice & 1) != 0, (choice & 2) != 0};
      packed[kOutput] = (choice & 4) != 0;
      std::optional<Layout> layout = register_layout(formula, loops, in_lanes, packed);
      if (!layout) continue;
      layout->swapped = swapped;
      layout->writing = writing;
      layout->cold_bytes = problem.cold_bytes;
      layout->fetched = problem.fetched;
      if (swapped) {
        std::swap(layout->cold_bytes[0], layout->cold_bytes[1]);
        std::swap(layout->fetched[0], layout->fetched[1]);
      }
      set_grains(*layout, formula, target);
      align_grain(*layout, formula);
      layouts.push_back(*std::move(layout));
    }
  }
}

Layout loop_layout(const Problem& problem, Unrolling unrolled) {
  // A block's sum may be read as several streams.
  const auto summed = std::ranges::find_if(unrolled.loops, &Loop::reduced);
  if (std::ranges::count_if(unrolled.loops, &Loop::repeats) == 1 &&
      summed != unrolled.loops.end()) {
    summed->unroll = std::lcm(summed->unroll, summed->repeats() ? tuning::kFetchedStreams : 1);
  }
  return {.cold_bytes = problem.cold_bytes,
          .fetched = problem.fetched,
          .loops = std::move(unrolled.loops),
          .guide = unrolled.guide,
          .term_cycles = unrolled.term_cycles,
          .output_cycles = unrolled.output_cycles};
}

/// For inputs that lie across the guide, which is the output of elementwise work: each is packed in
/// the guide's order by a transpose of its own, and the kernel that computes then sees only rows.
std::optional<Layout> aligned_layout(const Problem& problem, int guide, const Target& target) {
  const Formula& formula = problem.formula;
  std::vector<int> order = memory_order(problem.loops, guide);
  const bool is_mere_copy = formula.inputs.size() == 1 && formula.term_instructions() <= 4;
  if (order.size() < 2 || is_mere_copy) return std::nullopt;
  for (int n = 0; n < std::ssize(problem.loops); ++n) {
    if (problem.loops[n].strides[guide] == 0) order.push_back(n);
  }

  std::array<bool, kOperands> packed = {};
  Formula computed = formula;
  std::vector<Loop> loops = problem.loops;
  for (const int input : formula.hosted_by(Input::kCombined)) {
    if (problem.loops[order[0]].strides[input] == 0 || formula.inputs[input].is_position ||
        memory_order(problem.loops, input).front() == order[0]) {
      continue;
    }
    packed[input] = true;
    computed.pack(input);
    std::int64_t stride = formula.packed_bytes(input);
    for (const int n : order) {
      if (loops[n].strides[input] == 0) continue;
      loops[n].strides[input] = stride;
      stride *= loops[n].extent;
    }
  }
  if (std::ranges::count(packed, true) == 0) return std::nullopt;

  Unrolling unrolled = unroll_loops(computed, loops, target, guide);
  const int run_end = unrolled.lane_loops;
  Layout layout = loop_layout(problem, std::move(unrolled));
  layout.packed = packed;
  layout.run_end = run_end;
  for (Loop& loop : layout.loops) {
    const auto same = std::ranges::find(loops, loop.strides, &Loop::strides);
    loop.strides = problem.loops[same - loops.begin()].strides;
  }
  fit_grains_to_copies(layout, formula, target);
  return layout;
}

/// Whether a kernel that transposed the packed inputs itself would find their rows in too few sets
/// of a cache to use a line whole.
bool crosses_aliased_rows(const Layout& aligned, const Formula& formula, const Target& target) {
  return std::ranges::any_of(formula.read_inputs(), [&](int input) {
    const double bytes = bytes_of(aligned.loops, input, formula);
    const std::int64_t period = bytes > static_cast<double>(target.l2_bytes)
                                    ? tuning::kAliasingBytes
                                    : target.l1_bytes / tuning::kCacheWays;
    return aligned.packed[input] && bytes > static_cast<double>(target.l1_bytes) &&
           aligned.loops.front().strides[input] % period == 0;
  });
}

/// A reduction transposes in registers well, and stores little. It gains from a packed input that
/// it reads many times, or whose rows are too short for that.
bool may_repay_packing(const Layout& aligned, const Formula& formula) {
  return std::ranges::any_of(formula.read_inputs(), [&](int input) {
    if (!aligned.packed[input]) return false;
    const Loop& row = aligned.loops[memory_order(aligned.loops, input).front()];
    return row.extent * formula.element_bytes(input) < tuning::kLineBytes ||
           elements_of(aligned.loops, input) < elements_of(aligned.loops, aligned.guide);
  });
}

/// The operand whose order the others may be packed in: the output of elementwise work, or the
/// first of a reduction's largest inputs.
std::optional<int> guide_to_align_with(const Problem& problem, bool suits_microtiles) {
  const Formula& formula = problem.formula;
  if (!formula.reduction) return suits_microtiles ? std::nullopt : std::optional(kOutput);
  const OperandList inputs = formula.hosted_by(Input::kCombined);
  if (inputs.size() < 2 || formula.keeps_order || formula.has_state() ||
      std::ranges::any_of(formula.inputs, &Input::is_displacement)) {
    return std::nullopt;
  }
  const auto elements = [&](int input) { return elements_of(problem.loops, input); };
  // A product has layouts of its own for inputs that it reads many times.
  if (suits_microtiles && std::min(elements(0), elements(1)) < points_of(problem.loops))
    return std::nullopt;
  return *std::ranges::max_element(inputs, {}, elements);
}

/// The layouts that have no micro-tile of a product.
std::vector<Layout> list_nests(const Problem& problem, bool suits_microtiles,
                               const Target& target) {
  const Formula& formula = problem.formula;
  std::vector<Layout> nests;
  const auto add = [&](Layout nest) {
    nests.push_back(std::move(nest));
    if (!formula.reduction || (formula.is_plain(kOutput) && !formula.is_compensated())) return;
    nests.push_back(nests.back());
    nests.back().packed[kOutput] = true;
  };
  const std::optional<int> guide = guide_to_align_with(problem, suits_microtiles);
  std::optional<Layout> aligned = guide ? aligned_layout(problem, *guide, target) : std::nullopt;
  // In place, each row of an elementwise micro-tile is a stream in each operand: too many to fetch
  // from afar.
  const bool must_align =
      aligned && (crosses_aliased_rows(*aligned, formula, target) ||
                  (!formula.reduction && points_of(problem.loops) * formula.element_bytes(kOutput) >
                                             static_cast<double>(target.l2_bytes)));
  if (!must_align) {
    for (Unrolling& unrolled : list_unrollings(formula, problem.loops, target))
      add(loop_layout(problem, std::move(unrolled)));
  }
  if (must_align || (aligned && (!formula.reduction || may_repay_packing(*aligned, formula))))
    add(*std::move(aligned));
  return nests;
}

bool writes_long_rows(const Layout& nest, const Formula& formula) {
  const Loop& first = nest.loops.front();
  const int bytes = formula.element_bytes(kOutput);
  return first.strides[kOutput] == bytes && !nest.packed[kOutput] &&
         first.unroll * bytes >= 2 * tuning::kLineBytes &&
         first.extent * bytes >= tuning::kLeastStreamedRowBytes;
}

/// Rows of a whole and even number of lines would compete for a part of the cache's sets.
std::int64_t pad_row(std::int64_t bytes) {
  if (bytes <= 2 * tuning::kLineBytes) return bytes;
  return (divide_up(bytes, tuning::kLineBytes) | 1) * tuning::kLineBytes;
}

/// Packing that widens the elements may still be better done in each run, from less memory.
void prepack(std::vector<Layout>& layouts, const Problem& problem) {
  for (std::size_t n = layouts.size(); n-- > 0;) {
    Layout kept = layouts[n];
    bool widens = false;
    for (const int input : problem.formula.read_inputs()) {
      const int own = kept.swapped && input < 2 ? 1 - input : input;
      if (!kept.packed[own] || !problem.may_prepack[input]) continue;
      kept.prepacked[own] = true;
      widens |= problem.formula.packed_bytes(input) > problem.formula.element_bytes(input);
    }
    (widens ? layouts.emplace_back() : layouts[n]) = std::move(kept);
  }
}

}  // namespace

std::vector<Layout> list_layouts(const Problem& problem, const Target& target) {
  const Formula& formula = problem.formula;
  const bool suits_microtiles =
      formula.is_multiply_add() ||
      (formula.is_pairwise() &&
       formula.combine.instructions() <= tuning::kMostTermInstructionsInMicroTile);
  const std::vector<Layout> nests = list_nests(problem, suits_microtiles, target);

  std::vector<Layout> layouts;
  const int unit = streamed_unit(problem, target);
  for (const Writing writing : list_writings(problem, target)) {
    // Only a kernel that writes along rows fills a line before the CPU sends its first half away.
    const bool splits_lines = writing == Writing::non_temporal && unit < tuning::kLineBytes;
    for (Layout nest : nests) {
      if (splits_lines && !writes_long_rows(nest, formula)) continue;
      nest.writing = writing;
      nest.streamed_unit = unit;
      align_grain(nest, formula);
      layouts.push_back(std::move(nest));
    }
    if (!suits_microtiles || splits_lines) continue;
    for (const bool swapped : {false, true})
      add_register_layouts(layouts, problem, swapped, writing, target);
  }
  if (std::ranges::count(problem.may_prepack, true) > 0) prepack(layouts, problem);
  return layouts;
}

MicroTiler microtiler_for(const Layout& layout, const Formula& formula, const Target& target) {
  const auto aliases = [&](int operand) {
    return !layout.packed[operand] && layout.columns_end < layout.rows_end &&
           layout.loops[layout.columns_end].strides[operand] % (2 * tuning::kAliasingBytes) == 0;
  };
  return {formula, target, layout.strategy == Strategy::lanes,
          layout.writing == Writing::non_temporal && !layout.packed[kOutput],
          aliases(0) || aliases(kOutput)};
}

BufferShape shape_buffer(const Layout& layout, std::span<const std::int64_t> block, int operand,
                         const Formula& formula) {
  const std::vector<Loop>& loops = layout.loops;
  BufferShape shape = {std::vector<std::int64_t>(loops.size()), formula.packed_bytes(operand)};
  const auto place = [&](const auto& is_chosen) {
    for (int n = 0; n < std::ssize(loops); ++n) {
      if (!is_in_buffer(loops[n], operand, formula) || shape.strides[n] != 0 || !is_chosen(n))
        continue;
      shape.strides[n] = shape.bytes;
      shape.bytes *= block[n];
    }
  };
  place([&](int n) { return n < layout.run_end; });
  // A micro-tile that takes whole rows of a prepacked input reads one stream.
  if (!layout.prepacked[operand] || shape.bytes > loops[0].unroll * formula.packed_bytes(operand))
    shape.bytes = pad_row(shape.bytes);
  place([&](int n) { return loops[n].reduced; });
  shape.bytes = pad_row(shape.bytes);
  place([](int /*any*/) { return true; });
  return shape;
}

}  // namespace einsmith::cpu
