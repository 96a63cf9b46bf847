#include "cpu/schedule/unrolling.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <tuple>

#include "core/dtype_traits.h"
#include "cpu/costs.h"
#include "cpu/schedule/loop_list.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

constexpr double kShuffleShareOfMove = 0.5;

int most_vectors_in_body(const Formula& formula) {
  const double each =
      formula.term_instructions() + (formula.reduction ? 0 : formula.write.instructions());
  const double fitting = tuning::kMostInstructionsInBody / std::max(each, 1.0);
  return std::clamp(static_cast<int>(fitting), 2, tuning::kMostVectorsInBody);
}

/// Displacements go to scalar registers.
OperandList inputs_in_lanes(const Formula& formula) {
  OperandList inputs;
  for (const int input : formula.read_inputs()) {
    if (!formula.inputs[input].is_displacement) inputs.add(input);
  }
  return inputs;
}

/// Builds the micro-tile whose lanes follow one operand, the guide.
class Unroller {
 public:
  Unroller(const Formula& formula, const std::vector<Loop>& loops, const Target& target, int guide)
      : formula_(formula),
        target_(target),
        loops_(loops),
        guide_(guide),
        lanes_(formula.lanes(target.vector_bytes)),
        registers_per_sum_(
            std::max(formula.state_parts(), core::is_complex(formula.compute_type()) ? 2 : 1)),
        is_compensated_(formula.is_compensated()),
        inputs_(inputs_in_lanes(formula)),
        instructions_(formula.term_instructions()),
        most_vectors_(most_vectors_in_body(formula)) {
    for (Loop& loop : loops_) loop.unroll = 1;
    for (const int operand : formula.operands()) {
      orders_[operand] = memory_order(loops_, operand);
    }
  }

  /// With `skips_innermost`, the lanes begin at the guide's second loop.
  Unrolling build(bool skips_innermost = false) && {
    skipped_loops_ = skips_innermost ? 1 : 0;
    choose_run();
    if (slide()) return finish();
    lengthen_run();
    for (const int input : inputs_) follow_memory(input);
    unroll_reduced();
    if (!tile_dot_products()) {
      unroll_kept();
      return finish();
    }
    Unrolling tiled = finish();
    tiled.term_cycles *= tuning::kTiledDotShare;
    return tiled;
  }

 private:
  [[nodiscard]] bool in_run(int n) const { return std::ranges::find(run_, n) != run_.end(); }
  [[nodiscard]] bool run_is_reduced() const { return !run_.empty() && loops_[run_[0]].reduced; }

  [[nodiscard]] int run_points() const {
    int points = 1;
    for (const int n : run_) points *= loops_[n].unroll;
    return points;
  }

  [[nodiscard]] int run_vectors() const {
    return static_cast<int>(divide_up(run_points(), lanes_));
  }

  /// How many vectors the micro-tile has: in the kept loops alone, or in all.
  [[nodiscard]] int vectors(bool with_reduced) const {
    int count = with_reduced || !run_is_reduced() ? run_vectors() : 1;
    for (int n = 0; n < std::ssize(loops_); ++n) {
      if (!in_run(n) && (with_reduced || !loops_[n].reduced)) count *= loops_[n].unroll;
    }
    return count;
  }

  [[nodiscard]] double terms() const { return terms_of(loops_); }

  /// Sums wait in registers, and leave some for the inputs.
  [[nodiscard]] int most_kept_vectors() const {
    if (terms() <= 2) return most_vectors_;
    // Each row of packed weights also holds its bytes and its scale.
    if (formula_.unpacks()) return target_.vector_registers / 4;
    int spare = instructions_ <= 2 * registers_per_sum_ &&
                        (formula_.is_multiply_add() || inputs_.size() == 1)
                    ? 0
                    : 3;
    if (instructions_ > tuning::kMostTermInstructionsInMicroTile) spare = 6;
    const int each = is_compensated_ ? 2 : registers_per_sum_;
    return std::clamp((target_.vector_registers * 5 / 8 - spare) / each, 1, most_vectors_);
  }

