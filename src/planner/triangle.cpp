#include "planner/triangle.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "core/dtype_traits.h"
#include "planner/tile_mask.h"
#include "planner/tuning.h"

namespace einsmith::planner {
namespace {

using core::Node;
using core::Op;
using Partners = std::array<int, kMostInputs>;

// With less work, finding the triangle of a new shape costs more than it saves.
constexpr double kLeastTriangleCycles = 1e5;
constexpr double kFewestTriangleOutputs = 32 * 32;
constexpr double kMostTriangleShare = 0.8;
// The diagonal takes whole micro-tiles with it: so many bytes of lanes, by so many rows.
constexpr double kTriangleLaneBytes = 64;
constexpr double kTriangleRows = 6;
constexpr double kFewestTriangleTerms = 32;
// What the skipped sums must save to repay the mirror: at all, and for each byte of the output.
constexpr double kStartOfMirrorCycles = 2e4;
constexpr double kMirrorCyclesPerByte = 0.55;
constexpr double kMostBoundOffset = 1 << 20;  // so that no position wraps

double cycles_of_terms(double terms, DType dtype) {
  return terms * (core::is_complex(dtype) ? 2 : 1) * size_of(dtype) /
         tuning::kMultipliedBytesPerCycle;
}

/// Gives one number to all values that have the same bits, but for the sign of a zero.
class ValueNumbering {
 public:
  explicit ValueNumbering(const FlatSum& sum) : sum_(sum) {}

  /// Of the output's value or its conjugate, with each input replaced by its partner.
  int of_output(const Partners& partners, bool conjugated) {
    partners_ = partners;
    known_.assign(sum_.expression.nodes.size(), {-1, -1});
    return of(sum_.value, conjugated);
  }

 private:
  int number(const Node& node) {
    const auto found = std::ranges::find(values_, node);
    if (found != values_.end()) return static_cast<int>(found - values_.begin());
    values_.push_back(node);
    return static_cast<int>(values_.size()) - 1;
  }

  int of(int place, bool conjugated) {
    conjugated = conjugated && core::is_complex(sum_.expression.nodes[place].dtype);
    int& known = known_[place][conjugated ? 1 : 0];
    if (known < 0) known = work_out(place, conjugated);
    return known;
  }

  int work_out(int place, bool conjugated) {
    Node node = sum_.expression.nodes[place];
    const int first = node.operands[0];
    if (node.op == Op::conjugate) return of(first, !conjugated);
    if (conjugated && !passes_conjugate(node))
      return number({Op::conjugate, node.dtype, {of(place, false), -1, -1}});
    if (node.op == Op::argument) node.argument = partners_[node.argument];
    if (node.op == Op::abs && !core::is_unsigned(node.dtype)) {
      node.operands[0] = std::min(up_to_sign(first, false), up_to_sign(first, true));
    } else if (node.op == Op::real) {
      node.operands[0] = std::min(of(first, false), of(first, true));
    } else if (node.op == Op::multiply && first == node.operands[1]) {
      node.operands[0] = node.operands[1] = up_to_sign(first, conjugated);
    } else {
      for (int& operand : node.operands) operand = operand < 0 ? operand : of(operand, conjugated);
      if (commutes(place) && node.operands[0] > node.operands[1])
        std::swap(node.operands[0], node.operands[1]);
    }
    return number(node);
  }

  int up_to_sign(int place, bool conjugated) {
    const Node& node = sum_.expression.nodes[place];
    if (node.op != Op::subtract) return of(place, conjugated);
    const int a = of(node.operands[0], conjugated);
    const int b = of(node.operands[1], conjugated);
    return number({Op::subtract, node.dtype, {std::min(a, b), std::max(a, b), -1}});
  }

  static bool passes_conjugate(const Node& node) {
    constexpr std::array kPassing = {Op::add,    Op::subtract, Op::multiply, Op::divide,
                                     Op::negate, Op::convert,  Op::select};
    if (node.op != Op::literal) return std::ranges::count(kPassing, node.op) > 0;
    return (node.dtype == DType::c64 ? node.bytes[0] >> 32 : node.bytes[1]) == 0;
  }

