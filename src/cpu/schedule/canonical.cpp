#include "cpu/schedule/canonical.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// Buffers and fixed strides together must stay far below `kListedStride`.
constexpr std::int64_t kMostFixedStride = 1 << 20;

/// Short loops, and those of a few whole vectors, such as the width of an attention head.
bool is_fixed_extent(std::int64_t extent) {
  return extent <= tuning::kMostFixedExtent ||
         (extent <= tuning::kMostFixedPowerOfTwo &&
          std::has_single_bit(static_cast<std::uint64_t>(extent)));
}

/// Whether it is the row of a tall matrix that is summed down its columns. Only a kernel that knows
/// the row's length can take it whole, which is twice as fast, and such a length seldom changes.
bool is_narrow_row(const Loop& loop, const std::vector<Loop>& loops) {
  constexpr std::int64_t kLongestRow = 256;
  constexpr double kFewestPoints = 1 << 19;
  return loops.size() == 2 && !loop.reduced && loop.extent <= kLongestRow &&
         std::ranges::any_of(loops,
                             [&](const Loop& other) {
                               return other.reduced &&
                                      std::abs(other.strides[0]) > std::abs(loop.strides[0]) &&
                                      loop.strides[0] != 0;
                             }) &&
         points_of(loops) >= kFewestPoints;
}

/// 12, 24, 48 and so on, which most micro-tiles divide.
std::int64_t canonical_extent(std::int64_t extent) {
  return 3 * static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>((extent + 2) / 3)));
}

/// A stride beyond `reach` that falls on the same few sets of a cache only if the true one does.
std::int64_t stride_beyond(std::int64_t reach, std::int64_t true_stride) {
  constexpr std::int64_t kAliasing = 2 * tuning::kAliasingBytes;
  if (true_stride % kAliasing == 0) return (reach / kAliasing + 1) * kAliasing;
  return ((reach / tuning::kLineBytes + 1) | 1) * tuning::kLineBytes;
}

/// A stride is fixed if only fixed loops lie within it, with no gap, or if it is the first and is
/// short.
void set_strides(int operand, const FormulaSummary& formula, const std::vector<Loop>& loops,
                 CanonicalLoops& made) {
  const bool is_position = formula.is_position[operand];
  const std::int64_t most_first =
      std::max(tuning::kLineBytes, tuning::kMostFixedExtent * formula.element_bytes[operand]);
  std::int64_t true_reach = 0;  // of the loop before; 0 if that is variable
  std::int64_t reach = 0;
  bool is_fixed = true;
  // Each new shape comes here, so this walks the loops in the order of memory with no list.
  const auto rank = [&](int n) { return std::pair(std::abs(loops[n].strides[operand]), n); };
  const auto after = [&](std::pair<std::int64_t, int> last) {
    int next = -1;
    for (int n = 0; n < std::ssize(loops); ++n) {
      if (rank(n) > last && (next < 0 || rank(n) < rank(next))) next = n;
    }
    return next;
  };
  for (int n = after({0, static_cast<int>(loops.size())}); n >= 0; n = after(rank(n))) {
    const std::int64_t true_stride = std::abs(loops[n].strides[operand]);
    const bool continues = true_stride == true_reach;
    is_fixed = is_position || (reach == 0 ? true_stride <= most_first
                                          : is_fixed && continues && reach <= kMostFixedStride);
    Loop& loop = made.loops[n];
    std::int64_t& stride = loop.strides[operand];
    if (!is_fixed) {
      made.varying[n] |= 1U << operand;
      // Loops that continue each other may be merged, which holds only if the true ones run alike.
      stride = (continues ? reach : stride_beyond(std::max(reach, most_first), true_stride)) *
               (loops[n].strides[operand] < 0 ? -1 : 1);
    }
    true_reach = loop.is_variable() ? 0 : true_stride * loop.extent;
    reach = std::abs(stride) * loop.extent;
  }
}

/// Whole micro-tiles where that leaves the blocks about even, and else whole vectors.
std::int64_t even_block(std::int64_t extent, std::int64_t count, int microtile) {
  const std::int64_t even = divide_up(extent, count);
  for (const int grain : {microtile, std::gcd(microtile, 8), std::gcd(microtile, 4)}) {
    if (const std::int64_t block = round_up(even, grain); block <= even + even / 6) return block;
  }
  return even;
}

}  // namespace

CanonicalLoops canonical_loops(const FormulaSummary& formula, const std::vector<Loop>& loops) {
  CanonicalLoops made = {loops, VaryingStrides(loops.size())};
  for (std::size_t n = 0; n < loops.size(); ++n) {
    Loop& loop = made.loops[n];
    loop.strides_of = static_cast<std::int8_t>(n);
    if (is_fixed_extent(loop.extent) || is_narrow_row(loops[n], loops)) continue;
    loop.sized_by = loop.strides_of;
    loop.extent = canonical_extent(loop.extent);
  }
  for (const int operand : formula.operands) set_strides(operand, formula, loops, made);
  return made;
}

void mark_ragged_loops(Schedule& schedule) {
  for (std::size_t n = 0; n < schedule.block.size(); ++n) {
    Loop& loop = schedule.layout.loops[n];
    if (loop.extent % schedule.block[n] != 0) loop.sized_by = loop.strides_of;
  }
}

Schedule resize_schedule(Schedule schedule, const std::vector<Loop>& loops) {
  for (std::size_t n = 0; n < loops.size(); ++n) {
    Loop& loop = schedule.layout.loops[n];
    const Loop& given = loops[loop.strides_of];
    loop.strides = given.strides;
    if (schedule.layout.swapped) std::swap(loop.strides[0], loop.strides[1]);
    if (given.extent == loop.extent) continue;
    std::int64_t& block = schedule.block[n];
    block = block == loop.extent
                ? given.extent
                : std::min({block, given.extent,
                            even_block(given.extent, divide_up(loop.extent, block), loop.unroll)});
    schedule.traversal.cycles *=
        static_cast<double>(given.extent) / static_cast<double>(loop.extent);
    loop.extent = given.extent;
  }
  return schedule;
}

}  // namespace einsmith::cpu
