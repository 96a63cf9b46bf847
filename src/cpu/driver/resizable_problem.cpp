#include "cpu/driver/resizable_problem.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <optional>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/driver/blocked_step.h"
#include "cpu/driver/nest_step.h"
#include "cpu/driver/shared_kernels.h"
#include "cpu/driver/split_step.h"
#include "cpu/driver/tiered_step.h"
#include "cpu/schedule/canonical.h"
#include "cpu/tuning.h"
#include "runtime/float_mode.h"
#include "runtime/made_once.h"

namespace einsmith::cpu {
namespace {

bool is_one_block(const Schedule& schedule) {
  return std::ranges::equal(schedule.block, schedule.layout.loops, {}, {}, &Loop::extent) &&
         std::ranges::none_of(schedule.layout.packed, std::identity());
}

/// How many calls on shared kernels lose the time that a shape's own code takes to make.
double calls_to_repay(double cycles) {
  return tuning::kOwnKernelCycles / (tuning::kSharedKernelLoss * cycles + tuning::kCallCycles);
}

/// The schedule and the kernels for one canonical problem.
class CanonicalCode {
 public:
  CanonicalCode(const std::shared_ptr<const Formula>& formula, const CanonicalLoops& canonical,
                const Target& target, const ScheduleOptions& options)
      : target_(target), most_threads_(options.threads) {
    Problem problem = {*formula};
    problem.loops = canonical.loops;
    schedule_ = choose_schedule(problem, target, options);
    schedule_.layout.writing = Writing::cached;  // which needs no aligned rows
    mark_ragged_loops(schedule_);
    if (schedule_.traversal.parts > 1) {
      share_parts(problem, canonical.varying);
      return;
    }
    kernels_ =
        std::make_shared<const SharedKernels>(*formula, schedule_, canonical.varying, target);
    operands_ = formula->operands();
    cycles_per_point_ = schedule_.traversal.cycles / points_of(canonical.loops);
    // Speculation pays only beyond the sizes that cost less to run than to bind.
    is_one_nest_ = is_one_block(schedule_) && (kernels_->watched_flags == 0 ||
                                               schedule_.traversal.cycles < tuning::kBindingCycles);
    if (!formula->reduction || formula->keeps_order || !core::is_inexact(formula->compute_type())) {
      specialised_ = formula;
    } else if (kernels_->adds_in_order && formula->is_multiply_add() &&
               !formula->has_several_products() &&
               formula->summation == planner::Summation::plain) {
      specialised_ = std::make_shared<const Formula>(keeping_order(*formula));
    }
  }

  /// `owner` keeps this alive.
  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> bind(
      std::vector<Loop> loops, const Offsets& origin, std::shared_ptr<const void> owner) const {
    if (is_one_nest_ && !may_be_triangle(loops, kernels_->formula.compute_type()))
      return bind_nest(std::move(loops), origin, std::move(owner));
    Schedule schedule = resize_schedule(schedule_, loops);
    if (!split_) return bind_blocks(schedule, loops, origin, std::move(owner));
    auto join = join_->bind(split_->redirect(schedule), split_->origin_of_join(origin));
    return split_->chain(
        bind_blocks(schedule, loops, Split::origin_of_parts(origin), std::move(owner)),
        std::move(join));
  }

 private:
  [[nodiscard]] std::int64_t part_bytes() const { return split_ ? split_->part_bytes : 0; }

  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> bind_nest(
      std::vector<Loop> loops, const Offsets& origin, std::shared_ptr<const void> owner) const {
    Dims extents;
    for (const Loop& loop : loops) extents.push_back(loop.extent);
    BoundNest nest = kernels_->compute.bind(loops, extents);
    const double calls = calls_to_repay(cycles_per_point_ * points_of(loops));
    auto make = [this, owner = std::move(owner), loops = std::move(loops), origin] {
      return own_code(loops, origin);
    };
    return specialise_later<NestStep>(calls, std::move(make), std::move(nest), operands_, origin,
                                      schedule_.layout.swapped);
  }

  [[nodiscard]] std::unique_ptr<const planner::CompiledStep> bind_blocks(
      const Schedule& schedule, const std::vector<Loop>& loops, const Offsets& origin,
      std::shared_ptr<const void> owner) const {
    auto make = [this, owner = std::move(owner), loops, origin] { return own_code(loops, origin); };
    return specialise_later<BlockedStep>(calls_to_repay(schedule.traversal.cycles), std::move(make),
                                         *kernels_, loops, origin, schedule, part_bytes());
  }

  [[nodiscard]] std::unique_ptr<const BlockedStep> own_code(const std::vector<Loop>& loops,
                                                            const Offsets& origin) const {
    Schedule schedule = resize_schedule(schedule_, loops);
    if (split_) static_cast<void>(split_->redirect(schedule));
    if (!specialised_) {
      return std::make_unique<const BlockedStep>(*kernels_, loops, origin, schedule, part_bytes(),
                                                 target_);
    }
    // The layout's order of the reduced loops is the one to keep.
    std::vector<Loop> ordered = std::move(schedule.layout.loops);
    for (Loop& loop : ordered) loop = loops[loop.strides_of];
    return by_best_schedule(*specialised_, std::move(ordered), origin, target_, most_threads_);
  }

