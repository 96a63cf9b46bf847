#include "cpu/schedule/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// A search may take about a twentieth of one call, within these bounds.
constexpr double kCyclesPerEstimate = 20'000;
constexpr double kFewestEstimates = 40;
constexpr double kMostEstimates = 500;
constexpr double kMostRoughEstimates = 100;
constexpr double kGrowingShare = 0.7;  // the rest go to refining

/// Looks for the best box of one layout.
class BoxSearch {
 public:
  BoxSearch(const Layout& layout, BoxCosts& costs, int& estimates)
      : loops_(layout.loops), costs_(costs), estimates_(estimates), box_(loops_.size()) {}

  /// Starts from one tile.
  void start() {
    for (std::size_t n = 0; n < loops_.size(); ++n) {
      box_[n] = std::min<std::int64_t>(loops_[n].tile, loops_[n].extent);
    }
    best_ = estimate(box_);
    if (std::isfinite(best_.cycles)) return;
    // Either too many loops are ragged, or the reduction must not be cut.
    for (std::size_t n = 0; n < loops_.size(); ++n) {
      if (loops_[n].extent % box_[n] != 0) box_[n] = 1;
    }
    best_ = estimate(box_);
    if (std::isfinite(best_.cycles)) return;
    for (std::size_t n = 0; n < loops_.size(); ++n) {
      if (loops_[n].reduced) box_[n] = loops_[n].extent;
    }
    best_ = estimate(box_);
  }

  /// Starts, and keeps taking the step that gains most for the room that it uses.
  void grow() {
    for (std::size_t n = 0; n < loops_.size(); ++n) box_[n] = loops_[n].extent;
    const Traversal whole = estimate(box_);
    const std::vector<std::int64_t> whole_box = box_;
    if (whole.cycles < tuning::kCyclesPerThread) {
      best_ = whole;
      return;
    }
    start();
    std::vector<Step> steps(loops_.size());
    while (take_best_step(steps)) {
    }
    offer(whole_box, whole);
  }

  /// Tries the classic blocking of a large matrix product, which no series of gains leads to: a
  /// block of input 1 in the second cache, and a tall panel of input 0 in the third.
  void try_panels(const Layout& layout, double element_bytes, double l2_bytes, int threads) {
    const int count = static_cast<int>(loops_.size());
    const auto reduced =
        static_cast<int>(std::ranges::find_if(loops_, &Loop::reduced) - loops_.begin());
    for (const bool shares_rows : {true, false}) {
      std::vector<std::int64_t> box(count, 1);
      const auto fill = [&](int first, int end, double room) {
        double volume = 1;
        for (int n = first; n < end && room >= 2 * volume;
             volume *= static_cast<double>(box[n++])) {
          box[n] = size_for(n, static_cast<std::int64_t>(std::ceil(
                                   static_cast<double>(loops_[n].extent) * volume / room)));
        }
        return volume;
      };
      const double term_bytes = element_bytes * fill(reduced, count, tuning::kPanelTerms);
      fill(0, layout.columns_end, tuning::kL2ShareOfBuffer * l2_bytes / term_bytes);
      double rows = 1;
      for (int n = layout.columns_end; n < layout.rows_end; ++n)
        rows *= static_cast<double>(loops_[n].extent);
      const double sharing = shares_rows ? threads : 1;
      const double panels =
          sharing * std::ceil(rows * term_bytes / (tuning::kPanelBytes * sharing));
      fill(layout.columns_end, layout.rows_end, std::ceil(rows / panels));
      offer(box, estimate(box));
    }
  }

  /// Tries rows that the CPU's prefetchers follow, and enough of them to read each crossed input in
  /// runs of several lines. Growth stops short of that, since all rows below a page are alike.
  void try_long_rows(const Layout& layout, const Formula& formula) {
    std::vector<std::int64_t> box(loops_.size(), 1);
    const auto lengthen = [&](int operand, double bytes) {
      const int n = memory_order(loops_, operand).front();
      const auto wanted = static_cast<std::int64_t>(bytes) / formula.element_bytes(operand);
      box[n] = size_for(n, std::max<std::int64_t>(1, loops_[n].extent / wanted));
    };
    lengthen(kOutput, 2 * tuning::kFollowedBytes);
    for (const int input : formula.read_inputs()) {
      if (layout.staged[input]) lengthen(input, tuning::kCrossedRunBytes);
    }
    offer(box, estimate(box));
  }

