#include "cpu/schedule/cost.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/dtype_traits.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// Single precision counts exactly to 2^24. Sums of boxes stay well below that, and are then added
// in double precision.
constexpr double kMostTermsInBox = 1 << 16;
// Where the lanes do not share a sum, one of them takes all its terms, and all their roundings.
constexpr double kMostSingleTermsInLane = 1 << 12;
constexpr double kMostSingleTermsInPart = 1 << 22;

/// The share of `tasks` equal tasks that the busiest thread gets.
double busiest_share(double tasks, double threads) {
  if (threads == 1) return 1;
  // With few tasks, a thread that starts late or runs slowly holds up the rest.
  return (std::ceil(tasks / threads) + tuning::kLateTasks) / tasks;
}

double moving_cycles(double runs, double run_bytes, const tuning::Supply& supply) {
  return runs * (run_bytes + supply.ramp * std::sqrt(run_bytes)) / supply.bytes_per_cycle;
}

}  // namespace

/// How many boxes there are along the loops of each kind.
struct BoxCosts::Counts {
  /// For each operand, along the loops in which it is constant: for the output, the reduced ones.
  std::array<double, kOperands> absent = {1, 1, 1, 1, 1, 1, 1, 1};
  double outputs = 1;  // along the kept loops
  double batch = 1;    // along those of them in which no input of a pair is constant
  double full = 1;     // all boxes, as a number of full ones
  int ragged = 0;

  [[nodiscard]] double reduced() const { return absent[kOutput]; }

  /// How often each operand is swept.
  [[nodiscard]] std::array<double, kOperands> sweeps(bool is_pairwise, int resident,
                                                     double threads) const {
    std::array<double, kOperands> result = absent;
    result[kOutput] = 1;
    if (!is_pairwise) return result;
    result[0] = result[1] = 1;
    const int still = resident == 1 ? 1 : 0;
    const int moving = 1 - still;
    if (absent[still] * reduced() > 1) result[moving] = absent[moving];
    if (resident == kOutput) {
      if (reduced() > 1) result[still] = absent[still];
    } else {
      if (absent[still] > 1) result[kOutput] = reduced();
      // Threads that share it each stage their own.
      result[still] = std::clamp(threads / (absent[moving] * batch), 1.0, absent[still]);
    }
    return result;
  }
};

struct BoxCosts::Split {
  double parts;
  double share;    // of the work, for the busiest thread
  double joining;  // cycles to add the parts
};

/// What it takes to go once through all of an operand.
struct BoxCosts::Sweep {
  enum class Fetching : std::uint8_t { streamed, followed, by_table, on_demand };

  double staging = 0;
  double first_fetch = 0;
  double later_fetch = 0;
  double lost = 0;  // the share of a box's data that is gone from the cache by the next box
  double felt = 1;  // the share of a wait that holds up the kernel, without a table
  Fetching fetching = Fetching::on_demand;  // at best
};

BoxCosts::BoxCosts(const Formula& formula, const Layout& layout, const Target& target, int threads,
                   bool may_split)
    : formula_(formula),
      layout_(layout),
      target_(target),
      threads_(threads),
      may_split_(may_split),
      compute_bytes_(size_of(formula.compute_type())),
      operands_(formula.operands()),
      is_pairwise_(formula.is_pairwise()),
      core_(formula, layout, target) {
  for (const int operand : operands_) all_bytes_ += core_.footprints().total_bytes(operand);
  most_terms_ = kMostTermsInBox;
  if (!may_split || core::real_part(formula.compute_type()) != DType::f32) return;
  if (formula.reduction == core::Op::add && !formula.keeps_order && !layout.loops.front().reduced) {
    most_terms_ = kMostSingleTermsInLane;
  }
  least_parts_ = std::min(std::ceil(terms_of(layout.loops) / kMostSingleTermsInPart), 1e15);
}

