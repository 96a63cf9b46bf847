#include "planner/tile_mask.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "planner/plan.h"

namespace einsmith::planner {
namespace {

using core::Op;
using Known = std::optional<Interval>;

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr double kMostExact = 0x1p52;

Interval point(double number) { return {number, number}; }
Interval truth(bool always, bool never) { return {always ? 1.0 : 0.0, never ? 0.0 : 1.0}; }
Interval hull(std::initializer_list<double> ends) { return {std::min(ends), std::max(ends)}; }
Interval negated(Interval x) { return {-x.high, -x.low, x.is_chosen}; }
bool is_endless(const Known& x) { return x && (x->is(kEndless) || x->is(-kEndless)); }
bool is_bounded(const Known& x) { return x && std::isfinite(x->low) && std::isfinite(x->high); }
bool is_chosen_zero(const Known& x) { return x && x->is_chosen && x->is(0); }

/// None if an integer might wrap.
Known within(Interval x, DType dtype) {
  const int bits = 8 * size_of(dtype) - (core::is_signed(dtype) ? 1 : 0);
  const double end = std::min(std::ldexp(1, bits), kMostExact);
  const bool fits = x.low >= (core::is_signed(dtype) ? -end : 0) && x.high < end;
  return fits ? Known(x) : std::nullopt;
}

Interval compared(Op op, Interval a, Interval b) {
  if (op == Op::less) return truth(a.high < b.low, a.low >= b.high);
  if (op == Op::less_equal) return truth(a.high <= b.low, a.low > b.high);
  const bool are_same = a.is(b.low) && b.is(a.low);
  const bool are_apart = a.high < b.low || b.high < a.low;
  return op == Op::equal ? truth(are_same, are_apart) : truth(are_apart, are_same);
}

Known converted(Interval x, DType from, DType to) {
  if (to == DType::boolean) return compared(Op::not_equal, x, point(0));
  if (core::is_integer(to)) return core::is_inexact(from) ? std::nullopt : within(x, to);
  const double most = core::is_float8(to) ? 8 : core::is_half(to) ? 256 : 0x1p24;
  const auto is_exact = [&](double end) {
    if (to == DType::f8_e4m3fn && std::isinf(end)) return false;  // it becomes NaN
    return core::real_part(to) == DType::f64 || from == to || std::isinf(end) ||
           (std::abs(end) <= most && end == std::floor(end));
  };
  return is_exact(x.low) && is_exact(x.high) ? Known(x) : std::nullopt;
}

/// The operators that round nothing, in any type.
Known picked(Op op, Interval a, Interval b) {
  if (op == Op::max) return Interval{std::max(a.low, b.low), std::max(a.high, b.high)};
  if (op == Op::min) return Interval{std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Op::relu) return picked(Op::max, a, point(0));
  if (op == Op::abs) return Interval{std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high)};
  if (op == Op::negate) return negated(a);
  return op == Op::conjugate ? Known(a) : std::nullopt;
}

Known divided(Op op, Interval a, Interval b) {
  if (b.low != b.high || b.low <= 0) return std::nullopt;
  const Interval quotient{std::floor(a.low / b.low), std::floor(a.high / b.low)};
  if (op == Op::floor_divide) return quotient;
  if (quotient.low != quotient.high) return Interval{0, b.low - 1};
  return Interval{a.low - quotient.low * b.low, a.high - quotient.low * b.low};
}

Known of_integers(Op op, Interval a, Interval b) {
  if (op == Op::add) return Interval{a.low + b.low, a.high + b.high};
  if (op == Op::subtract) return Interval{a.low - b.high, a.high - b.low};
  if (op == Op::multiply)
    return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return op == Op::floor_divide || op == Op::remainder ? divided(op, a, b) : picked(op, a, b);
}

/// `a` times or over `b`, where `a` is 0 or infinite.
Known scaled(const Known& a, const Known& b) {
  if (!is_bounded(b) || (b->low <= 0 && b->high >= 0) || !a || !(a->is(0) || is_endless(a)))
    return std::nullopt;
  return b->low > 0 ? *a : negated(*a);
}

Known added(const Known& a, const Known& b) {
  if (is_endless(a) && a->is_chosen && (!b || is_bounded(b) || b->is(a->low))) return a;
  return b && b->is(0) ? a : std::nullopt;
}

Known of_floats(Op op, const Known& a, const Known& b) {
  const auto either = [](const Known& first, const Known& second) {
    return first ? first : second;
  };
  if (op == Op::add) return either(added(a, b), added(b, a));
  if (op == Op::subtract) return of_floats(Op::add, a, b ? Known(negated(*b)) : b);
  if (op == Op::multiply) return either(scaled(a, b), scaled(b, a));
  if (op == Op::divide) return scaled(a, b);
  if (op == Op::exp || op == Op::shifted_exp)
    return a && a->is(-kEndless) ? Known(point(0)) : std::nullopt;
  return a && b ? picked(op, *a, *b) : std::nullopt;
}

Known selected(const Known& condition, Known a, Known b) {
  const bool is_decided = condition->low == condition->high;
  if (is_decided) (condition->is(1) ? b : a) = condition->is(1) ? a : b;
  if (!a || !b) return std::nullopt;
  return Interval{std::min(a->low, b->low), std::max(a->high, b->high),
                  is_decided || a->is_chosen || b->is_chosen};
}

/// With one operand, both are that one.
Known of_operator(const core::Node& node, DType from, const Known& a, const Known& b) {
  const Op op = node.op;
  const auto hides = [](const Known& zero, const Known& other) {
    return is_chosen_zero(zero) && (!other || is_bounded(other));
  };
  if ((op == Op::multiply || op == Op::scale) && (hides(a, b) || hides(b, a))) return point(0);
  if (core::compares(op)) return a && b ? Known(compared(op, *a, *b)) : std::nullopt;
  if (op == Op::convert) return a ? converted(*a, from, node.dtype) : a;
  if (core::is_inexact(from)) return of_floats(op, a, b);
  if (!a || !b) return std::nullopt;
  if (from == DType::boolean)
    return picked(op == Op::add ? Op::max : op == Op::multiply ? Op::min : op, *a, *b);
  const Known whole = of_integers(op, *a, *b);
  return whole ? within(*whole, node.dtype) : whole;
}

}  // namespace