  /// A complex product is rounded alike in both orders only where a sum takes it apart.
  [[nodiscard]] bool commutes(int place) const {
    constexpr std::array kCommuting = {Op::add,    Op::max,     Op::min,   Op::bit_and,
                                       Op::bit_or, Op::bit_xor, Op::equal, Op::not_equal};
    const Node& node = sum_.expression.nodes[place];
    if (node.op == Op::multiply) return !core::is_complex(node.dtype) || place == sum_.term;
    if (node.op == Op::lane_product) return node.bytes[0] == node.bytes[1];  // its factors' types
    return std::ranges::count(kCommuting, node.op) > 0;
  }

  const FlatSum& sum_;
  Partners partners_ = {};
  std::vector<std::array<int, 2>> known_;  // for each node, as it is and conjugated
  std::vector<Node> values_;
};

/// Looks for ways to exchange the inputs that exchange the output's rows and columns.
class MirrorFinder {
 public:
  explicit MirrorFinder(const FlatSum& sum) : sum_(sum), numbering_(sum) {}

  std::optional<Triangle> run() && {
    if (!match_sides()) return std::nullopt;
    Partners partners;
    partners.fill(-1);
    pair_from(0, partners);
    return triangle_.pairings.empty() ? std::nullopt : std::optional(std::move(triangle_));
  }

 private:
  using Strides = decltype(FlatSum::Loop::strides);

  /// The loops in which only this one of the two factors varies, by its strides.
  [[nodiscard]] std::vector<int> list_side(int factor) const {
    std::vector<int> side;
    for (int n = 0; n < std::ssize(sum_.loops); ++n) {
      const FlatSum::Loop& loop = sum_.loops[n];
      if (!loop.is_reduced && loop.extent > 1 && loop.strides[factor] != 0 &&
          loop.strides[1 - factor] == 0)
        side.push_back(n);
    }
    std::ranges::sort(side, {}, [&](int n) {
      const Strides& strides = sum_.loops[n].strides;
      return std::pair(std::abs(strides[factor]), strides[FlatSum::kOutput]);
    });
    return side;
  }

  [[nodiscard]] std::int64_t least_output_stride(const std::vector<int>& side) const {
    const auto stride_of = [&](int n) { return std::abs(sum_.loops[n].strides[FlatSum::kOutput]); };
    return stride_of(std::ranges::min(side, {}, stride_of));
  }

  /// One side may have merged labels that the other has not, so a loop can be several digits.
  bool match_sides() {
    std::array sides = {list_side(0), list_side(1)};
    if (sides[0].empty() || sides[1].empty()) return false;
    if (least_output_stride(sides[0]) < least_output_stride(sides[1]))
      std::swap(sides[0], sides[1]);
    triangle_.slopes.resize(sum_.loops.size());
    std::array<std::size_t, 2> next = {};
    std::array<FlatSum::Loop, 2> left;  // of each side's current loop
    for (std::int64_t slope = 1;;) {
      for (const int side : {0, 1}) {
        if (left[side].extent > 1 || next[side] == sides[side].size()) continue;
        const int n = sides[side][next[side]++];
        left[side] = sum_.loops[n];
        triangle_.slopes[n] = side == 0 ? slope : -slope;
      }
      const std::int64_t extent = std::min(left[0].extent, left[1].extent);
      if (extent == 1) return left[0].extent == left[1].extent;
      triangle_.digits.push_back(
          {extent, left[0].strides[FlatSum::kOutput], left[1].strides[FlatSum::kOutput]});
      exchanged_.emplace_back(left[0].strides, left[1].strides);
      slope *= extent;
      for (FlatSum::Loop& loop : left) {
        if (loop.extent % extent != 0) return false;
        loop.extent /= extent;
        for (std::int64_t& stride : loop.strides) stride *= extent;
      }
    }
  }

  [[nodiscard]] bool are_mirrored(int a, int b) const {
    for (std::size_t n = 0; n < sum_.loops.size(); ++n) {
      const FlatSum::Loop& loop = sum_.loops[n];
      if (triangle_.slopes[n] == 0 && loop.extent > 1 && loop.strides[a] != loop.strides[b])
        return false;
    }
    return sum_.inputs[a].is_like(sum_.inputs[b]) &&
           std::ranges::all_of(exchanged_, [&](const auto& digit) {
             return digit.first[a] == digit.second[b] && digit.first[b] == digit.second[a];
           });
  }