  void share_parts(const Problem& problem, VaryingStrides varying) {
    const Split& split = split_.emplace(problem, schedule_);
    Schedule parts = schedule_;
    static_cast<void>(split.redirect(parts));
    for (std::uint8_t& operands : varying) operands &= ~(1U << kOutput);  // that is the workspace
    auto kernels = std::make_shared<SharedKernels>(split.partial, parts, varying, target_);
    kernels->whole = std::make_shared<const Formula>(problem.formula);
    kernels_ = std::move(kernels);
    join_ = ResizableProblem::find(split.joining, target_,
                                   ScheduleOptions{.threads = most_threads_, .may_split = false});
  }

  const Target& target_;
  int most_threads_;
  bool is_one_nest_ = false;
  OperandList operands_;
  double cycles_per_point_ = 0;
  Schedule schedule_;
  std::shared_ptr<const SharedKernels> kernels_;
  /// What a shape's own code computes, if any schedule of that gives the same bits.
  std::shared_ptr<const Formula> specialised_;
  std::optional<Split> split_;
  std::shared_ptr<const ResizableProblem> join_;
};

/// The problems that have the same canonical loops.
class Range {
 public:
  explicit Range(CanonicalLoops canonical) : canonical_(std::move(canonical)) {}
  ~Range() { delete code_.load(); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  /// Counts one more problem's time on scalars, and says whether all of them would have paid for
  /// the code.
  [[nodiscard]] bool repays(double cycles) const {
    return code_.load() != nullptr ||
           scalar_cycles_.fetch_add(cycles) > tuning::kSharedKernelCycles;
  }

  /// Takes no lock, so a `fork` in the middle does no harm.
  [[nodiscard]] const CanonicalCode& code(const std::shared_ptr<const Formula>& formula,
                                          const Target& target,
                                          const ScheduleOptions& options) const {
    const CanonicalCode* known = code_.load();
    if (known != nullptr) return *known;
    const runtime::DefaultFloatMode mode;
    auto made = std::make_unique<const CanonicalCode>(formula, canonical_, target, options);
    return code_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

  static std::string contents(const Range& range) {
    return core::bytes_of_fields(range.canonical_);
  }

 private:
  CanonicalLoops canonical_;
  mutable std::atomic<double> scalar_cycles_ = 0;
  mutable std::atomic<const CanonicalCode*> code_ = nullptr;
};

struct RangeKey {
  std::uint64_t problem;
  CanonicalLoops canonical;
  bool is_small;
  int threads;  // that the true loops repay, since the canonical ones might be split for more

  bool operator==(const RangeKey&) const = default;
};

auto& ranges() {
  return runtime::made_once([] {
    return runtime::LruCache<Range, RangeKey>(
        {"a range of sizes", tuning::kCachedRanges, Range::contents});
  });
}

struct ProblemKey {
  Formula formula;
  Target target;
  const Target* address;  // the problem refers to it
  ScheduleOptions options;

  bool operator==(const ProblemKey&) const = default;
};

std::atomic<std::uint64_t> problems_made = 0;

}  // namespace

std::shared_ptr<const ResizableProblem> ResizableProblem::find(Formula formula,
                                                               const Target& target,
                                                               ScheduleOptions options) {
  auto& problems = runtime::made_once([] {
    return runtime::LruCache<ResizableProblem, ProblemKey>(
        {"a formula", tuning::kCachedFormulas,
         [](const ResizableProblem& problem) { return core::bytes_of_fields(*problem.formula_); }});
  });
  const ProblemKey key = {std::move(formula), target, &target, options};
  return problems.find_or_make(
      key, [&] { return std::make_shared<const ResizableProblem>(key.formula, target, options); });
}

ResizableProblem::ResizableProblem(Formula formula, const Target& target, ScheduleOptions options)
    : number_(problems_made++),
      summary_(formula.summary()),
      formula_(std::make_shared<const Formula>(std::move(formula))),
      in_order_(std::make_shared<const Formula>(keeping_order(*formula_))),
      target_(target),
      options_(options),
      scalar_kernels_(
          {"a scalar kernel", tuning::kScalarKernelsOfFormula, ScalarKernel::contents}) {}

std::unique_ptr<const planner::CompiledStep> ResizableProblem::bind(std::vector<Loop> loops,
                                                                    const Offsets& origin) const {
  const bool small = is_small(summary_, loops);
  if (small) order_terms(summary_, loops);
  if (small && points_of(loops) <= tuning::kMostScalarPoints)
    return bind_scalar(std::move(loops), origin);
  const auto repaid =
      static_cast<unsigned>(useful_threads(summary_, loops, target_, small ? 1 : options_.threads));
  const int threads = std::min(static_cast<int>(std::bit_ceil(repaid)), options_.threads);
  const RangeKey key = {number_, canonical_loops(summary_, loops), small, threads};
  auto range =
      ranges().find_or_make(key, [&] { return std::make_shared<const Range>(key.canonical); });
  if (small && !range->repays(scalar_cycles(summary_, loops)))
    return bind_scalar(std::move(loops), origin);
  const CanonicalCode& code =
      small ? range->code(in_order_, target_, {})
            : range->code(formula_, target_, {threads, std::nullopt, options_.may_split});
  return code.bind(std::move(loops), origin, std::move(range));
}

std::unique_ptr<const planner::CompiledStep> ResizableProblem::bind_scalar(
    std::vector<Loop> loops, const Offsets& origin) const {
  const std::array counts = {static_cast<int>(loops.size()),
                             static_cast<int>(std::ranges::count_if(loops, &Loop::reduced))};
  const auto kernel = scalar_kernels_.find_or_make(
      counts, [&] { return std::make_shared<const ScalarKernel>(in_order_, loops, target_); });
  return kernel->bind(std::move(loops), origin);
}

}  // namespace einsmith::cpu