Known interval_at(const void* element, DType dtype) {
  core::Node node{core::Op::literal, dtype};
  std::memcpy(node.bytes.data(), element, size_of(dtype));
  if (core::is_inexact(dtype)) {
    const std::optional<double> number =
        core::is_half(dtype) ? core::half_value(node.bytes[0], dtype) : core::real_number(node);
    return number && !std::isnan(*number) ? Known(point(*number)) : std::nullopt;
  }
  if (dtype == DType::boolean) return point(node.bytes[0] != 0 ? 1 : 0);
  if (core::is_unsigned(dtype)) return within(point(static_cast<double>(node.bytes[0])), dtype);
  const int unused = 64 - 8 * size_of(dtype);
  const std::int64_t number = static_cast<std::int64_t>(node.bytes[0] << unused) >> unused;
  return within(point(static_cast<double>(number)), dtype);
}

Known evaluate_on_intervals(const core::Expression& function, std::span<const Known> arguments) {
  std::vector<Known> values;
  values.reserve(function.nodes.size());
  for (const core::Node& node : function.nodes) {
    const auto [first, second, third] = node.operands;
    Known value;
    if (node.op == Op::argument) {
      value = arguments[node.argument];
    } else if (node.op == Op::literal) {
      value = interval_at(node.bytes.data(), node.dtype);
    } else if (node.op == Op::select) {
      value = selected(values[first], values[second], values[third]);
    } else {
      const Known& a = values[first];
      const Known& b = values[second < 0 ? first : second];
      value = of_operator(node, function.nodes[first].dtype, a, b);
      if (value) value->is_chosen = (a && a->is_chosen) || (b && b->is_chosen);
    }
    values.push_back(!value && node.dtype == DType::boolean ? truth(false, false) : value);
  }
  return values.back();
}

TileSorter::TileSorter(const TileMask& mask, const Cut& rows, const Cut& columns,
                       std::span<const Known> scalars)
    : mask_(mask), rows_(rows), columns_(columns), arguments_(TileMask::kFirstScalar) {
  arguments_.insert(arguments_.end(), scalars.begin(), scalars.end());
}