  /// The short chains of a compensated sum overlap each other, so fewer sums keep the CPU busy.
  [[nodiscard]] int sums_in_flight() const {
    return tuning::kSumsInFlight / (is_compensated_ ? 2 : registers_per_sum_);
  }

  /// Whether an input's rows along this loop all fall in one set of the first cache.
  [[nodiscard]] bool aliases(const Loop& loop) const {
    return std::ranges::any_of(inputs_, [&](int input) {
      const std::int64_t stride = loop.strides[input];
      return stride != 0 && stride % (target_.l1_bytes / tuning::kCacheWays) == 0;
    });
  }

  /// Grows a loop's micro-tile towards `wanted`, as far as the budgets allow.
  void grow(int n, std::int64_t wanted) {
    Loop& loop = loops_[n];
    int most = most_vectors_ * loop.unroll / vectors(true);
    if (!loop.reduced) most = std::min(most, most_kept_vectors() * loop.unroll / vectors(false));
    if (!loop.reduced && aliases(loop) && run_is_reduced())
      most = std::min(most, tuning::kMostAliasedRows);
    const auto microtile = static_cast<int>(std::min<std::int64_t>({wanted, loop.extent, most}));
    if (microtile <= loop.unroll) return;
    loop.unroll = microtile;
    if (std::ranges::find(unrolled_, n) == unrolled_.end()) unrolled_.push_back(n);
  }

  /// Takes the guide's innermost loops, until they fill a vector.
  void choose_run() {
    std::int64_t points = 1;
    for (const int n : std::span(orders_[guide_]).subspan(skipped_loops_)) {
      Loop& loop = loops_[n];
      if (!run_.empty()) {
        const Loop& last = loops_[run_.back()];
        const bool continues = loop.strides[guide_] == last.strides[guide_] * last.extent;
        if (!continues || loop.reduced != last.reduced) break;
      }
      run_.push_back(n);
      if (loop.extent < divide_up(lanes_, points) && !loop.is_variable()) {
        loop.unroll = static_cast<int>(loop.extent);
        points *= loop.extent;
        continue;
      }
      // The shortest micro-tile that leaves no lane idle, if that is not too long.
      std::int64_t microtile = lanes_ / std::gcd(points, lanes_);
      const std::int64_t most = std::min(tuning::kSumsInFlight, most_kept_vectors()) * lanes_;
      if (points * microtile > most) microtile = std::min<std::int64_t>(most, 3 * lanes_) / points;
      loop.unroll = static_cast<int>(std::min(microtile, loop.extent));
      break;
    }
  }

  /// How many of the first lanes are adjacent in an operand; 0 if it is the same in all.
  [[nodiscard]] int adjacent_lanes(int operand) const {
    if (std::ranges::all_of(run_, [&](int n) { return loops_[n].strides[operand] == 0; })) return 0;
    int count = 1;
    for (const int n : run_) {
      if (loops_[n].strides[operand] != count * formula_.element_bytes(operand)) break;
      count *= loops_[n].unroll;
    }
    return count;
  }

  [[nodiscard]] bool is_direct(int operand) const {
    if (operand != kOutput && formula_.inputs[operand].is_position) return true;
    const int adjacent = adjacent_lanes(operand);
    return adjacent == 0 || adjacent >= std::min(lanes_, run_points());
  }

  [[nodiscard]] bool is_read_for_terms(int input) const {
    return formula_.inputs[input].host != kOutput;
  }

  /// A long sum down the columns of a narrow matrix reads memory in order if one micro-tile has
  /// whole rows, one from each of a few parts. That gains more than it costs to keep the sums on
  /// the stack.
  [[nodiscard]] bool takes_whole_rows(std::int64_t row_points) const {
    if (!is_compensated_ || formula_.keeps_order || run_is_reduced()) return false;
    const double vectors =
        static_cast<double>(divide_up(row_points, lanes_)) * tuning::kFetchedStreams;
    return static_cast<double>(row_points) == elements_of(loops_, kOutput) &&
           terms() >= tuning::kLeastTermsForWholeRows &&
           vectors * std::max(instructions_, 2.0) <= tuning::kMostInstructionsForWholeRows;
  }

