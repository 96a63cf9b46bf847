#include "cpu/kernels/bound_nest.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "core/rounding.h"
#include "cpu/kernels/emit_nest.h"
#include "cpu/tuning.h"
#include "runtime/lru_cache.h"
#include "runtime/made_once.h"

namespace einsmith::cpu {
namespace {

std::vector<Level> levels_of(const Nest& nest) {
  std::vector<Level> levels(nest.loops.size());
  const OperandList operands = nest.formula.operands();
  Offsets moved = {};  // how far the loops inside this one move the pointers
  for (const bool reduced : {true, false}) {
    for (const int n : nest.nesting(reduced)) {
      const Loop& loop = nest.loops[n];
      levels[n].count = loop.whole_tiles();
      for (const int operand : operands) {
        const std::int64_t step = loop.tile * loop.strides[operand];
        levels[n].advance[operand] = step - moved[operand];
        moved[operand] = levels[n].count * step + (loop.remainder() > 0 ? moved[operand] : 0);
      }
    }
  }
  return levels;
}

/// Deals the lines of a tile's output out over the first half of its bodies, since a burst of
/// requests would hold up the loads behind it. Empty if the bodies are too few, or too many to
/// list.
std::vector<std::int32_t> spread_output_lines(Nest& nest) {
  const std::int64_t bodies = nest.count(true) / nest.count(false);
  if (!nest.prefetches_output || bodies > tuning::kMostPrefetchEntries) return {};
  std::vector<std::int64_t> lines;
  const std::int64_t last = (nest.loops[0].tile - 1) * nest.loops[0].strides[kOutput];
  for (std::int64_t line = 0; line < last; line += tuning::kLineBytes) lines.push_back(line);
  lines.push_back(last);
  for (const Loop& loop : std::span(nest.loops).subspan(1)) {
    const std::size_t inner = lines.size();
    for (std::size_t n = inner; !loop.reduced && n < inner * loop.tile; ++n) {
      lines.push_back(lines[n - inner] + loop.strides[kOutput]);
    }
  }
  const std::int64_t count = std::ssize(lines);
  const std::int64_t per_body = core::divide_up(count, bodies);
  const auto is_near = [](std::int64_t offset) { return std::in_range<std::int32_t>(offset); };
  if (per_body > tuning::kMostOutputLinesInBody || !std::ranges::all_of(lines, is_near)) return {};
  nest.output_lines_per_body = static_cast<int>(per_body);
  const std::int64_t slots = std::max(count, per_body * bodies / 2);
  std::vector<std::int32_t> spread(per_body * bodies);
  for (std::int64_t n = 0; n < std::ssize(spread); ++n) {
    spread[n] = static_cast<std::int32_t>(lines[std::min(n * count / slots, count - 1)]);
  }
  return spread;
}

/// Removes what the kernel learns only at run time.
void generalise(Nest& nest) {
  for (Loop& loop : nest.loops) {
    if (loop.repeats()) loop.extent = 2 * loop.tile + loop.remainder();
    if (loop.tile == 1) loop.strides = {};
  }
}

class Key {
 public:
  Key(const Nest& nest, const Target& target) : bytes_(target.name) {
    add(static_cast<int>(nest.formula.inputs.size()), static_cast<int>(nest.loops.size()),
        nest.formula.is_in_place);
    for (const auto& [dtype, read, host, is_position, is_constant, ahead_bytes, is_output] :
         nest.formula.inputs) {
      add(dtype, host, is_position, is_constant, ahead_bytes, is_output);
      add(read);
    }
    add(nest.formula.combine);
    add(nest.formula.write);
    add(nest.formula.reduction ? static_cast<int>(*nest.formula.reduction) : -1);
    add(nest.lane_loops, nest.innermost, nest.accumulates, nest.prefetches_output, nest.streams,
        nest.output_lines_per_body, nest.announces_stores, nest.skips_nan_tests,
        nest.prefetching.in_bodies);
    for (const int operand : nest.formula.operands()) {
      add(nest.prefetching.entries[operand]);
      for (const Loop& loop : nest.loops) add(loop.strides[operand]);
    }
    for (const Loop& loop : nest.loops) add(loop.extent, loop.reduced, loop.tile);
  }

  std::string take() && { return std::move(bytes_); }

 private:
  template <class... Plain>
  void add(const Plain&... values) {
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
  }

  void add(const core::Expression& expression) {
    add(static_cast<int>(expression.nodes.size()));
    for (const core::Node& node : expression.nodes) {
      add(node.op, node.dtype, node.operands, node.argument);
      if (node.op == core::Op::literal) add(node.bytes);
    }
  }

  std::string bytes_;
};

}  // namespace

BoundNest::BoundNest(Nest nest, const Target& target) : levels_(levels_of(nest)) {
  auto& cache =
      runtime::made_once([] { return runtime::LruCache<Kernel>(tuning::kCachedInstructions); });

  output_lines_ = spread_output_lines(nest);
  generalise(nest);
  std::string key = Key(nest, target).take();
  kernel_ = cache.find(key);
  if (kernel_) return;
  ir::Function function = emit_nest(nest, target);
  const std::size_t weight = std::max(function.code.size(), tuning::kInstructionsPerPage);
  kernel_ = target.compile(std::move(function));
  cache.insert(std::move(key), kernel_, weight);
}

}  // namespace einsmith::cpu
