#include "blas/sweep.h"

#include <vector>

#include "blas/kernels/cache.h"
#include "blas/sharing.h"
#include "blas/vectors.h"

namespace einsmith::blas {
namespace {

constexpr int kSpreads = ColumnRun::kSpreads;
constexpr int kGathers = ColumnRun::kGathers;
constexpr int kUpdates = ColumnRun::kUpdates;
constexpr int kUpdatesAgain = ColumnRun::kUpdatesAgain;

/// A group's columns are neighbours, and the next group follows. Or with `interleaves` they lie
/// `groups` apart, and the next group is one column on.
template <class T>
void run_groups(const Sweep<T>& sweep, Range rows, Index first, int width, Index groups,
                std::uint8_t steps = 0, bool interleaves = false) {
  const auto from = [](const T* vector, Index n) {
    return vector == nullptr ? vector : vector + n;
  };
  ColumnRun variant = {
      dtype_of<T>(),       sweep.actions, static_cast<std::uint8_t>(width), 0, sweep.conjugates,
      sweep.alpha != T{1}, steps};
  ColumnRun::Arguments arguments;
  variant.rest = split_run<T>(rows.size(), arguments.length, variant.unrolled());
  const T* column = sweep.columns[first] + rows.begin;
  Index step = sweep.columns.step_after(first);
  arguments.group_stride = (interleaves ? 1 : width) * step * kBytes<T>;
  if (interleaves) step *= groups;
  for (int n = 0; n < width; ++n, step += sweep.columns.growth()) {
    arguments.columns[n] = column;
    column += step;
  }
  arguments.groups = groups;
  arguments.row_in = from(sweep.row_in, rows.begin);
  arguments.row_out = from(sweep.row_out, rows.begin);
  arguments.column_in = from(sweep.column_in, first);
  arguments.column_out = from(sweep.column_out, first);
  arguments.alpha = sweep.alpha;
  arguments.beta = sweep.beta;
  run_variant(variant, arguments);
}

/// Each of a group's columns goes on into its neighbour, so the prefetchers follow a few long runs
/// of memory, and not a new one for each column. Kernels want a group's elements of the vector side
/// by side, so those go through a copy.
template <class T>
[[gnu::noinline]] void run_interleaved(const Sweep<T>& given, Range rows, Index first, int width,
                                       Index groups) {
  constexpr Index kRoom = tuning::kMostColumnDistance * ColumnRun::kMostColumns / kParts<T>;
  std::array<T, kRoom> copy;
  const bool gathers = given.actions == kGathers;
  while (groups > 0) {
    const Index count = std::min(groups, tuning::kMostColumnDistance);
    const auto for_each_column = [&](const auto& visit) {
      for (Index group = 0; group < count; ++group) {
        for (int n = 0; n < width; ++n) visit(copy[group * width + n], first + n * count + group);
      }
    };
    const T* const vector = gathers ? given.column_out : given.column_in;
    for_each_column([&](T& element, Index column) { element = vector[column]; });
    Sweep<T> sweep = given;
    sweep.column_in = sweep.column_out = copy.data() - first;
    run_groups(sweep, rows, first, width, count, 0, true);
    if (gathers) {
      for_each_column([&](T element, Index column) { given.column_out[column] = element; });
    }
    first += count * width;
    groups -= count;
  }
}

/// One column's elements that no kernel takes: those of two ranges, and the diagonal if wanted.
template <int kActions, class T>
void finish_column(const Sweep<T>& sweep, Index j, Range top, Range bottom, bool has_diagonal) {
  constexpr bool kHasFactor = (kActions & (kSpreads | kUpdates)) != 0;
  T* const a = sweep.columns[j];
  const T* const x = sweep.row_in;
  T* const y = sweep.row_out;
  const bool conjugates_spread = (sweep.conjugates & ColumnRun::kSpread) != 0;
  const bool conjugates_gathered = (sweep.conjugates & ColumnRun::kGathered) != 0;
  const T factor = kHasFactor ? scaled(sweep.alpha, sweep.column_in[j]) : T{};
  const T other = (kActions & kUpdatesAgain) != 0 ? scaled(sweep.beta, sweep.column_out[j]) : T{};
  const auto change = [&](Index i) {
    if constexpr ((kActions & kUpdatesAgain) != 0) return times(x[i], factor) + times(y[i], other);
    return times(x[i], factor);
  };
  T sum = {};
  const auto visit = [&](Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const T element = a[i];
      if constexpr ((kActions & kUpdates) != 0) a[i] = element + change(i);
      if constexpr ((kActions & kSpreads) != 0) {
        y[i] += times(conjugate_if(conjugates_spread, element), factor);
      }
      if constexpr ((kActions & kGathers) != 0) {
        sum += times(conjugate_if(conjugates_gathered, element), x[i]);
      }
    }
  };
  visit(top);
  visit(bottom);
  const auto by_diagonal = [&](bool conjugates, T value) {
    if (sweep.diagonal == Diagonal::unit) return value;
    if (sweep.diagonal == Diagonal::real) return std::real(a[j]) * value;
    return times(conjugate_if(conjugates, a[j]), value);
  };
  if (has_diagonal) {
    if constexpr ((kActions & kUpdates) != 0) {
      a[j] = sweep.diagonal == Diagonal::real ? T{std::real(a[j]) + std::real(change(j))}
                                              : a[j] + change(j);
    } else if constexpr ((kActions & kSpreads) != 0) {
      y[j] += by_diagonal(conjugates_spread, factor);
    } else {
      sum += by_diagonal(conjugates_gathered, x[j]);
    }
  }
  if constexpr ((kActions & kGathers) != 0) sweep.column_out[j] += scaled(sweep.alpha, sum);
}

/// A kernel takes the rows that all of a group's columns have, and the steps at their ends if
/// whole.
template <int kActions, class T>
[[gnu::flatten]] void run_ragged(const Sweep<T>& given, Range rows, Range span, int group) {
  const Sweep<T> sweep = given;  // which no store can then change
  // A diagonal that no kernel takes waits, since a load right after the kernel's stores stalls.
  Range waiting;
  const auto finish_diagonal = [&] {
    for (Index j = waiting.begin; j < waiting.end; ++j)
      finish_column<kActions>(sweep, j, {}, {}, true);
  };
  for (Index first = span.begin; first < span.end; first += group) {
    const Index end = std::min(first + group, span.end);
    const Range leading = sweep.columns.rows_of(first).within(rows);
    const Range trailing = sweep.columns.rows_of(end - 1).within(rows);
    Range taken = {trailing.begin, leading.end};
    const Index height = end - first - 1;
    const bool steps_above = height > 0 && trailing.begin - leading.begin == height;
    const bool steps_below = height > 0 && trailing.end - leading.end == height;
    Range diagonal = sweep.diagonal == Diagonal::skipped ? Range{} : rows.within({first, end});
    if (taken.size() >= 0 &&
        taken.size() + (steps_above || steps_below ? height : 0) >= tuning::kLeastKernelRows) {
      int steps = (steps_above ? ColumnRun::kAbove : 0) | (steps_below ? ColumnRun::kBelow : 0);
      const bool is_lower = sweep.columns.above() < 0;
      if (sweep.diagonal == Diagonal::stored && diagonal.size() > height &&
          (is_lower ? steps_above : steps_below)) {
        steps |= is_lower ? ColumnRun::kDiagonalAbove : ColumnRun::kDiagonalBelow;
        diagonal = {};
      }
      run_groups(sweep, taken, first, end - first, 1, steps);
      taken = {steps_above ? leading.begin : taken.begin, steps_below ? trailing.end : taken.end};
    } else {
      taken = {rows.end, rows.end};
    }
    if (taken.begin <= leading.begin && taken.end >= trailing.end) {
      if (waiting.end != diagonal.begin || waiting.size() >= tuning::kMostWaitingColumns) {
        finish_diagonal();
        waiting.begin = diagonal.begin;
      }
      waiting.end = diagonal.end;
      continue;
    }
    for (Index j = first; j < end; ++j) {
      const Range own = sweep.columns.rows_of(j).within(rows);
      finish_column<kActions>(sweep, j, {own.begin, std::min(own.end, taken.begin)},
                              {taken.end, own.end}, diagonal.begin <= j && j < diagonal.end);
    }
  }
  finish_diagonal();
}

/// A task's own sums for a range of an output that tasks share.
template <class T>
struct Partial {
  Range range;
  T* origin = nullptr;  // where element 0 would lie
};

template <class T>
void add_partials(const std::vector<Partial<T>>& partials, Range whole, T* output) {
  Index elements = 0;
  for (const Partial<T>& partial : partials) elements += partial.range.size();
  const double work = static_cast<double>(elements * kBytes<T>) / tuning::kBytesPerThread;
  share_range(work, whole, geometry<T>().lanes, [&](Range part) {
    for (const Partial<T>& partial : partials) {
      const Range both = partial.range.within(part);
      if (both.empty()) continue;
      Views<Real<T>>::add(
          1, {reinterpret_cast<Real<T>*>(partial.origin + both.begin), both.size() * kParts<T>},
          {reinterpret_cast<Real<T>*>(output + both.begin), both.size() * kParts<T>});
    }
  });
}

}  // namespace