  /// Trades room between pairs of loops.
  void refine(int most_estimates) {
    const int count = static_cast<int>(loops_.size());

    for (bool improved = true; improved;) {
      improved = false;
      for (int wider = -1; wider < count; ++wider) {
        for (int narrower = -1; narrower < count && estimates_ < most_estimates; ++narrower) {
          for (const double factor : {1.3, 2.0}) {
            std::vector<std::int64_t> box = box_;
            if (wider >= 0) box[wider] = scaled(wider, factor);
            if (narrower >= 0) box[narrower] = scaled(narrower, 1 / factor);
            const auto is_stuck = [&](int n) { return n >= 0 && box[n] == box_[n]; };
            if (wider == narrower || is_stuck(wider) || is_stuck(narrower)) continue;

            improved |= offer(box, estimate(box));
          }
        }
      }
    }
  }

  [[nodiscard]] const Traversal& best() const { return best_; }
  [[nodiscard]] const std::vector<std::int64_t>& box() const { return box_; }

 private:
  /// A larger block for one loop.
  struct Step {
    double gain = std::numeric_limits<double>::infinity();  // as a share of the time
    std::int64_t size = 0;
    Traversal traversal;
    bool is_current = false;  // or from a smaller box
  };

  Traversal estimate(Box box) {
    ++estimates_;
    return costs_.estimate(box);
  }

  /// Takes the box if it is clearly better.
  bool offer(const std::vector<std::int64_t>& box, const Traversal& traversal) {
    if (!(traversal.cycles < best_.cycles * 0.999)) return false;
    best_ = traversal;
    box_ = box;
    return true;
  }

  /// The size of `count` near-equal blocks.
  [[nodiscard]] std::int64_t size_for(int n, std::int64_t count) const {
    const Loop& loop = loops_[n];
    return std::min(loop.extent, round_up(divide_up(loop.extent, count), loop.tile));
  }

  /// A block of loop n that is larger or smaller by about `factor`; the same if there is none.
  [[nodiscard]] std::int64_t scaled(int n, double factor) const {
    const Loop& loop = loops_[n];
    const auto size = static_cast<double>(box_[n]);
    const auto extent = static_cast<double>(loop.extent);
    if (factor < 1) {
      const double wanted = std::max(1.0, std::min(size * factor, size - loop.tile));
      return size_for(n, static_cast<std::int64_t>(std::ceil(extent / wanted)));
    }
    const double wanted = std::max(size * factor, size + loop.tile);
    return size_for(n, std::max<std::int64_t>(1, static_cast<std::int64_t>(extent / wanted)));
  }

  Step try_step(int n) {
    Step best = {.gain = 0, .is_current = true};
    const std::int64_t size = box_[n];
    const std::int64_t extent = loops_[n].extent;
    if (size == extent) return best;
    const std::int64_t doubled = scaled(n, 2);
    // A whole loop is worth a try too: it may join its neighbours, or spare a sweep.
    for (const std::int64_t larger : {doubled, extent}) {
      box_[n] = larger;
      const Traversal traversal = estimate(box_);
      const double gain = (1 - traversal.cycles / best_.cycles) /
                          std::log(static_cast<double>(larger) / static_cast<double>(size));
      if (gain > best.gain) best = {gain, larger, traversal, true};
      if (doubled == extent || extent > 16 * size) break;
    }
    box_[n] = size;
    return best;
  }

  /// Gains mostly shrink as the box grows, so only the steps that looked best are tried again.
  bool take_best_step(std::vector<Step>& steps) {
    while (!steps.empty()) {
      auto step = std::ranges::max_element(steps, {}, &Step::gain);
      if (step->gain <= 0) step = std::ranges::find(steps, false, &Step::is_current);
      if (step == steps.end()) break;
      const int n = static_cast<int>(step - steps.begin());
      if (!step->is_current) {
        *step = try_step(n);
        continue;
      }
      box_[n] = step->size;
      best_ = step->traversal;
      for (Step& other : steps) other.is_current = false;
      return true;
    }
    return false;
  }