  void pair_from(int input, Partners partners) {
    if (input == kMostInputs) return keep_if_symmetric(partners);
    if (sum_.inputs[input].node < 0) partners[input] = input;
    if (partners[input] >= 0) return pair_from(input + 1, partners);
    for (int other = input; other < kMostInputs; ++other) {
      if (partners[other] >= 0 || sum_.inputs[other].node < 0 || !are_mirrored(input, other))
        continue;
      Partners more = partners;
      more[input] = other;
      more[other] = input;
      pair_from(input + 1, more);
      if (other == input) return;
    }
  }

  void keep_if_symmetric(const Partners& partners) {
    const int exchanged = numbering_.of_output(partners, false);
    for (const bool conjugated : {false, true}) {
      if (numbering_.of_output(Triangle::Pairing().partners, conjugated) != exchanged) continue;
      triangle_.pairings.push_back({partners, conjugated});
      return;
    }
  }

  const FlatSum& sum_;
  ValueNumbering numbering_;
  Triangle triangle_;
  std::vector<std::pair<Strides, Strides>> exchanged_;  // for each digit
};

/// A sum of positions, each times a factor, and a number.
struct PositionSum {
  std::array<int, kMostInputs> factors = {};
  double offset = 0;

  /// False if the node is no such sum.
  bool add(const FlatSum& sum, int place, int sign, int levels = 3) {
    const Node& node = sum.expression.nodes[place];
    if (!core::is_signed(node.dtype) || size_of(node.dtype) < 4 || levels == 0) return false;
    if (node.op == Op::argument) {
      factors[node.argument] += sign;
      return sum.inputs[node.argument].is_position;
    }
    if (node.op == Op::literal) {
      const std::optional<Interval> number = interval_at(node.bytes.data(), node.dtype);
      offset += number ? sign * number->low : 0;
      return number && std::abs(number->low) <= kMostBoundOffset;
    }
    return (node.op == Op::add || node.op == Op::subtract) &&
           add(sum, node.operands[0], sign, levels - 1) &&
           add(sum, node.operands[1], node.op == Op::add ? sign : -sign, levels - 1);
  }
};

/// Whether the sum reaches the output only through one branch of the `where`s on a condition.
bool is_only_in_branch(const FlatSum& sum, int condition, int branch) {
  const std::vector<Node>& nodes = sum.expression.nodes;
  std::vector<bool> has_sum(nodes.size());
  has_sum[sum.sum] = true;
  for (int place = sum.sum + 1; place <= sum.value; ++place) {
    const Node& node = nodes[place];
    const int hidden = node.op == Op::select && node.operands[0] == condition ? branch : -1;
    for (int n = 0; n < std::ssize(node.operands); ++n) {
      if (n != hidden && node.operands[n] >= 0 && has_sum[node.operands[n]]) has_sum[place] = true;
    }
  }
  return !has_sum[sum.value];
}

std::optional<Triangle> triangle_of_branch(const FlatSum& sum, int condition, int branch) {
  const Node& test = sum.expression.nodes[condition];
  if (test.op != Op::less && test.op != Op::less_equal) return std::nullopt;
  const int sign = branch == 1 ? 1 : -1;
  PositionSum depth{.offset = (test.op == Op::less) == (branch == 1) ? -1.0 : 0.0};
  if (!depth.add(sum, test.operands[1], sign) || !depth.add(sum, test.operands[0], -sign))
    return std::nullopt;
  const auto with = [&](int factor) {
    return static_cast<int>(std::ranges::find(depth.factors, factor) - depth.factors.begin());
  };
  const int upper = with(1);
  const int lower = with(-1);
  if (std::max(upper, lower) == kMostInputs ||
      std::ranges::count(depth.factors, 0) != kMostInputs - 2 ||
      !is_only_in_branch(sum, condition, branch)) {
    return std::nullopt;
  }
  Triangle triangle{.depth = static_cast<std::int64_t>(depth.offset)};
  for (const FlatSum::Loop& loop : sum.loops)
    triangle.slopes.push_back(loop.strides[upper] - loop.strides[lower]);
  Partners& partners = triangle.pairings.emplace_back().partners;
  std::swap(partners[upper], partners[lower]);
  return triangle;
}

std::optional<Triangle> find_bound(const FlatSum& sum) {
  for (int place = sum.sum + 1; place <= sum.value; ++place) {
    const Node& node = sum.expression.nodes[place];
    if (node.op != Op::select) continue;
    for (const int branch : {1, 2}) {
      if (auto triangle = triangle_of_branch(sum, node.operands[0], branch)) return triangle;
    }
  }
  return std::nullopt;
}

/// With the micro-tiles that the diagonal crosses.
double share_of(const FlatSum& sum, const Triangle& triangle) {
  constexpr int kSamples = 16;
  double rows = 1;
  double columns = 1;
  std::size_t innermost = 0;
  const auto rank = [&](std::size_t n) {
    const FlatSum::Loop& loop = sum.loops[n];
    return std::pair(loop.is_reduced || loop.extent == 1, std::abs(loop.strides[FlatSum::kOutput]));
  };
  for (std::size_t n = 0; n < sum.loops.size(); ++n) {
    const std::int64_t slope = triangle.slopes[n];
    (slope > 0 ? rows : columns) +=
        static_cast<double>(std::abs(slope) * (sum.loops[n].extent - 1));
    if (rank(n) < rank(innermost)) innermost = n;
  }
  const double lanes = std::min(kTriangleLaneBytes / size_of(sum.expression.nodes[sum.sum].dtype),
                                static_cast<double>(sum.loops[innermost].extent));
  const double margin =
      (lanes * static_cast<double>(std::abs(triangle.slopes[innermost])) + kTriangleRows) / 2;
  double share = 0;
  for (int n = 0; n < kSamples; ++n) {
    const double needed =
        (n + 0.5) * rows / kSamples + static_cast<double>(triangle.depth) + margin;
    share += std::clamp(needed / columns, 0.0, 1.0) / kSamples;
  }
  return share;
}

bool repays_mirror(const FlatSum& sum, double share) {
  double outputs = 1;
  double terms = 1;
  for (const FlatSum::Loop& loop : sum.loops)
    (loop.is_reduced ? terms : outputs) *= static_cast<double>(loop.extent);
  const DType dtype = sum.expression.nodes[sum.sum].dtype;
  return (1 - share) * cycles_of_terms(outputs * terms, dtype) >=
         kStartOfMirrorCycles + kMirrorCyclesPerByte * outputs * size_of(dtype);
}

}  // namespace

void FlatSum::add_input(int input, DType dtype, bool is_position) {
  inputs[input] = {dtype, is_position, expression.add_argument(input, dtype)};
}

void FlatSum::add_read(int input, const core::Expression& read,
                       const std::vector<int>& auxiliaries) {
  std::vector<int> arguments = {inputs[input].node};
  for (const int auxiliary : auxiliaries) arguments.push_back(inputs[auxiliary].node);
  inputs[input].node = expression.add_call(read, arguments);
}

void FlatSum::add_sum(const core::Expression& combine) {
  std::array<int, kMostInputs> arguments;
  std::ranges::transform(inputs, arguments.begin(), &Input::node);
  term = expression.add_call(combine, arguments);
  expression.nodes.push_back({Op::add, combine.dtype(), {term, term, -1}});
  value = sum = static_cast<int>(expression.nodes.size()) - 1;
}

void FlatSum::add_write(const core::Expression& write, const std::vector<int>& auxiliaries) {
  std::vector<int> arguments = {sum};
  for (const int auxiliary : auxiliaries) arguments.push_back(inputs[auxiliary].node);
  value = expression.add_call(write, arguments);
}

bool is_worth_a_triangle(double outputs, double terms, DType compute_type) {
  return outputs >= kFewestTriangleOutputs && terms >= kFewestTriangleTerms &&
         cycles_of_terms(outputs * terms, compute_type) >= kLeastTriangleCycles;
}

std::optional<Triangle> find_triangle(const FlatSum& sum) {
  std::optional<Triangle> triangle = find_bound(sum);
  if (!triangle) triangle = MirrorFinder(sum).run();
  if (!triangle) return triangle;
  triangle->share = share_of(sum, *triangle);
  const bool gains = triangle->share <= kMostTriangleShare &&
                     (!triangle->is_mirrored() || repays_mirror(sum, triangle->share));
  return gains ? triangle : std::nullopt;
}

}  // namespace einsmith::planner
