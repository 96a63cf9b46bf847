#include "cpu/schedule/cost.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "core/dtype_traits.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// Single precision counts exactly to 2^24. Sums of boxes stay well below that, and are then added
// in double precision.
constexpr double kMostTermsInBox = 1 << 16;
constexpr double kMostSingleTermsInPart = 1 << 22;

/// How many boxes there are along the loops of each kind.
struct Counts {
  std::array<double, 2> absent = {1,
                                  1};  // kept loops in which input 0, or else input 1, is constant
  double batch = 1;
  double reduced = 1;
  double full = 1;  // all boxes, as a number of full ones
  int ragged = 0;

  [[nodiscard]] double outputs() const { return absent[0] * absent[1] * batch; }

  /// How often each operand is swept.
  [[nodiscard]] std::array<double, kOperands> sweeps(int resident, double threads) const {
    std::array<double, kOperands> result = {1, 1, 1};
    const int still = resident == 1 ? 1 : 0;
    const int moving = 1 - still;
    if (absent[still] * reduced > 1) result[moving] = absent[moving];
    if (resident == kOutput) {
      if (reduced > 1) result[still] = absent[still];
    } else {
      if (absent[still] > 1) result[kOutput] = reduced;
      // Threads that share it each stage their own.
      result[still] = std::clamp(threads / (absent[moving] * batch), 1.0, absent[still]);
    }
    return result;
  }
};

Counts count_boxes(const std::vector<Loop>& loops, Box box, int inputs) {
  Counts counts;
  for (std::size_t n = 0; n < loops.size(); ++n) {
    const Loop& loop = loops[n];
    if (box[n] == loop.extent) continue;
    const double exact = static_cast<double>(loop.extent) / static_cast<double>(box[n]);
    const double count = std::ceil(exact);
    counts.ragged += static_cast<int>(count != exact);
    // A short last block costs more than its share.
    counts.full *= exact + 0.15 * (count - exact);
    double* kind = &counts.batch;
    if (loop.reduced) {
      kind = &counts.reduced;
    } else if (inputs == 2 && (loop.strides[0] == 0 || loop.strides[1] == 0)) {
      kind = &counts.absent[loop.strides[1] == 0 ? 1 : 0];
    }
    *kind *= count;
  }
  return counts;
}

/// The share of `tasks` equal tasks that the busiest thread gets.
double busiest_share(double tasks, double threads) {
  if (threads == 1) return 1;
  const double each = std::ceil(tasks / threads);
  // With few tasks, a thread that starts late or runs slowly holds up the rest.
  return (each + 0.04) / tasks;
}

std::int64_t lowest_bit(std::int64_t value) { return value & -value; }

}  // namespace

BoxCosts::BoxCosts(const Formula& formula, const Layout& layout, const Target& target, int threads,
                   bool may_split)
    : formula_(formula),
      layout_(layout),
      target_(target),
      threads_(threads),
      may_split_(may_split),
      lanes_(formula.lanes(target.vector_bytes)),
      compute_bytes_(size_of(formula.compute_type())),
      tiler_(formula, target, layout.strategy == Strategy::lanes),
      first_reduced_(static_cast<int>(std::ranges::find_if(layout.loops, &Loop::reduced) -
                                      layout.loops.begin())) {
  const std::vector<Loop>& loops = layout.loops;
  for (int operand = 0; operand < kOperands; ++operand) {
    if (!formula.has(operand)) continue;
    orders_[operand] = memory_order(loops, operand);
    element_bytes_[operand] = formula.element_bytes(operand);
    total_bytes_[operand] = elements_of(loops, operand) * element_bytes_[operand];
    if (orders_[operand].empty()) continue;
    const int innermost = loops[0].strides[operand] == 0 ? first_reduced_ : 0;
    is_transposed_[operand] = orders_[operand][0] != innermost ||
                              loops[innermost].strides[operand] != element_bytes_[operand];
  }
  slowdown_ = slowdown_in_place();
  if (may_split && core::real_part(formula.compute_type()) == DType::f32) {
    double terms = 1;
    for (const Loop& loop : loops) terms *= loop.reduced ? static_cast<double>(loop.extent) : 1;
    least_parts_ =
        static_cast<std::int64_t>(std::min(std::ceil(terms / kMostSingleTermsInPart), 1e15));
  }
}