  [[nodiscard]] int terms_in_body() const {
    return is_compensated_ ? tuning::kCompensatedTermsInBody : tuning::kPairwiseChain;
  }

  /// Memory serves a gathered row fastest in long pieces, which again repay sums on the stack.
  [[nodiscard]] bool sums_gathered_rows() const {
    return formula_.summation != planner::Summation::plain && !formula_.keeps_order &&
           !run_.empty() && !run_is_reduced() && instructions_ <= 4 &&
           std::ranges::any_of(inputs_, [&](int input) {
             return formula_.inputs[input].is_displaced() && adjacent_lanes(input) > 0;
           });
  }

  void lengthen_run() {
    if (run_.empty()) return;
    bool is_gathered = false;
    for (const int input : inputs_) is_gathered |= is_read_for_terms(input) && !is_direct(input);
    int wanted = 4;
    if (formula_.unpacks() && run_is_reduced()) {
      // A longer run of packed weights shares the work on their positions and scales.
      wanted = 4;
    } else if (is_gathered) {
      wanted = std::max(1, tuning::kLineBytes / target_.vector_bytes);
    } else if (run_is_reduced()) {
      wanted = elements_of(loops_, kOutput) >= 4 ? 2 : std::max(8 / registers_per_sum_, 2);
      if (formula_.takes_positions() && loops_.size() == 1) wanted = 2 * tuning::kFetchedStreams;
      if (formula_.reduction == core::Op::max_and_sum_exp && !formula_.merges_states)
        wanted = tuning::kPreparedTerms;
      if (is_compensated_)
        wanted = std::clamp(most_vectors_ / 4, 2, tuning::kCompensatedTermsInBody);
    } else if (terms() > tuning::kShortSum) {
      wanted = sums_in_flight();
    }
    const int most = (is_compensated_ || formula_.has_state()) && run_is_reduced()
                         ? most_vectors_
                         : most_kept_vectors();
    Loop& last = loops_[run_.back()];
    const std::int64_t inner = run_points() / last.unroll;
    if (!is_gathered && takes_whole_rows(inner * last.extent)) {
      last.unroll = static_cast<int>(last.extent);
      most_vectors_ = run_vectors() * tuning::kFetchedStreams;
      return;
    }
    if (!is_gathered && sums_gathered_rows()) {
      last.unroll = static_cast<int>(
          std::min<std::int64_t>(last.extent, tuning::kGatheredVectors * lanes_ / inner));
      most_vectors_ = run_vectors() * terms_in_body();
      return;
    }
    // A loop that is only a little longer than the micro-tile is better unrolled whole.
    const int whole = std::min(wanted * 3 / 2, std::max(wanted, most));
    if (last.extent <= whole * lanes_ / inner && !last.is_variable()) {
      last.unroll = static_cast<int>(last.extent);
    } else {
      const int factor = std::max(1, std::min(wanted, most) / run_vectors());
      last.unroll = static_cast<int>(std::min<std::int64_t>(last.extent, last.unroll * factor));
    }
  }