BoxCosts::Counts BoxCosts::count_boxes(Box box) const {
  Counts counts;
  for (std::size_t n = 0; n < box.size(); ++n) {
    const Loop& loop = layout_.loops[n];
    if (box[n] == loop.extent) continue;
    const double exact = static_cast<double>(loop.extent) / static_cast<double>(box[n]);
    const auto count = static_cast<double>(divide_up(loop.extent, box[n]));
    counts.ragged += static_cast<int>(loop.extent % box[n] != 0);
    counts.full *= exact + tuning::kRaggedShare * (count - exact);
    (loop.reduced ? counts.absent[kOutput] : counts.outputs) *= count;
    for (const int operand : operands_) {
      const bool is_in_pair = is_pairwise_ && operand < 2;
      if (operand != kOutput && !is_in_pair && loop.strides[operand] == 0)
        counts.absent[operand] *= count;
    }
    if (!is_pairwise_ || loop.reduced) continue;
    if (loop.strides[0] == 0 || loop.strides[1] == 0) {
      counts.absent[loop.strides[1] == 0 ? 1 : 0] *= count;
    } else {
      counts.batch *= count;
    }
  }
  return counts;
}

bool BoxCosts::is_allowed(Box box, const Counts& counts, const Shares& shares) const {
  double buffers = 0;
  for (const int operand : operands_) {
    if (layout_.staged[operand])
      buffers += shares[operand].elements * formula_.staged_bytes(operand);
  }
  if (layout_.writing == Writing::drained) buffers += shares[kOutput].bytes();
  const bool can_accumulate = layout_.staged[kOutput] ||
                              (formula_.is_plain(kOutput) && layout_.writing != Writing::streamed);
  return counts.ragged <= tuning::kMostRaggedLoops && buffers <= tuning::kMostBufferBytes &&
         core_.terms(box) <= most_terms_ &&
         (counts.reduced() == 1 || (can_accumulate && !formula_.keeps_order));
}

BoxCosts::Split BoxCosts::split_among_threads(const Counts& counts) const {
  const double threads = threads_;
  const Footprints& footprints = core_.footprints();
  const double bytes =
      footprints.total_bytes(kOutput) / footprints.element_bytes(kOutput) * compute_bytes_;
  const auto split_in = [&](double parts) {
    const double unevenness = std::ceil(counts.reduced() / parts) * parts / counts.reduced();
    return Split{
        parts, busiest_share(counts.outputs * parts, threads) * unevenness,
        parts > 1 ? tuning::kTeamCycles + 2 * parts * bytes / tuning::kFromL3.bytes_per_cycle : 0};
  };
  const Split fewest = split_in(least_parts_);
  if (!may_split_ || threads_ == 1 || counts.reduced() == 1 || bytes > tuning::kMostPartialBytes)
    return fewest;
  const double each = std::min(4.0, std::floor(tuning::kMostPartialBytes / bytes));
  const Split more = split_in(
      std::min(counts.reduced(), std::ceil(std::max(least_parts_ / threads, each)) * threads));
  return more.share < 0.9 * fewest.share && more.parts >= least_parts_ ? more : fewest;
}

double BoxCosts::fetch_cycles(int operand, const Share& share, double working_bytes) const {
  if (working_bytes <= tuning::kL2Share * static_cast<double>(target_.l2_bytes)) return 0;
  const double far = std::clamp(
      working_bytes / (tuning::kL3Share * static_cast<double>(target_.l3_bytes)) - 0.5, 0.0, 1.0);
  const double factor = operand == kOutput ? tuning::kWriteFactor : 1;
  return far * factor * moving_cycles(share.runs, share.run_bytes, tuning::kFromMemory) +
         (1 - far) * moving_cycles(share.runs, share.run_bytes, tuning::kFromL3);
}

/// Only the kernel that computes can, and it stalls if the rows of its tile alias.
bool BoxCosts::hides_streaming() const {
  if (layout_.buffers_output()) return false;
  const Share tile = core_.output_tile();
  return tile.runs <= 2 || tile.spacing < tuning::kAliasingBytes;
}