template <class T>
void Sweep<T>::run(Range rows, Range span) const {
  span = span.within(columns.columns_in(rows));
  if (rows.empty() || span.empty()) return;
  const Geometry& sizes = geometry<T>();
  const bool is_double = actions != kSpreads && actions != kGathers;
  const int group = is_double ? sizes.small_group : sizes.group;
  if (columns.growth() == 0 && columns.rows_of(span.end - 1).begin <= rows.begin &&
      columns.rows_of(span.begin).end >= rows.end) {
    const Index groups = span.size() >> std::countr_zero(static_cast<unsigned>(group));
    const Index rest = span.size() - groups * group;
    constexpr Index kHeight = tuning::kSweptBytes / kBytes<T>;
    for (Index top = rows.begin; top < rows.end; top += kHeight) {
      const Range part = rows.within({top, top + kHeight});
      const Index bytes = part.size() * kBytes<T>;
      if (bytes * span.size() > tuning::kMostNeighbouringBytes &&
          bytes >= tuning::kLeastDistantColumnBytes && std::has_single_bit(actions)) {
        run_interleaved(*this, part, span.begin, group, groups);
      } else if (groups > 0) {
        run_groups(*this, part, span.begin, group, groups);
      }
      if (rest > 0) run_groups(*this, part, span.end - rest, rest, 1);
    }
    return;
  }
  switch (actions) {
    case kSpreads:
      return run_ragged<kSpreads>(*this, rows, span, group);
    case kGathers:
      return run_ragged<kGathers>(*this, rows, span, group);
    case kSpreads | kGathers:
      return run_ragged<kSpreads | kGathers>(*this, rows, span, group);
    case kUpdates:
      return run_ragged<kUpdates>(*this, rows, span, group);
    default:
      return run_ragged<kUpdates | kUpdatesAgain>(*this, rows, span, group);
  }
}