  /// Where a kept loop and a short reduced one step alike through an input, as in a depthwise
  /// convolution, a column of sums shares each row that is loaded. The rows take as many registers
  /// as the sums.
  bool slide() {
    if (run_.empty() || run_is_reduced() || run_vectors() > 1 || is_compensated_ ||
        formula_.keeps_order || registers_per_sum_ > 1 || instructions_ > 1 ||
        !std::ranges::all_of(
            inputs_, [&](int input) { return !is_read_for_terms(input) || is_direct(input); })) {
      return false;
    }
    for (const int input : inputs_) {
      for (const int taps : ordered(true)) {
        const Loop& window = loops_[taps];
        const std::vector<int> kept = ordered(false);
        const auto rows = std::ranges::find_if(kept, [&](int n) {
          return !in_run(n) &&
                 std::abs(loops_[n].strides[input]) == std::abs(window.strides[input]);
        });
        const int sums = std::min(target_.vector_registers / 2 - 1, tuning::kMostSlidingSums);
        if (rows == kept.end() || adjacent_lanes(input) == 0 || window.strides[input] == 0 ||
            window.is_variable() || window.extent < 3 || window.extent > tuning::kMostSlidingTaps ||
            loops_[*rows].extent < sums) {
          continue;
        }
        loops_[*rows].unroll = sums;
        loops_[taps].unroll = static_cast<int>(window.extent);
        unrolled_ = {*rows, taps};
        sliding_input_ = input;
        return true;
      }
    }
    return false;
  }

  /// Unrolls an input's innermost loops, so that what is loaded for one vector serves others.
  void follow_memory(int input) {
    if (is_direct(input) || !is_read_for_terms(input)) return;
    const std::int64_t wanted = formula_.reduction ? 16 : tuning::kLineBytes;
    std::int64_t covered = formula_.element_bytes(input);
    for (const int n : orders_[input]) {
      const Loop& loop = loops_[n];
      if (covered >= wanted || std::abs(loop.strides[input]) != covered) break;
      // Sixteen elements bound the code for narrow types.
      if (loop.reduced && formula_.keeps_order && n != ordered(true).front()) break;
      if (!in_run(n)) grow(n, std::min<std::int64_t>(16, divide_up(wanted, covered)));
      covered *= loop.unroll;
    }
  }

  /// The loops of one kind, in the order that suits the largest operand that varies in them.
  [[nodiscard]] std::vector<int> ordered(bool reduced) const {
    const int larger = largest_input_of(loops_);
    const bool input_leads = 2 * elements_of(loops_, kOutput) <= elements_of(loops_, larger);
    std::vector<int> order;
    const auto include = [&](int n) {
      if (loops_[n].reduced == reduced && std::ranges::find(order, n) == order.end()) {
        order.push_back(n);
      }
    };
    for (const int operand : {input_leads ? larger : kOutput, larger, larger == 0 ? 1 : 0}) {
      if (!reduced || !formula_.keeps_order) std::ranges::for_each(orders_[operand], include);
    }
    for (int n = 0; n < std::ssize(loops_); ++n) include(n);
    return order;
  }

  void unroll_reduced() {
    if (run_is_reduced()) return;
    const bool is_short = terms() <= tuning::kShortSum;
    for (const int n : ordered(true)) {
      const std::int64_t wanted = is_compensated_ || sums_gathered_rows()
                                      ? divide_up(terms_in_body() * vectors(false), vectors(true))
                                      : divide_up(2 * tuning::kSumsInFlight, vectors(true));
      grow(n, is_short ? loops_[n].extent : wanted);
      if (loops_[n].repeats()) break;
    }
  }

  /// Whether a vector of what an input reads serves every step of this loop.
  [[nodiscard]] bool is_shared_along(int input, int n) const {
    const auto is_constant = [&](int operand) { return loops_[n].strides[operand] == 0; };
    return is_constant(input) && std::ranges::all_of(formula_.hosted_by(input), is_constant);
  }

  /// For a vector of terms, with each `read` done once for all the sums that share it.
  [[nodiscard]] double shared_instructions() const {
    double count = formula_.combining_instructions();
    for (const int input : formula_.hosted_by(Input::kCombined)) {
      double uses = 1;
      for (int n = 0; n < std::ssize(loops_); ++n) {
        if (!in_run(n) && is_shared_along(input, n)) uses *= loops_[n].unroll;
      }
      count += formula_.inputs[input].read.instructions() / uses;
    }
    return count;
  }