// It halves the columns until a condition holds, so a long run costs no more than a short one.
template <class Visit>
void TileSorter::visit_runs(std::int64_t row, bool from_right, const Visit& visit) const {
  const auto positions = [](const Cut& cut, std::int64_t begin, std::int64_t end) {
    return Interval{static_cast<double>(begin * cut.block),
                    static_cast<double>(std::min(end * cut.block, cut.extent) - 1)};
  };
  std::vector<Known> arguments = arguments_;
  arguments[TileMask::kRow] = positions(rows_, row, row + 1);
  const auto holds = [&](const core::Expression& condition) {
    return !condition.nodes.empty() && evaluate_on_intervals(condition, arguments)->is(1);
  };
  const bool has_mask = !mask_.is_skipped.nodes.empty() || !mask_.is_unmasked.nodes.empty();
  for (std::vector<Run> pending = {{0, columns_.count(), TileKind::masked}}; !pending.empty();) {
    Run run = pending.back();
    pending.pop_back();
    arguments[TileMask::kColumn] = positions(columns_, run.begin, run.end);
    if (holds(mask_.is_skipped)) {
      run.kind = TileKind::skipped;
    } else if (holds(mask_.is_unmasked)) {
      run.kind = TileKind::unmasked;
    } else if (const std::int64_t middle = (run.begin + run.end) / 2;
               has_mask && middle > run.begin) {
      pending.insert(pending.end(), {{middle, run.end, run.kind}, {run.begin, middle, run.kind}});
      if (from_right) std::swap(pending.back(), pending[pending.size() - 2]);
      continue;
    }
    if (!visit(run)) return;
  }
}

std::vector<TileSorter::Run> TileSorter::runs_in(std::int64_t row) const {
  std::vector<Run> runs;
  visit_runs(row, /*from_right=*/false, [&](const Run& run) {
    runs.push_back(run);
    return true;
  });
  return runs;
}

std::optional<std::int64_t> TileSorter::first_kept(std::int64_t row, bool from_right) const {
  std::optional<std::int64_t> first;
  visit_runs(row, from_right, [&](const Run& run) {
    if (run.kind != TileKind::skipped) first = from_right ? run.end - 1 : run.begin;
    return !first;
  });
  return first;
}

std::array<double, kTileKinds> TileSorter::count(std::int64_t samples) const {
  samples = std::min(samples, rows_.count());
  const double each = static_cast<double>(rows_.count()) / static_cast<double>(samples);
  std::array<double, kTileKinds> tiles = {};
  for (std::int64_t n = 0; n < samples; ++n) {
    for (const Run& run : runs_in(static_cast<std::int64_t>((static_cast<double>(n) + 0.5) * each)))
      tiles[static_cast<int>(run.kind)] += static_cast<double>(run.end - run.begin) * each;
  }
  return tiles;
}

BandPlace place_band(const TileMask& mask, const Cut& rows, std::int64_t row,
                     std::span<const std::int64_t> widths, std::span<const Known> scalars) {
  const Cut columns{.extent = widths.back(), .block = kBandGrain};
  const TileSorter sorter(mask, rows, columns, scalars);
  const std::int64_t begin = sorter.first_kept(row, /*from_right=*/false).value_or(0) * kBandGrain;
  const std::int64_t last = sorter.first_kept(row, /*from_right=*/true).value_or(0);
  const auto width =
      std::ranges::lower_bound(widths, std::min((last + 1) * kBandGrain, columns.extent) - begin);
  return {std::min(begin, columns.extent - *width), static_cast<int>(width - widths.begin())};
}

double share_of_band(const TileMask& mask, const Cut& rows, std::span<const std::int64_t> widths,
                     std::span<const Known> scalars, std::int64_t samples) {
  samples = std::min(samples, rows.count());
  std::int64_t columns = 0;
  for (std::int64_t n = 0; n < samples; ++n) {
    const std::int64_t row = (2 * n + 1) * rows.count() / (2 * samples);
    columns += widths[place_band(mask, rows, row, widths, scalars).width];
  }
  return static_cast<double>(columns) / static_cast<double>(samples * widths.back());
}

}  // namespace einsmith::planner