template <class T>
void Sweep<T>::split_and_run(Range rows, Range span) const {
  span = span.within(columns.columns_in(rows));
  rows = rows.within(columns.rows_in(span));
  const Index width = columns.below() + columns.above() + 2;
  const bool is_triangle = diagonal != Diagonal::skipped && 2 * width > rows.size();
  const double bytes = static_cast<double>(std::min(width, rows.size()) * kBytes<T>) *
                       static_cast<double>(span.size()) * (is_triangle ? 0.5 : 1);
  const int threads = rows.empty() ? 1 : threads_for(bytes / tuning::kBytesPerThread);
  if (threads == 1) return run(rows, span);

  // Whole columns are the longest runs of memory, so rows are split only where columns are few.
  constexpr Index kLeastColumns = 32;
  const bool splits_rows = actions != (kSpreads | kGathers) && rows.size() > span.size() &&
                           span.size() < kLeastColumns * threads;
  const Slope slope = !is_triangle          ? Slope::level
                      : columns.below() < 0 ? Slope::rising
                                            : Slope::falling;
  const auto part = [&](Index task) {
    return part_of(splits_rows ? rows : span, task, threads, geometry<T>().lanes, slope);
  };
  const bool shares_output = (actions & (splits_rows ? kGathers : kSpreads)) != 0;
  auto partials =
      unless_out_of_memory([&] { return std::vector<Partial<T>>(shares_output ? threads : 0); });
  constexpr Index kLine = 64 / kBytes<T>;
  Index room = 0;
  for (Index task = 1; task < std::ssize(partials); ++task) {
    const Range own = part(task);
    const Range reach =
        splits_rows ? columns.columns_in(own).within(span) : columns.rows_in(own).within(rows);
    if (!own.empty() && !reach.empty()) partials[task].range = reach;
    room += round_up(partials[task].range.size(), kLine);
  }
  Buffer<T> buffer;
  T* next = buffer.hold(room);
  if (next == nullptr || (shares_output && partials.empty())) return run(rows, span);
  for (Partial<T>& partial : partials) {
    partial.origin = next - partial.range.begin;
    next += round_up(partial.range.size(), kLine);
  }
  share(threads, threads, [&](Index task) {
    Sweep own = *this;
    if (shares_output && task > 0) {
      const auto [range, origin] = partials[task];
      std::fill(origin + range.begin, origin + range.end, T{});
      own.row_out = own.column_out = origin;
    }
    splits_rows ? own.run(part(task), span) : own.run(rows, part(task));
  });
  if (shares_output) {
    add_partials(partials, splits_rows ? span : rows, splits_rows ? column_out : row_out);
  }
}

#define EINSMITH_INSTANTIATE(T) template struct Sweep<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