double BoxCosts::streaming_cycles(const Share& share) const {
  double cycles = moving_cycles(share.runs, share.run_bytes, tuning::kStreamedOut);
  if (!layout_.buffers_output() && !hides_streaming()) cycles *= tuning::kAliasedStreamFactor;
  if (layout_.writing == Writing::drained) cycles += share.runs * tuning::kDrainedRunCycles;
  return cycles + tuning::kFenceCycles;
}

/// What a box loses by outgrowing the second cache, in which the next box must fit too.
double BoxCosts::eviction_cycles(const Shares& shares) const {
  const auto l2 = static_cast<double>(target_.l2_bytes);
  const Footprints& footprints = core_.footprints();
  double bytes = 0;
  double fetched = 0;
  double conflicting = 0;
  for (const int operand : operands_) {
    const Share& share = shares[operand];
    if (layout_.staged[operand]) bytes += share.elements * formula_.staged_bytes(operand);
    if (operand == kOutput && layout_.writing != Writing::cached) {
      if (layout_.writing == Writing::drained) bytes += share.bytes();
      continue;
    }
    if (!layout_.staged[operand]) bytes += share.bytes();
    if (share.elements * footprints.element_bytes(operand) >= footprints.total_bytes(operand))
      continue;
    bytes += share.bytes();
    fetched += share.lines();
    conflicting += share.lines() * share.missing_from(l2, tuning::kL2ShareOfOneInput);
  }
  const double crowded = std::clamp(bytes / (tuning::kL2Share * l2) - 1, 0.0, 1.0);
  return std::max(conflicting, crowded * fetched) * tuning::kEvictedLineCycles;
}

BoxCosts::Sweep BoxCosts::sweep(int operand, Box box, const Counts& counts,
                                const Share& share) const {
  const double boxes = counts.full / counts.absent[operand];
  Sweep result = {boxes * core_.staging_cycles(operand, box, share)};
  if (operand == kOutput && layout_.writing != Writing::cached) {
    (hides_streaming() ? result.first_fetch : result.staging) += boxes * streaming_cycles(share);
    result.fetching = Sweep::Fetching::streamed;
    return result;
  }
  const double bytes_in_batch = core_.footprints().total_bytes(operand) / counts.batch;
  result.first_fetch =
      boxes * fetch_cycles(operand, share, std::max(all_bytes_, layout_.cold_bytes[operand]));
  result.later_fetch = boxes * fetch_cycles(operand, share, 2 * bytes_in_batch);
  if (!layout_.staged[operand]) {
    result.lost = share.missing_from(static_cast<double>(target_.l2_bytes), tuning::kL2Share);
    // A long sum hides most of the wait for the output that its tile asks for as it begins.
    if (operand == kOutput && core_.terms(box) >= 64) result.felt = tuning::kAskedForShare;
  }
  if (core_.is_followed(operand, box, share)) {
    result.fetching = Sweep::Fetching::followed;
  } else if (share.lines() < 0.7 * tuning::kMostPrefetchEntries) {
    result.fetching = Sweep::Fetching::by_table;
  }
  return result;
}

