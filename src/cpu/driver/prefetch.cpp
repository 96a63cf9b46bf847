#include "cpu/driver/prefetch.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "cpu/costs.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

/// An offset in each line of an operand's share of a block; none if they are too many or too far.
std::vector<std::int32_t> lines_of(const Schedule& schedule, int operand, const Formula& formula) {
  std::vector<Loop> loops = schedule.layout.loops;
  int element_bytes = formula.element_bytes(operand);
  if (schedule.layout.prepacked[operand]) {
    const BufferShape shape = shape_buffer(schedule.layout, schedule.block, operand, formula);
    for (std::size_t n = 0; n < loops.size(); ++n) loops[n].strides[operand] = shape.strides[n];
    element_bytes = formula.packed_bytes(operand);
  }
  std::int64_t run = element_bytes;
  std::int64_t reach = 0;
  std::vector<std::int64_t> starts = {0};
  std::int64_t lowest = 0;
  for (const int n : memory_order(loops, operand)) {
    const std::int64_t size = schedule.block[n];
    const std::int64_t stride = std::abs(loops[n].strides[operand]);
    reach += (size - 1) * stride;
    if (loops[n].strides[operand] < 0) lowest -= (size - 1) * stride;
    if (stride <= std::max<std::int64_t>(run, tuning::kLineBytes)) {
      run += (size - 1) * stride;
      continue;
    }
    const std::int64_t inner = std::ssize(starts);
    if (size > tuning::kMostPrefetchEntries / inner) return {};
    for (std::int64_t k = inner; k < inner * size; ++k)
      starts.push_back(starts[k - inner] + stride);
  }
  const std::int64_t per_run = divide_up(run - 1, tuning::kLineBytes) + 1;
  if (reach >= std::numeric_limits<std::int32_t>::max() - element_bytes ||
      per_run > tuning::kMostPrefetchEntries / std::ssize(starts)) {
    return {};
  }
  std::vector<std::int32_t> lines;
  lines.reserve(starts.size() * per_run);
  for (const std::int64_t start : starts) {
    for (std::int64_t line = 0; line < per_run; ++line) {
      const std::int64_t within = std::min(line * tuning::kLineBytes, run - 1);
      lines.push_back(static_cast<std::int32_t>(lowest + start + within));
    }
  }
  return lines;
}

/// Deals the lines out as several streams that advance together, which memory serves faster.
void braid(std::vector<std::int32_t>& lines, std::int64_t most_streams) {
  const std::int64_t count = std::ssize(lines);
  const std::int64_t streams =
      std::min<std::int64_t>(most_streams, count / tuning::kLeastStreamLines);
  if (streams < 2) return;
  const std::int64_t length = divide_up(count, streams);
  std::vector<std::int32_t> braided;
  braided.reserve(count);
  for (std::int64_t first = 0; first < length; ++first) {
    for (std::int64_t n = first; n < count; n += length) braided.push_back(lines[n]);
  }
  lines = std::move(braided);
}

}  // namespace

PrefetchTable plan_prefetches(const Schedule& schedule, const Formula& formula, const Nest& compute,
                              bool has_next_block) {
  PrefetchTable table;

  std::array<std::vector<std::int32_t>, kOperands> lines;
  std::int64_t all_lines = 0;
  for (const int operand : formula.operands()) {
    const planner::Portion& portion = schedule.layout.fetched[operand];
    if (portion.is_empty() && !(schedule.traversal.prefetched[operand] && has_next_block)) continue;
    std::vector<std::int32_t>& own = lines[operand];
    own = lines_of(schedule, operand, formula);
    if (!portion.is_empty()) {
      const auto line_at = [count = static_cast<float>(own.size())](float share) {
        return static_cast<std::ptrdiff_t>(share * count);
      };
      own.resize(line_at(portion.end));
      own.erase(own.begin(), own.begin() + line_at(portion.begin));
    }
    all_lines += std::ssize(own);
  }
  if (all_lines == 0) return {};
  for (std::vector<std::int32_t>& own : lines) {
    if (!own.empty()) braid(own, divide_up(tuning::kFetchedStreams * std::ssize(own), all_lines));
  }
  table.prefetching.in_bodies =
      all_lines > tuning::kMostPrefetchesInMicroTile * compute.count(false) &&
      compute.count(true) <= tuning::kMostPrefetchEntries;
  const std::int64_t turns = compute.count(table.prefetching.in_bodies);
  std::array<int, kOperands>& per_turn = table.prefetching.entries;
  std::int64_t entries = 0;
  for (int operand = 0; operand < kOperands; ++operand) {
    // The last few lines are not worth one more prefetch in every turn.
    const std::int64_t wanted = std::ssize(lines[operand]) - std::ssize(lines[operand]) / 64;
    const std::int64_t count =
        std::min<std::int64_t>(divide_up(wanted, turns), tuning::kMostPrefetchesInBody);
    if (entries + count * turns > 2 * tuning::kMostPrefetchEntries) continue;
    per_turn[operand] = static_cast<int>(count);
    entries += count * turns;
  }
  if (entries == 0) return {};

  table.turns = turns;
  table.entries.resize(entries);
  const std::int64_t turn_size = entries / turns;
  std::int64_t first = 0;
  for (int operand = 0; operand < kOperands; first += per_turn[operand++]) {
    const std::int64_t slots = per_turn[operand] * turns;
    const std::int64_t count = std::min(std::ssize(lines[operand]), slots);
    // Spare slots repeat a line, so that the new ones are evenly spaced in time.
    std::int64_t line = 0;
    std::int64_t fraction = 0;
    for (std::int64_t turn = 0; turn < turns; ++turn) {
      for (int n = 0; n < per_turn[operand]; ++n) {
        table.entries[turn * turn_size + first + n] = lines[operand][line];
        fraction += count;
        if (fraction < slots) continue;
        fraction -= slots;
        ++line;
      }
    }
  }
  return table;
}