double BoxCosts::slowdown_in_place() const {
  if (layout_.strategy == Strategy::loops) return 1;
  const std::vector<Loop>& loops = layout_.loops;
  const auto stride = [&](int n, int operand) {
    return n < std::ssize(loops) ? std::abs(loops[n].strides[operand]) : 0;
  };
  const auto aliases = [&](int operand) {
    const std::int64_t step = stride(first_reduced_, operand);
    return step > 0 && lowest_bit(step) >= 1024 &&
           loops[first_reduced_].extent > tuning::kCacheWays;
  };
  double slowdown = 1;
  if (!layout_.staged[1]) slowdown *= tuning::kInPlaceVectors * (aliases(1) ? 1.1 : 1);
  if (layout_.staged[0]) return slowdown;
  if (layout_.strategy == Strategy::lanes) return slowdown * tuning::kInPlaceVectors;
  if (stride(first_reduced_, 0) <= tuning::kLineBytes / 4 ||
      total_bytes_[0] <= target_.l1_bytes / 2) {
    return slowdown * tuning::kInPlaceScalars;
  }
  const bool rows_are_near = layout_.columns_end == layout_.rows_end ||
                             stride(layout_.columns_end, 0) <= tuning::kLineBytes / 4;
  slowdown *= rows_are_near ? tuning::kStridedScalars : tuning::kScatteredScalars;
  return aliases(0) ? slowdown * tuning::kAliasedScalars : slowdown;
}

BoxCosts::Share BoxCosts::share_of(int operand, Box box) const {
  Share share;
  std::int64_t run = element_bytes_[operand];
  std::int64_t strides = target_.l2_bytes / tuning::kCacheWays;
  for (const int n : orders_[operand]) {
    if (box[n] == 1) continue;
    const std::int64_t stride = std::abs(layout_.loops[n].strides[operand]);
    share.elements *= static_cast<double>(box[n]);
    if (stride <= std::max<std::int64_t>(run, tuning::kLineBytes)) {
      run += (box[n] - 1) * stride;
    } else {
      share.runs *= static_cast<double>(box[n]);
      strides |= stride;
    }
  }
  // Runs rarely start on a line.
  share.run_bytes = static_cast<double>(run) + 0.75 * tuning::kLineBytes;
  // Runs that lie a power of two apart use only the cache sets that one of them does.
  const double spacing = share.runs > 4 ? static_cast<double>(lowest_bit(strides)) : 0;
  share.cached_bytes = share.runs * std::clamp(spacing, share.run_bytes, 8 * share.run_bytes);
  return share;
}

double BoxCosts::kernel_cycles(Box box, const std::array<Share, kOperands>& shares) {
  const std::vector<Loop>& loops = layout_.loops;
  double terms = 1;
  for (std::size_t n = 0; n < loops.size(); ++n) {
    if (loops[n].reduced) terms *= static_cast<double>(box[n]);
  }
  const double outputs = shares[kOutput].elements;
  if (layout_.strategy == Strategy::loops) {
    return outputs * (terms * layout_.term_cycles + layout_.output_cycles);
  }

  Plane plane;
  const bool is_dense = layout_.staged[1] && layout_.staged[kOutput] &&
                        (layout_.staged[0] || layout_.strategy != Strategy::lanes);
  int next = 0;
  while (next < layout_.run_end) {
    plane.run *= box[next];
    ++next;
    if (!is_dense && box[next - 1] < loops[next - 1].extent) break;
  }
  if (layout_.strategy == Strategy::lanes) next = layout_.run_end;
  const auto take = [&](int end) {
    while (next < end && box[next] == 1) ++next;
    return next < end ? box[next++] : 1;
  };
  plane.columns = take(layout_.columns_end);
  next = layout_.columns_end;
  plane.rows = take(layout_.rows_end);
  plane.outer_rows = take(layout_.rows_end);
  if (plane != last_plane_) last_tile_ = tiler_.choose(last_plane_ = plane);
  const RegisterTile& tile = last_tile_;

  double term_cycles = tile.term_cycles * slowdown_;
  // Input 1 is swept once for each row of tiles, from the first cache if it fits there.
  const double batch =
      outputs / static_cast<double>(plane.run * plane.columns * plane.rows * plane.outer_rows);
  const double swept = terms * static_cast<double>(plane.run * plane.columns) * compute_bytes_;
  if (swept > tuning::kL1Share * static_cast<double>(target_.l1_bytes)) {
    const double loaded = tile.sums / (tile.rows * tile.outer_rows) * target_.vector_bytes;
    const double from_l2 = loaded / tuning::kFromL2.bytes_per_cycle;
    term_cycles = std::max(term_cycles + 0.08 * from_l2, 1.5 * from_l2);
  }
  double start = tuning::kTileCycles;
  if (first_reduced_ < std::ssize(loops) && !(layout_.staged[0] && layout_.staged[1])) {
    start += tuning::kLoopCycles * terms / static_cast<double>(box[first_reduced_]);
  }
  if (terms <= tuning::kShortSum) start = 2;
  return batch * (terms * term_cycles + tile.tiles * start + tile.sums * tuning::kStoreCycles);
}