  /// In a thin product of narrow inputs the lanes run along the sum, and the micro-tile has some
  /// rows of each input. A quantised input is converted once for all rows of the other.
  bool tile_dot_products() {
    // Plain floats wait for memory, and do better with the few streams of `unroll_kept`.
    const bool multiplies =
        formula_.multiplies_lanes() || (formula_.sums_real_products() && instructions_ > 1);
    if (!run_is_reduced() || is_compensated_ || !multiplies || formula_.combine.nodes.size() != 3 ||
        formula_.hosted_by(Input::kCombined).size() != 2 || unrolled_.size() > 1) {
      return false;
    }
    const std::vector<int> kept = ordered(false);
    std::array<int, 2> rows = {};
    int spare = 1;
    for (const int input : {0, 1}) {
      const auto own = std::ranges::find_if(
          kept, [&](int n) { return is_shared_along(1 - input, n) && !is_shared_along(input, n); });
      if (own == kept.end() || loops_[*own].unroll > 1) return false;
      rows[input] = *own;
      spare += 2 * formula_.hosted_by(input).size();
    }
    const bool adds_apart =
        formula_.compute_type() == DType::i32 && !target_.dot_instructions.of_mixed_bytes;
    spare += adds_apart ? 1 : 0;
    const auto passes = [&](int input, int size) {
      const std::int64_t extent = loops_[rows[input]].extent;
      return static_cast<double>(divide_up(extent, size)) / static_cast<double>(extent);
    };
    const auto most = [&](int input) {
      const Loop& loop = loops_[rows[input]];
      return std::min<std::int64_t>(loop.extent, aliases(loop) ? tuning::kMostAliasedRows : 8);
    };
    const auto reading = [&](int input) { return 1 + formula_.inputs[input].read.instructions(); };
    std::array<int, 2> best = {1, 1};
    double least = std::numeric_limits<double>::infinity();
    for (int a = 1; a <= most(0); ++a) {
      for (int b = 1; b <= most(1) && a * b + std::min(a, b) + spare <= target_.vector_registers;
           ++b) {
        const double cost = reading(0) * passes(1, b) + reading(1) * passes(0, a);
        if (cost < least) std::tie(least, best) = std::pair(cost, std::array{a, b});
      }
    }
    // The rows of the first to be unrolled wait in registers, while those of the other pass by.
    const int first = best[1] < best[0] ? 1 : 0;
    for (const int input : {first, 1 - first}) {
      loops_[rows[input]].unroll = best[input];
      unrolled_.push_back(rows[input]);
    }
    return true;
  }

  /// Gives a small micro-tile more work, first from loops along which an input is reused.
  void unroll_kept() {
    const int wanted = terms() > 2 ? sums_in_flight() : 4;
    const std::vector<int> order = ordered(false);
    for (const int input : inputs_) {
      if (inputs_.size() == 1 || !is_read_for_terms(input) || formula_.inputs[input].is_constant)
        continue;
      // Beside more arithmetic a load is free, and fewer streams are easier to fetch.
      if (!formula_.is_pairwise() && !formula_.reduction && is_direct(input)) continue;
      const auto reused = std::ranges::find_if(
          order, [&](int n) { return loops_[n].strides[input] == 0 && !in_run(n); });
      if (reused == order.end()) continue;
      const std::int64_t extent = loops_[*reused].extent;
      grow(*reused, extent <= 4 ? extent : 4 - static_cast<int>(extent % 3 == 0));
    }
    for (const int n : order) {
      if (!in_run(n)) grow(n, loops_[n].unroll * (wanted / vectors(false)));
      if (loops_[n].repeats() && !in_run(n)) break;
    }
  }