void fetch_auxiliaries_ahead(Nest& compute, const Layout& layout, const Target& target) {
  for (const int auxiliary : compute.formula.hosted_by(kOutput)) {
    const int bytes = compute.formula.element_bytes(auxiliary);
    const double size =
        std::max(layout.cold_bytes[auxiliary], bytes_of(layout.loops, auxiliary, compute.formula));
    if (size > static_cast<double>(target.l2_bytes) &&
        compute.prefetching.entries[auxiliary] == 0 && compute.lane_loops > 0 &&
        compute.loops[0].strides[auxiliary] == bytes) {
      compute.formula.inputs[auxiliary].ahead_bytes = tuning::kAuxiliaryAheadBytes;
    }
  }
}

void fetch_terms_ahead(Nest& compute, const Target& target) {
  const std::vector<int> summed = compute.nesting(true);
  if (summed.empty() || compute.lane_loops != 1 || compute.loops[0].reduced) return;
  for (const int input : {0, 1}) {
    const int bytes = compute.formula.element_bytes(input);
    int uses = 1;
    for (const Loop& loop : compute.loops) uses *= loop.strides[input] == 0 ? loop.unroll : 1;
    if (compute.loops[0].strides[input] != bytes || uses < tuning::kLeastUsesAhead ||
        bytes_of(compute.loops, input, compute.formula) < static_cast<double>(target.l1_bytes)) {
      continue;
    }
    const Loop& loop = compute.loops[summed.front()];
    compute.formula.inputs[input].ahead_bytes = target.costs->terms_ahead * loop.strides[input];
  }
}

void fetch_rows_ahead(Nest& nest, double table_bytes, int input, const Target& target) {
  Input& own = nest.formula.inputs[input];
  const int displacements = own.displaced_by;
  if (displacements < 0 || table_bytes <= static_cast<double>(target.l2_bytes)) return;
  const auto next = std::ranges::find(nest.loops, size_of(DType::i64), [&](const Loop& loop) {
    return loop.strides[displacements];
  });
  if (next == nest.loops.end()) return;
  std::int64_t bytes = nest.formula.element_bytes(input);  // of each row, in one micro-tile
  for (const Loop& loop : nest.loops)
    bytes *= loop.strides[displacements] == 0 && loop.strides[input] != 0 ? loop.unroll : 1;
  if (bytes < tuning::kLeastFetchedRowBytes) return;
  const std::int64_t rows = std::clamp<std::int64_t>(
      tuning::kRowBytesAhead / bytes, 1, planner::kBytesBeyondDisplacements / size_of(DType::i64));
  own.ahead_bytes = rows * next->strides[input];
  nest.formula.inputs[displacements].ahead_bytes = rows * next->strides[displacements];
}

void announce_stores(Nest& nest, const Target& target) {
  const double bytes = bytes_of(nest.loops, kOutput, nest.formula);
  nest.announces_stores = target.costs->stores_miss_in_turn && !nest.prefetches_output &&
                          2 * bytes > static_cast<double>(target.l1_bytes);
}

}  // namespace einsmith::cpu