  const std::vector<Loop>& loops_;
  BoxCosts& costs_;
  int& estimates_;
  std::vector<std::int64_t> box_;
  Traversal best_;
};

int useful_threads(const Problem& problem, const Target& target, int most) {
  const Formula& formula = problem.formula;
  double cycles = (std::max(formula.term_instructions(), 1.0) * points_of(problem.loops) +
                   formula.write.instructions() * elements_of(problem.loops, kOutput)) *
                  tuning::kMultiplyAddCycles / formula.lanes(target.vector_bytes);
  for (const int operand : formula.operands()) {
    cycles += elements_of(problem.loops, operand) * formula.element_bytes(operand) /
              tuning::kFromL3.bytes_per_cycle;
  }
  return static_cast<int>(std::clamp(cycles / tuning::kCyclesPerThread, 1.0, 1.0 * most));
}

}  // namespace

std::vector<Schedule> rank_schedules(const Problem& problem, const Target& target,
                                     const ScheduleOptions& options, double margin) {
  const std::vector<Layout> layouts = list_layouts(problem, target);
  const Formula swapped = problem.formula.is_pairwise() ? problem.formula.swapped() : Formula{};
  const int threads = useful_threads(problem, target, options.threads);

  struct Candidate {
    bool is_barred;
    double least_cycles;
    int index;
  };
  std::vector<BoxCosts> costs;
  std::vector<Candidate> candidates;
  costs.reserve(layouts.size());
  candidates.reserve(layouts.size());
  for (const Layout& layout : layouts) {
    costs.emplace_back(layout.swapped ? swapped : problem.formula, layout, target, threads,
                       options.may_split);
    candidates.push_back({options.forced && options.forced != layout.strategy,
                          costs.back().least_cycles(), static_cast<int>(candidates.size())});
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& one) {
    return std::pair(one.is_barred, one.least_cycles);
  });

  std::vector<std::pair<BoxSearch, int>> searches;
  double least = std::numeric_limits<double>::infinity();
  int estimates = 0;
  const auto most_estimates = [&] {
    return margin * margin *
           std::clamp(least / kCyclesPerEstimate, kFewestEstimates,
                      options.is_rough ? kMostRoughEstimates : kMostEstimates);
  };
  for (const Candidate& candidate : candidates) {
    if (candidate.least_cycles >= least * margin || (candidate.is_barred && std::isfinite(least)))
      break;
    const Layout& layout = layouts[candidate.index];
    const bool has_panels =
        layout.staged[0] && layout.staged[1] && layout.strategy == Strategy::packed;
    const bool is_enough = std::isfinite(least) && estimates > kGrowingShare * most_estimates();
    const bool is_aligned = layout.strategy == Strategy::loops && !problem.formula.reduction &&
                            std::ranges::count(layout.staged, true) > 0;
    if (is_enough && !has_panels && !is_aligned) continue;
    BoxSearch search(layout, costs[candidate.index], estimates);
    if (is_enough) {
      search.start();
    } else {
      search.grow();
    }
    if (has_panels) {
      search.try_panels(layout, size_of(problem.formula.compute_type()),
                        static_cast<double>(target.l2_bytes), threads);
    }
    if (is_aligned) search.try_long_rows(layout, problem.formula);
    least = std::min(least, search.best().cycles);
    searches.emplace_back(std::move(search), candidate.index);
  }

  std::vector<std::pair<double, std::size_t>> order;
  order.reserve(searches.size());
  for (const auto& search : searches) order.emplace_back(search.first.best().cycles, order.size());
  std::ranges::sort(order);
  std::vector<Schedule> ranked;
  for (const auto& [cycles, n] : order) {
    if (!(cycles <= 1.1 * margin * least)) break;
    auto& [search, index] = searches[n];
    search.refine(static_cast<int>(most_estimates()));
    ranked.push_back({layouts[index], search.box(), search.best(), threads});
  }
  std::ranges::stable_sort(ranked, {}, [](const Schedule& one) { return one.traversal.cycles; });
  return ranked;
}

Schedule choose_schedule(const Problem& problem, const Target& target,
                         const ScheduleOptions& options) {
  return std::move(rank_schedules(problem, target, options, 1).front());
}

}  // namespace einsmith::cpu
