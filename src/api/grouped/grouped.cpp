#include <einsmith/grouped.h>

#include <algorithm>
#include <array>
#include <utility>

#include "api/cache/plan_cache.h"
#include "api/cache/tuning.h"
#include "api/grouped/contraction.h"
#include "api/grouped/destinations.h"
#include "api/grouped/runs.h"
#include "api/named.h"
#include "core/dtype_traits.h"
#include "core/strides.h"
#include "language/einsum_program.h"
#include "runtime/progress.h"
#include "runtime/sharing.h"

namespace einsmith {
namespace api {
namespace {

using core::fail;

std::size_t count_contractions(std::span<const std::span<const Tensor>> operands,
                               const GroupOptions& options) {
  const std::size_t count = operands.front().size();
  const auto check = [&](std::size_t size, const auto&... list) {
    if (size == count) return;
    fail(ErrorCode::shape, "the list for operand 0 has ", core::counted(count, "array", "arrays"),
         ", but ", list..., " has ", size);
  };
  for (std::size_t n = 1; n < operands.size(); ++n)
    check(operands[n].size(), "that for operand ", n);
  if (!options.out.empty()) check(options.out.size(), "out");
  if (options.accumulate && options.out.empty() && count > 0)
    fail(ErrorCode::invalid_argument, "accumulate needs out, the destinations to add to");
  return count;
}

void check_destination(const Tensor& out) {
  exec::require_cpu(out, "its destination");
  if (exec::lacks_memory(out) || out.read_only()) {
    fail(ErrorCode::invalid_argument, "its destination ",
         out.read_only() ? "is read-only" : "has no memory");
  }
  if (core::overlaps_itself(out.shape(), out.strides())) {
    fail(ErrorCode::invalid_argument, "its destination overlaps itself: its shape is ", out.shape(),
         " and its strides, in elements, are ", out.strides());
  }
}

/// The contractions of one call, destination by destination.
class GroupRunner {
 public:
  GroupRunner(const GroupedCall& call, std::span<const std::span<const Tensor>> lists,
              const GroupOptions& options)
      : options_(options),
        destinations_(sort_destinations(count_contractions(lists, options), options.out, lists)) {
    contractions_.reserve(destinations_.order.size());
    totals_.reserve(destinations_.starts.size() - 1);
    std::vector<const Tensor*> operands(lists.size());
    for (std::size_t n = 0; n + 1 < destinations_.starts.size(); ++n) {
      for (const std::size_t number : destinations_.contractions_of(n)) {
        for (std::size_t list = 0; list < lists.size(); ++list)
          operands[list] = &lists[list][number];
        try {
          add_contraction(call, operands, number, n);
        } catch (const Error& error) {
          fail(error.code(), "contraction ", number, ": ", error.what());
        }
      }
    }
  }

  std::vector<Tensor> run() && {
    const std::vector<RunOfContractions> runs = weigh_runs();
    share_runs(runs, [this](std::size_t run) { add_up(run); });
    if (options_.out.empty()) return std::move(totals_);
    if (has_spare_totals_) share_runs(runs, [this](std::size_t run) { write_back(run); });
    return {options_.out.begin(), options_.out.end()};
  }

 private:
  /// Sums wait in a total of their own while their destination is still to be read, or if it would
  /// round each of them.
  void add_contraction(const GroupedCall& call, GroupedOperands operands, std::size_t number,
                       std::size_t destination) {
    if (options_.out.empty()) return void(contractions_.emplace_back(call, operands, totals_));
    const Tensor& out = options_.out[number];
    if (totals_.size() == destination || out.read_only()) check_destination(out);
    if (totals_.size() == destination) {
      const bool is_spare = destinations_.overlap_operands || core::is_half(out.dtype());
      totals_.push_back(is_spare ? Tensor::empty(out.shape(), core::widened(out.dtype())) : out);
      has_spare_totals_ = has_spare_totals_ || is_spare;
    }
    contractions_.emplace_back(call, operands, out, totals_.back());
  }

  [[nodiscard]] const Tensor& out_of(std::size_t destination) const {
    return options_.out.empty() ? totals_[destination]
                                : options_.out[destinations_.contractions_of(destination).front()];
  }

  [[nodiscard]] bool is_spare(std::size_t destination) const {
    return totals_[destination].data() != out_of(destination).data();
  }

  /// Destinations that may share some elements are all cleared first, and then added to. Returns
  /// whether the run's destinations are to be added to.
  [[nodiscard]] bool begin_writing(std::size_t run) const {
    const std::size_t first = destinations_.runs[run];
    const std::size_t end = destinations_.runs[run + 1];
    if (options_.accumulate || end - first == 1) return options_.accumulate;
    for (std::size_t n = first; n < end; ++n) {
      const Tensor& out = out_of(n);
      Dims strides = out.shape();
      std::ranges::fill(strides, 0);
      std::array<double, 2> zero = {};
      write_to(out, Tensor::borrow(zero.data(), out.dtype(), out.shape(), strides), /*adds=*/false);
    }
    return true;
  }

  void add_up(std::size_t run) const {
    const bool adds = !destinations_.overlap_operands && begin_writing(run);
    for (std::size_t n = destinations_.runs[run]; n < destinations_.runs[run + 1]; ++n) {
      const std::size_t first = destinations_.starts[n];
      for (std::size_t place = first; place < destinations_.starts[n + 1]; ++place) {
        if (runtime::is_stopped()) return;
        contractions_[place].prefetch();
        contractions_[place].run(totals_[n], place > first || (adds && !is_spare(n)));
      }
    }
  }

  void write_back(std::size_t run) const {
    const std::size_t first = destinations_.runs[run];
    const std::size_t end = destinations_.runs[run + 1];
    const bool adds = destinations_.overlap_operands ? begin_writing(run)
                                                     : options_.accumulate || end - first > 1;
    for (std::size_t n = first; n < end; ++n) {
      if (is_spare(n)) write_to(out_of(n), totals_[n], adds);
    }
  }

  [[nodiscard]] std::vector<RunOfContractions> weigh_runs() const {
    const auto& [order, starts, runs, overlap_operands] = destinations_;
    std::vector<RunOfContractions> weighed(runs.size() - 1);
    for (std::size_t run = 0; run < weighed.size(); ++run) {
      for (std::size_t place = starts[runs[run]]; place < starts[runs[run + 1]]; ++place) {
        const double work = contractions_[place].work();
        weighed[run].work += work + tuning::kWorkOfGroupedCall;
        if (work > tuning::kMostGroupedWork) weighed[run].takes_all_threads = true;
      }
    }
    return weighed;
  }

  const GroupOptions& options_;
  Destinations destinations_;
  std::vector<GroupedContraction> contractions_;  // in the destinations' order
  std::vector<Tensor> totals_;                    // for each destination
  bool has_spare_totals_ = false;
};

}  // namespace
}  // namespace api

std::vector<Tensor> einsum_grouped(std::string_view subscripts,
                                   std::span<const std::span<const Tensor>> operands,
                                   const GroupOptions& options) {
  return api::named("einsum_grouped", [&] {
    const auto parsed = api::find_or_parse_subscripts(subscripts);
    language::check_operand_count(*parsed, operands.size());
    const runtime::ProgressOfCall progress;
    const api::GroupedCall call{subscripts, api::find_product_axes(parsed->lists), options.types};
    std::vector<Tensor> results = api::GroupRunner(call, operands, options).run();
    progress.finish();
    return results;
  });
}

}  // namespace einsmith