  /// To move one vector of an operand.
  [[nodiscard]] double vector_cycles(int operand) const {
    const int count = std::min(lanes_, run_points());
    const int bytes = formula_.element_bytes(operand);
    const double direct = operand == kOutput ? tuning::kStoreCycles : tuning::kLoadCycles;
    if (is_direct(operand))
      return count < lanes_ && adjacent_lanes(operand) > 0 ? 2 * direct : direct;
    const double pieces = static_cast<double>(count) / adjacent_lanes(operand);
    if (operand == kOutput) return pieces * (tuning::kPieceCycles + tuning::kStoreCycles) * 0.7;
    double cycles = pieces * tuning::kPieceCycles;
    const int innermost = orders_[operand].front();
    const bool is_transposed = !in_run(innermost) && loops_[innermost].strides[operand] == bytes &&
                               loops_[innermost].unroll * bytes >= 16;

    std::int64_t span = bytes;
    int left = count;
    for (const int n : run_) {
      span += (std::min(left, loops_[n].unroll) - 1) * std::abs(loops_[n].strides[operand]);
      left = static_cast<int>(divide_up(left, loops_[n].unroll));
    }
    if (bytes < 4) {
      if (4 * count > target_.vector_bytes) return cycles;
      if (span <= 4 || 2 * span == count) return std::min(cycles, tuning::kLoadCycles);
      return is_transposed ? std::min(cycles, tuning::kTransposedCycles + 1) : cycles;
    }
    // The elements of a tiny matrix are loaded once, and shuffled into several vectors.
    const bool shares_loads =
        span <= target_.vector_bytes && std::ranges::any_of(orders_[operand], [&](int n) {
          return !in_run(n) && loops_[n].unroll > 1 &&
                 std::abs(loops_[n].strides[operand]) < target_.vector_bytes;
        });
    const double window = tuning::kWindowCycles - (shares_loads ? tuning::kLoadCycles : 0);
    cycles = std::min(cycles, divide_up(span, target_.vector_bytes) * window);
    if (is_transposed) cycles = std::min(cycles, tuning::kTransposedCycles);
    return cycles;
  }

  Unrolling finish() {
    double moves = 0;
    double shuffles = 0;
    for (const int input : inputs_) {
      if (!is_read_for_terms(input)) continue;
      double uses = adjacent_lanes(input) == 0 ? run_vectors() : 1;
      for (int n = 0; n < std::ssize(loops_); ++n) {
        if (!in_run(n) && loops_[n].strides[input] == 0) uses *= loops_[n].unroll;
      }
      if (input == sliding_input_) {
        const int rows = loops_[unrolled_[0]].unroll;
        const int taps = loops_[unrolled_[1]].unroll;
        uses *= static_cast<double>(rows * taps) / (rows + taps - 1);
      }
      moves += vector_cycles(input) / uses;
      if (!is_direct(input)) shuffles += vector_cycles(input) / uses;
    }
    double arithmetic = std::max(tuning::kMultiplyAddCycles * registers_per_sum_,
                                 target_.costs->instruction_cycles *
                                     (formula_.reduction ? shared_instructions() : instructions_));
    // A load is free beside a long term, but a shuffle takes one of its ports.
    if (instructions_ > 2) arithmetic += kShuffleShareOfMove * shuffles;
    if (terms() > tuning::kShortSum && !run_is_reduced() && !is_compensated_) {
      arithmetic = std::max(arithmetic, tuning::kMultiplyAddLatency / vectors(false));
    }
    // The share of lanes at work, over the whole of the run's last loop.
    double filled = 1;
    if (!run_.empty()) {
      const Loop& last = loops_[run_.back()];
      const std::int64_t inner = run_points() / last.unroll;
      const double used = static_cast<double>(last.whole_microtiles()) * run_vectors() +
                          static_cast<double>(divide_up(inner * last.remainder(), lanes_));
      filled = static_cast<double>(inner) * static_cast<double>(last.extent) / used;
    }

    Unrolling result = {.guide = guide_};
    result.term_cycles = (std::max(moves, arithmetic) + 1.0 / vectors(true)) / filled;
    const double start = terms() > tuning::kShortSum ? tuning::kStartSumsCycles : 1;
    const double writing = formula_.write.instructions() * target_.costs->instruction_cycles;
    if (run_is_reduced()) {
      result.output_cycles = tuning::kLaneReductionCycles + (start + writing) / vectors(false);
    } else {
      double cycles = vector_cycles(kOutput) + writing + start / vectors(false);
      for (const int auxiliary : formula_.hosted_by(kOutput)) cycles += vector_cycles(auxiliary);
      result.output_cycles = cycles / filled;
    }

    // Unrolled loops go by the order in which they were chosen, which keeps few loads waiting.
    std::vector<int> order = run_;
    for (const std::vector<int>& more : {unrolled_, ordered(false), ordered(true)}) {
      for (const int n : more) {
        if (std::ranges::find(order, n) == order.end()) order.push_back(n);
      }
    }
    for (const int n : order) result.loops.push_back(loops_[n]);
    result.lane_loops = static_cast<int>(run_.size());
    return result;
  }