Traversal BoxCosts::traverse(int resident, const Counts& counts, const Sweeps& sweeps,
                             double threads, double computing, double evictions) const {
  using enum Sweep::Fetching;
  const std::array<double, kOperands> times = counts.sweeps(is_pairwise_, resident, threads);
  Traversal traversal = {resident};
  double streaming = 0;  // traffic that goes on during the computing by itself
  double listed = 0;     // and that which does so with a prefetch table
  double unlisted = 0;   // what the kernel waits for that, without one
  double apart = 0;
  for (const int operand : operands_) {
    const Sweep& sweep = sweeps[operand];
    const double fetches = times[operand] + sweep.lost * (counts.absent[operand] - times[operand]);
    const double traffic = sweep.first_fetch + (fetches - 1) * sweep.later_fetch;
    const bool moves_each_time = times[operand] > 0.6 * counts.absent[operand];
    apart += times[operand] * sweep.staging;
    if (sweep.fetching == streamed) {
      streaming += traffic;
    } else if (!moves_each_time || sweep.fetching == on_demand) {
      apart += traffic * sweep.felt * (layout_.staged[operand] ? 1 : tuning::kStalledKernelFactor);
    } else if (sweep.fetching == followed && traffic > tuning::kMemoryBoundShare * computing) {
      streaming += tuning::kFollowedFactor * traffic;
    } else {
      listed += traffic * (is_pairwise_ || operands_.size() <= 2 ? 1 : tuning::kSharedTableFactor);
      unlisted += traffic * sweep.felt;
      traversal.prefetched[operand] = traffic > tuning::kLeastPrefetchedShare * computing;
    }
  }
  traversal.cycles =
      overlap(computing + evictions, listed + streaming, tuning::kUnhiddenShare) + apart;
  // A kernel that reads in place cannot do without: it waits far longer than a copy does.
  const double without_table =
      overlap(computing, streaming, tuning::kUnhiddenShare) + unlisted + apart;
  if (layout_.staged[0] && layout_.staged[1] && without_table < traversal.cycles) {
    return {.resident = resident, .cycles = without_table};
  }
  return traversal;
}

Traversal BoxCosts::estimate(Box box) {
  Traversal best = {.cycles = std::numeric_limits<double>::infinity()};
  const Counts counts = count_boxes(box);
  Shares shares;
  for (const int operand : operands_) shares[operand] = core_.footprints().share(operand, box);
  if (!is_allowed(box, counts, shares)) return best;
  const double kernel = core_.kernel_cycles(box, shares);
  if (kernel > tuning::kMostBoxCycles) return best;

  Sweeps sweeps;
  for (const int operand : operands_)
    sweeps[operand] = sweep(operand, box, counts, shares[operand]);
  const Split split = split_among_threads(counts);
  const double evictions = counts.full * eviction_cycles(shares);
  const bool output_must_stay = layout_.buffers_output() && counts.reduced() > 1;
  for (const int resident : {kOutput, 0, 1}) {
    if (resident != kOutput && (!is_pairwise_ || counts.absent[resident] == 1 || output_must_stay))
      continue;
    const Traversal traversal =
        traverse(resident, counts, sweeps, threads_ / split.parts, counts.full * kernel, evictions);
    if (traversal.cycles < best.cycles) best = traversal;
  }
  best.parts = static_cast<std::int64_t>(split.parts);
  // Each ragged loop multiplies the kernels to generate, which breaks ties.
  const auto kernels = static_cast<double>(1 + std::ranges::count(layout_.staged, true));
  best.cycles =
      best.cycles * split.share * (1 + tuning::kEdgeKernelShare * kernels * counts.ragged) +
      split.joining;
  return best;
}

double BoxCosts::least_cycles() {
  std::vector<std::int64_t> whole;
  whole.reserve(layout_.loops.size());
  for (const Loop& loop : layout_.loops) whole.push_back(loop.extent);
  const double cycles = core_.arithmetic_cycles(whole, elements_of(layout_.loops, kOutput));
  double staging = 0;
  for (const int operand : operands_) {
    // Smaller boxes may keep to a faster cache.
    staging += 0.6 * core_.staging_cycles(operand, whole, core_.footprints().share(operand, whole));
  }
  double traffic = 0;
  for (const int operand : operands_) {
    const Share all = {1, 1, core_.footprints().total_bytes(operand)};
    if (operand != kOutput || layout_.writing == Writing::cached) {
      traffic += fetch_cycles(operand, all, std::max(all_bytes_, layout_.cold_bytes[operand]));
    } else {
      (layout_.buffers_output() ? staging : traffic) +=
          all.run_bytes / tuning::kStreamedOut.bytes_per_cycle;
    }
  }
  return (overlap(cycles, traffic, tuning::kUnhiddenShare) + staging) / threads_;
}

}  // namespace einsmith::cpu
