#include "cpu/driver/block_triangle.h"

#include <algorithm>
#include <utility>

namespace einsmith::cpu {
namespace {

// With more blocks, threads that help each other even out the work well enough.
constexpr std::int64_t kMostWeighedBlocks = 1 << 14;
// Of a whole block's work: what packing or writing takes, however few sums are needed.
constexpr double kLeastShareOfBlock = 0.04;

planner::FlatSum flat_sum_of(const Formula& formula, std::span<const Loop> loops) {
  planner::FlatSum sum;
  for (const Loop& loop : loops) sum.loops.push_back({loop.extent, loop.strides, loop.reduced});
  const auto auxiliaries_of = [&](int operand) {
    const OperandList hosted = formula.hosted_by(operand);
    return std::vector<int>(hosted.begin(), hosted.end());
  };
  for (const int n : formula.read_inputs())
    sum.add_input(n, formula.inputs[n].dtype, formula.inputs[n].is_position);
  for (const int n : formula.hosted_by(Input::kCombined))
    sum.add_read(n, formula.inputs[n].read, auxiliaries_of(n));
  sum.add_sum(formula.combine);
  sum.add_write(formula.write, auxiliaries_of(kOutput));
  return sum;
}

/// Most large steps are ordinary products, and are told apart here, before any allocation.
bool has_equal_sides_or_positions(const Formula& formula, std::span<const Loop> loops) {
  if (std::ranges::any_of(formula.inputs, &Input::is_position)) return true;
  std::array<double, 2> sides = {1, 1};
  for (const Loop& loop : loops) {
    if (loop.reduced || (loop.strides[0] == 0) == (loop.strides[1] == 0)) continue;
    sides[loop.strides[0] == 0 ? 1 : 0] *= static_cast<double>(loop.extent);
  }
  return sides[0] > 1 && sides[0] == sides[1];
}

std::optional<planner::Triangle> triangle_of(const Formula& formula, std::span<const Loop> loops) {
  if (formula.hosted_by(Input::kCombined).size() < 2 ||
      !has_equal_sides_or_positions(formula, loops) ||
      std::ranges::any_of(formula.inputs, &Input::is_displaced)) {
    return std::nullopt;
  }
  return planner::find_triangle(flat_sum_of(formula, loops));
}

/// A nest has reordered and merged the layout's loops, so its own are known by the two factors'
/// strides. All slopes are 0 if those leave any doubt.
std::vector<std::int64_t> slopes_in_nest(std::span<const Loop> nest, std::span<const Loop> block,
                                         std::span<const std::int64_t> slopes) {
  std::vector<std::int64_t> found(nest.size());
  for (std::size_t n = 0; n < nest.size(); ++n) {
    for (std::int64_t merged = 1; !nest[n].reduced && merged != nest[n].extent;) {
      const auto is_next = [&](const Loop& loop) {
        return !loop.reduced && loop.extent > 1 && loop.strides[0] == merged * nest[n].strides[0] &&
               loop.strides[1] == merged * nest[n].strides[1];
      };
      const std::size_t next = std::ranges::find_if(block, is_next) - block.begin();
      if (merged > nest[n].extent || std::ranges::count_if(block, is_next) != 1 ||
          (merged > 1 && slopes[next] != merged * found[n])) {
        return std::vector<std::int64_t>(nest.size());
      }
      if (merged == 1) found[n] = slopes[next];
      merged *= block[next].extent;
    }
  }
  return found;
}

}  // namespace

bool may_be_triangle(std::span<const Loop> loops, DType compute_type) {
  double outputs = 1;
  double terms = 1;
  for (const Loop& loop : loops)
    (loop.reduced ? terms : outputs) *= static_cast<double>(loop.extent);
  return planner::is_worth_a_triangle(outputs, terms, compute_type);
}

std::unique_ptr<BlockTriangle> BlockTriangle::find(const Formula& formula, const Schedule& schedule,
                                                   std::int64_t part_bytes, const Formula* whole) {
  const std::vector<Loop>& loops = schedule.layout.loops;
  if (formula.reduction != core::Op::add || !may_be_triangle(loops, formula.compute_type()))
    return nullptr;
  // A part has no epilogue. So the whole shows a bound, but any epilogue leaves a part symmetric.
  std::optional<planner::Triangle> triangle;
  if (whole != nullptr)
    triangle = triangle_of(schedule.layout.swapped ? whole->swapped() : *whole, loops);
  if (!triangle || triangle->is_mirrored()) triangle = triangle_of(formula, loops);
  if (!triangle) return nullptr;
  auto made = std::make_unique<BlockTriangle>();
  made->triangle_ = *std::move(triangle);
  if (!made->triangle_.is_mirrored()) {
    made->writes_all_ = whole == nullptr;
    return made;
  }
  // The mirror image of `a*b + c*d` has its products added in the other order.
  const bool changes_order = formula.is_multiply_add() && formula.has_several_products();
  if (formula.is_in_place || schedule.layout.prepacks() || (formula.keeps_order && changes_order))
    return nullptr;
  std::vector<Mirror::Batch> batches = {
      {std::min(schedule.traversal.parts, BlockGrid(schedule).reduced.size()), part_bytes}};
  for (std::size_t n = 0; n < loops.size(); ++n) {
    if (!loops[n].reduced && made->triangle_.slopes[n] == 0)
      batches.push_back({loops[n].extent, loops[n].strides[kOutput]});
  }
  std::erase_if(batches, [](const Mirror::Batch& batch) { return batch.extent == 1; });
  made->mirror_.emplace(made->triangle_.digits, std::move(batches), formula.write.dtype());
  return made;
}

void BlockTriangle::add_variant(const Layout& layout, const BufferShapes& buffers, Block block,
                                Nest emitted, std::vector<Loop> loops, const Target& target) {
  Variant& variant = variants_.emplace_back();
  std::vector<Loop> seen = layout.loops;
  for (std::size_t n = 0; n < seen.size(); ++n) {
    seen[n].extent = block[n];
    for (const int input : {0, 1}) {
      if (layout.packed[input]) seen[n].strides[input] = buffers[input].strides[n];
    }
    const std::int64_t rise = triangle_.slopes[n] * (block[n] - 1);
    (rise < 0 ? variant.least : variant.most) += rise;
    if (!seen[n].reduced) variant.outputs *= static_cast<double>(block[n]);
  }
  std::vector<std::int64_t> slopes = slopes_in_nest(loops, seen, triangle_.slopes);
  variant.nest =
      std::make_unique<const TrimmedNest>(std::move(emitted), std::move(loops), std::move(slopes),
                                          writes_all_ && !layout.packed[kOutput], target);
}

void BlockTriangle::weigh_blocks(const BlockGrid& grid, const BlockTasks& tasks) {
  const std::int64_t width = grid.inner.size();
  if (tasks.threads() == 1 || grid.outer.size() > kMostWeighedBlocks / width) return;
  work_before_ = {0};
  for (std::int64_t block = 0; block < grid.outer.size() * width; ++block) {
    const BlockPlace place = grid.outer.at(block / width) + grid.inner.at(block % width);
    const Variant& variant = variants_[place.edges];
    const auto needed = static_cast<double>(triangle_.depth + place.depth + variant.most + 1);
    const double share =
        std::clamp(needed / static_cast<double>(variant.most - variant.least + 1), 0.0, 1.0);
    const bool is_visited = share > 0 || writes_all_;
    work_before_.push_back(work_before_.back() +
                           (is_visited ? variant.outputs * (kLeastShareOfBlock + share) : 0));
  }
}

/// The block before which lies as much of the work as lies of all blocks before this one.
std::int64_t BlockTriangle::start_of_share(std::int64_t block) const {
  const std::int64_t blocks = std::ssize(work_before_) - 1;
  if (work_before_.empty() || block == 0 || block == blocks) return block;
  const double work =
      work_before_.back() * static_cast<double>(block) / static_cast<double>(blocks);
  const auto after = std::lower_bound(work_before_.begin() + 1, work_before_.end() - 1, work);
  return after - work_before_.begin() - (work - after[-1] < *after - work ? 1 : 0);
}

BlockTask BlockTriangle::balanced(BlockTask task) const {
  task.begin = start_of_share(task.begin);
  task.end = start_of_share(task.end);
  return task;
}

BlockTriangle::Need BlockTriangle::need_at(const BlockPlace& place) const {
  const Variant& variant = variants_[place.edges];
  const std::int64_t depth = triangle_.depth + place.depth;
  if (depth + variant.most < 0) return Need::none;
  return depth + variant.least < 0 ? Need::some : Need::all;
}

}  // namespace einsmith::cpu