  const Formula& formula_;
  const Target& target_;
  std::vector<Loop> loops_;
  int guide_;
  int lanes_;
  int registers_per_sum_;
  bool is_compensated_;
  OperandList inputs_;
  double instructions_;  // for a vector of terms
  int most_vectors_;
  int sliding_input_ = -1;
  int skipped_loops_ = 0;
  std::array<std::vector<int>, kOperands> orders_;
  std::vector<int> run_;       // the loops in the lanes, innermost first
  std::vector<int> unrolled_;  // the others that have a micro-tile
};

double cycles_per_output(const Unrolling& microtile) {
  return terms_of(microtile.loops) * microtile.term_cycles + microtile.output_cycles;
}

/// The rows of a narrow matrix leave lanes idle. If the terms of a reduction down its columns are
/// costly, it pays to shuffle each column into whole vectors.
Unrolling follow_guide(const Formula& formula, const std::vector<Loop>& loops, const Target& target,
                       int guide) {
  Unrolling along = Unroller(formula, loops, target, guide).build();
  if (guide == kOutput || formula.keeps_order || formula.has_state() || along.lane_loops != 1 ||
      formula.term_instructions() <= tuning::kMostTermInstructionsInMicroTile) {
    return along;
  }
  const Loop& row = along.loops.front();
  if (row.reduced || row.is_variable() || 2 * row.extent > formula.lanes(target.vector_bytes) ||
      memory_order(loops, guide).size() < 2) {
    return along;
  }
  Unrolling down = Unroller(formula, loops, target, guide).build(true);
  return cycles_per_output(down) < cycles_per_output(along) ? down : along;
}

}  // namespace

std::vector<Unrolling> list_unrollings(const Formula& formula, const std::vector<Loop>& loops,
                                       const Target& target) {
  const auto cycles = cycles_per_output;
  std::vector<Unrolling> microtiles;
  microtiles.push_back(Unroller(formula, loops, target, kOutput).build());
  // Without a reduction, stores are never rarer than loads.
  if (!formula.reduction) return microtiles;
  for (const int guide : formula.hosted_by(Input::kCombined)) {
    if (formula.inputs[guide].is_constant) continue;
    Unrolling microtile = follow_guide(formula, loops, target, guide);
    if (microtile.lane_loops == 0 || (microtile.loops[0].reduced && formula.keeps_order)) continue;
    const auto same = std::ranges::find_if(microtiles, [&](const Unrolling& other) {
      return other.loops[0].strides == microtile.loops[0].strides;
    });
    if (same == microtiles.end()) {
      microtiles.push_back(std::move(microtile));
    } else if (cycles(microtile) < cycles(*same)) {
      *same = std::move(microtile);
    }
  }
  std::iter_swap(microtiles.begin(), std::ranges::min_element(microtiles, {}, cycles));
  const double most = tuning::kDearerMicroTileFactor * cycles(microtiles.front());
  std::erase_if(microtiles, [&](const Unrolling& microtile) { return cycles(microtile) > most; });
  return microtiles;
}

Unrolling unroll_loops(const Formula& formula, const std::vector<Loop>& loops, const Target& target,
                       std::optional<int> guide) {
  if (guide) return follow_guide(formula, loops, target, *guide);
  return std::move(list_unrollings(formula, loops, target).front());
}

}  // namespace einsmith::cpu