double BoxCosts::staging_cycles(int operand, Box box, const Share& share) const {
  if (!layout_.staged[operand]) return 0;
  double per_vector = tuning::kStoreCycles + 0.5;
  if (!orders_[operand].empty()) {
    // Short loops leave lanes idle, on either side of the copy.
    const auto shortness = [&](int n) {
      return n < std::ssize(box) ? 1 + 0.3 * lanes_ / static_cast<double>(box[n]) : 1;
    };
    per_vector *= shortness(orders_[operand][0]);
    if (is_transposed_[operand]) {
      const int innermost = layout_.loops[0].strides[operand] == 0 ? first_reduced_ : 0;
      per_vector = (per_vector + tuning::kTransposedCycles) * shortness(innermost);
    }
  }
  const double bytes = share.elements * compute_bytes_;
  const tuning::Supply& buffer =
      bytes > static_cast<double>(target_.l2_bytes) / 2 ? tuning::kFromL3 : tuning::kFromL2;
  return tuning::kBoxCycles / 2 + share.elements / lanes_ * per_vector +
         bytes / buffer.bytes_per_cycle;
}

double BoxCosts::fetch_cycles(int operand, const Share& share, double working_bytes) const {
  const double l2 = tuning::kL2Share * static_cast<double>(target_.l2_bytes);
  const double l3 = tuning::kL3Share * static_cast<double>(target_.l3_bytes);
  if (working_bytes <= static_cast<double>(target_.l1_bytes)) return 0;
  const tuning::Supply& supply = working_bytes <= l2   ? tuning::kFromL2
                                 : working_bytes <= l3 ? tuning::kFromL3
                                                       : tuning::kFromMemory;
  const double cycles =
      share.runs * (share.run_bytes + supply.start_bytes) / supply.bytes_per_cycle;
  return operand == kOutput ? cycles * tuning::kWriteFactor : cycles;
}

/// A factor for a box that outgrows the second cache.
double BoxCosts::crowding(const std::array<Share, kOperands>& shares) const {
  const auto l2 = static_cast<double>(target_.l2_bytes);
  double fill = shares[1].elements * compute_bytes_ / (tuning::kL2ShareOfOneInput * l2);
  if (layout_.overlapped) {
    double bytes = 0;
    for (int operand = 0; operand < kOperands; ++operand) {
      const Share& share = shares[operand];
      const bool moves = share.elements * element_bytes_[operand] < total_bytes_[operand];
      // Beside this share lies the next one, or this one's buffer.
      if (layout_.staged[operand]) bytes += share.elements * compute_bytes_;
      bytes += share.cached_bytes *
               (static_cast<int>(moves) + static_cast<int>(!layout_.staged[operand]));
    }
    fill = bytes / (tuning::kL2Share * l2);
  }
  return std::max(1.0, 0.5 + 0.5 * fill);
}

