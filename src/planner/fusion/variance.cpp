#include "planner/fusion/variance.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <utility>

#include "core/dtype_traits.h"

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;
using core::Op;

// A tile of whole columns needs runs of this length, and must fit this share of the last cache.
constexpr double kRunBytes = 2048;
constexpr double kShareOfL3 = 0.5;
// Blocks are about this share of the second cache, and long enough that their sums cost little.
constexpr double kShareOfL2 = 0.25;
constexpr std::int64_t kShortestBlock = 32;
// They must divide the extent, so they may be this many times longer.
constexpr std::int64_t kMostStretch = 16;

/// All in the terms of the sum of squares.
struct Blocks {
  IndexId index;  // which counts them
  Use mean;       // of all terms
  Use size;
  Use sums;
  Use means;
  Use squares;
};

/// The largest divisor up to `wanted`, or else one that is not much larger; 0 if there is none.
std::int64_t divisor_near(std::int64_t extent, std::int64_t wanted) {
  for (std::int64_t block = std::min(wanted, extent / 2); block >= kShortestBlock; --block) {
    if (extent % block == 0) return block;
  }
  for (std::int64_t block = wanted; block <= std::min(kMostStretch * wanted, extent / 2); ++block) {
    if (extent % block == 0) return block;
  }
  return 0;
}

class Blocker {
 public:
  Blocker(Values& values, const Machine& machine) : values_(values), machine_(machine) {}

  void run(std::vector<Definition>& results) {
    const int count = values_.size();
    const std::vector<int> uses = count_uses(values_, results);
    for (int value = 0; value < count; ++value) {
      if (uses[value] > 0 && values_[value].is_sum()) match(value);
    }
    if (squares_.empty()) return;
    replace_values(values_, uses, results,
                   [this](int value, const Updated& updated) -> std::optional<Use> {
                     if (const auto sum = sums_.find(value); sum != sums_.end()) return sum->second;
                     const auto blocks = squares_.find(value);
                     if (blocks == squares_.end()) return std::nullopt;
                     return join(blocks->second, updated(blocks->second.mean));
                   });
  }

 private:
  [[nodiscard]] Use operand(const Use& use, int n) const {
    return values_.seen_through(use, values_[use.value].operands[n]);
  }

  /// Looks for `sum((x - sum(x) / count) ** 2)`. The blocks are right for any divisor.
  void match(int number) {
    const Value sum = values_[number];
    const Use& square = sum.operands[0];
    if (!core::is_float(sum.node.dtype) || !values_[square.value].is(Op::multiply)) return;
    const Use deviation = operand(square, 0);
    if (deviation != operand(square, 1) || !values_[deviation.value].is(Op::subtract)) return;
    const Use x = operand(deviation, 0);
    const Use mean = operand(deviation, 1);
    const Use stored = values_[x.value].is(Op::convert) ? operand(x, 0) : x;
    if (values_[stored.value].kind != Value::Kind::argument || stored.indices.empty() ||
        stored.indices != distinct(stored.indices) ||
        (!values_[mean.value].is(Op::divide) && !values_[mean.value].is(Op::multiply)) ||
        !operand(mean, 1).indices.empty() || !is_too_long(stored, sum.reduced)) {
      return;
    }
    const Use total = operand(mean, 0);
    if (total != values_.reduce(Op::add, sum.reduced, x)) return;
    std::optional<Blocks> blocks = divide(stored, sum.node.dtype, sum.reduced);
    if (!blocks) return;
    blocks->mean = mean;
    const Use joined = values_.reduce(Op::add, {blocks->index}, blocks->sums);
    sums_.emplace(total.value, renamed(joined, total.indices, values_[total.value].indices));
    squares_.emplace(number, std::move(*blocks));
  }

  /// Whether no tile could hold all terms of the argument `x`, which has at least one index.
  [[nodiscard]] bool is_too_long(const Use& x, const Indices& reduced) const {
    const std::vector<std::int64_t>& strides = values_[x.value].strides;
    const auto fastest =
        std::ranges::min_element(strides, {}, [](std::int64_t stride) { return std::abs(stride); });
    const IndexId index = x.indices[fastest - strides.begin()];
    const double size = size_of(values_.dtype(x));
    const double run =
        lists(reduced, index) ? size : std::min(size * values_.volume({index}), kRunBytes);
    return run * values_.volume(reduced) > kShareOfL3 * machine_.l3_bytes;
  }

  /// Cuts the longest of the reduced indices. The argument `x` is added up as `dtype`.
  std::optional<Blocks> divide(const Use& x, DType dtype, Indices reduced) {
    IndexId& longest = *std::ranges::max_element(
        reduced, {}, [this](IndexId index) { return values_.indices()[index].extent; });
    const core::Index whole = values_.indices()[longest];
    const double bytes = values_.volume(x.indices) * size_of(values_.dtype(x));
    const auto fitting = static_cast<std::int64_t>(kShareOfL2 * machine_.l2_bytes / bytes *
                                                   static_cast<double>(whole.extent));
    const std::int64_t block = divisor_near(whole.extent, std::max(fitting, 4 * kShortestBlock));
    if (block == 0) return std::nullopt;

    Blocks blocks{values_.add_index({"block", whole.extent / block})};
    const IndexId inner = values_.add_index({whole.name, block});
    const Use split = values_.apply(
        Op::convert, dtype,
        {values_.split_argument(x, std::exchange(longest, inner), blocks.index, inner)});
    blocks.size = values_.integer(static_cast<std::int64_t>(values_.volume(reduced)), dtype);
    blocks.sums = values_.reduce(Op::add, reduced, split);
    blocks.means = values_.apply(Op::divide, dtype, {blocks.sums, blocks.size});
    blocks.squares = values_.reduce(Op::add, reduced, squared_distance(split, blocks.means));
    return blocks;
  }

  Use squared_distance(const Use& a, const Use& b) {
    const DType dtype = values_.dtype(a);
    const Use difference = values_.apply(Op::subtract, dtype, {a, b});
    return values_.apply(Op::multiply, dtype, {difference, difference});
  }

  Use join(const Blocks& blocks, const Use& mean) {
    const DType dtype = values_.dtype(mean);
    const Use between =
        values_.apply(Op::multiply, dtype, {blocks.size, squared_distance(blocks.means, mean)});
    return values_.reduce(Op::add, {blocks.index},
                          values_.apply(Op::add, dtype, {blocks.squares, between}));
  }

  Values& values_;
  const Machine& machine_;
  std::map<int, Use> sums_;        // what replaces the sum in each mean
  std::map<int, Blocks> squares_;  // by sum of squares
};

}  // namespace

void block_variances(Values& values, std::vector<Definition>& results, const Machine& machine) {
  Blocker(values, machine).run(results);
}

}  // namespace einsmith::planner::fusion