Traversal BoxCosts::estimate(Box box) {
  Traversal best = {.cycles = std::numeric_limits<double>::infinity()};
  const Counts counts = count_boxes(layout_.loops, box, formula_.inputs());
  std::array<Share, kOperands> shares;
  double buffers = 0;
  double terms = 1;
  for (int operand = 0; operand < kOperands; ++operand) {
    if (formula_.has(operand)) shares[operand] = share_of(operand, box);
    if (layout_.staged[operand]) buffers += shares[operand].elements * compute_bytes_;
  }
  for (std::size_t n = 0; n < box.size(); ++n) {
    if (layout_.loops[n].reduced) terms *= static_cast<double>(box[n]);
  }
  const double kernel = kernel_cycles(box, shares) + tuning::kBoxCycles;
  const bool can_accumulate = layout_.staged[kOutput] || formula_.is_plain(kOutput);
  if (counts.ragged > tuning::kMostRaggedLoops || buffers > tuning::kMostBufferBytes ||
      kernel > tuning::kMostBoxCycles || terms > kMostTermsInBox ||
      (counts.reduced > 1 && !can_accumulate)) {
    return best;
  }

  // What one sweep of each operand takes.
  const double all_bytes = total_bytes_[0] + total_bytes_[1] + total_bytes_[kOutput];
  std::array<double, kOperands> staging = {};
  std::array<double, kOperands> first_fetch = {};
  std::array<double, kOperands> later_fetch = {};
  for (int operand = 0; operand < kOperands; ++operand) {
    if (!formula_.has(operand)) continue;
    const double boxes =
        counts.full / (operand == kOutput ? counts.reduced : counts.absent[operand]);
    staging[operand] = boxes * staging_cycles(operand, box, shares[operand]);
    first_fetch[operand] = boxes * fetch_cycles(operand, shares[operand], all_bytes);
    later_fetch[operand] =
        boxes * fetch_cycles(operand, shares[operand], 2 * total_bytes_[operand] / counts.batch);
  }

  const double threads = threads_;
  double parts = static_cast<double>(least_parts_);
  double share = busiest_share(counts.outputs() * parts, threads);
  const double output_bytes = total_bytes_[kOutput] / element_bytes_[kOutput] * compute_bytes_;
  if (may_split_ && threads_ > 1 && counts.reduced > 1 &&
      output_bytes <= tuning::kMostPartialBytes) {
    const double each = std::min(4.0, std::floor(tuning::kMostPartialBytes / output_bytes));
    const double more =
        std::min(counts.reduced, std::ceil(std::max(parts / threads, each)) * threads);
    const double split_share = busiest_share(counts.outputs() * more, threads) *
                               std::ceil(counts.reduced / more) * more / counts.reduced;
    if (split_share < 0.9 * share && more >= parts) {
      parts = more;
      share = split_share;
    }
  }
  const double joining = parts > 1 ? tuning::kTeamCycles + parts * output_bytes / 8 : 0;
  const double factor = crowding(shares) * (1 + 0.002 * counts.ragged) * share;

  for (const int resident : {kOutput, 0, 1}) {
    const bool differs = resident == kOutput || counts.absent[resident] > 1;
    // A staged output holds partial sums, so it must stay until they are complete.
    const bool would_evict = resident != kOutput && layout_.staged[kOutput] && counts.reduced > 1;
    if (!differs || would_evict) continue;
    const std::array<double, kOperands> sweeps = counts.sweeps(resident, threads / parts);
    Traversal traversal = {resident, static_cast<std::int64_t>(parts)};
    double computing = counts.full * kernel;
    double waiting = 0;
    for (int operand = 0; operand < kOperands; ++operand) {
      computing += sweeps[operand] * staging[operand];
      traversal.traffic[operand] =
          first_fetch[operand] + (sweeps[operand] - 1) * later_fetch[operand];
      // Without a table, a long sum still hides the output that its tile asks for.
      if (!layout_.overlapped && operand == kOutput && !layout_.staged[kOutput] && terms >= 64) {
        traversal.traffic[operand] *= 0.3;
      }
      waiting += traversal.traffic[operand];
    }
    const double hidden =
        layout_.overlapped ? (1 - tuning::kUnhiddenShare) * std::min(computing, waiting) : 0;
    traversal.cycles = (computing + waiting - hidden) * factor + joining;
    for (double& traffic : traversal.traffic) traffic /= std::max(waiting, 1.0);
    if (traversal.cycles < best.cycles) best = traversal;
  }
  return best;
}

double BoxCosts::least_cycles() {
  std::vector<std::int64_t> whole;
  whole.reserve(layout_.loops.size());
  for (const Loop& loop : layout_.loops) whole.push_back(loop.extent);
  std::array<Share, kOperands> shares;
  double staging = 0;
  for (int operand = 0; operand < kOperands; ++operand) {
    if (!formula_.has(operand)) continue;
    shares[operand] = share_of(operand, whole);
    staging += staging_cycles(operand, whole, shares[operand]);
  }
  // Smaller boxes may keep to a faster cache.
  return (0.92 * kernel_cycles(whole, shares) + 0.6 * staging) / threads_;
}

}  // namespace einsmith::cpu
