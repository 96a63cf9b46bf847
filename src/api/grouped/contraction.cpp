#include "api/grouped/contraction.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/cache/plan_cache.h"
#include "api/cache/tuning.h"
#include "api/grouped/small_copy.h"
#include "core/casting.h"
#include "core/message.h"
#include "runtime/sharing.h"

namespace einsmith::api {
namespace {

std::optional<Dims> direct_shape(const GroupedCall& group, GroupedOperands operands) {
  if (!group.axes) return std::nullopt;
  return DirectProduct::shape_of(*group.axes, *operands[0], *operands[1],
                                 tuning::kMostGroupedOrder);
}

}  // namespace

GroupedContraction::GroupedContraction(const GroupedCall& group, GroupedOperands operands,
                                       const Tensor& out, const Tensor& total) {
  const std::optional<Dims> shape = direct_shape(group, operands);
  if (shape && *shape == out.shape() && total.dtype() == out.dtype() &&
      take_direct(group, operands, total))
    return;
  if (total.dtype() == out.dtype() && take_copied(group, operands, total)) return;
  take_operands(operands);
  for (std::size_t n = 0; n < operands_.size(); ++n) {
    if (core::can_cast(operands_[n].dtype(), out.dtype(), group.casting)) continue;
    core::fail(ErrorCode::dtype, "operand ", n, " is ", operands_[n].dtype(),
               ", which cannot be cast safely to its destination's ", out.dtype());
  }
  plan(group,
       {.dtype = total.dtype(), .order = Order::C, .casting = group.casting, .types = group.types});
  if (const Dims& own = planned_->results().front().shape; !(own == out.shape())) {
    core::fail(ErrorCode::shape, "its destination has shape ", out.shape(),
               ", but its result has shape ", own);
  }
}

GroupedContraction::GroupedContraction(const GroupedCall& group, GroupedOperands operands,
                                       std::vector<Tensor>& results) {
  if (const std::optional<Dims> shape = direct_shape(group, operands)) {
    results.push_back(new_product(*shape, operands[0]->dtype(), false));
    if (take_direct(group, operands, results.back())) return;
    results.pop_back();
  }
  take_operands(operands);
  plan(group, {.order = Order::C, .types = group.types});
  results.push_back(planned_->new_result(0));
}

bool GroupedContraction::take_direct(const GroupedCall& group, GroupedOperands operands,
                                     const Tensor& total) {
  direct_ = DirectProduct::of(group.axes.value(), *operands[0], *operands[1], total);
  if (direct_) work_ = direct_->terms();
  return direct_.has_value();
}

bool GroupedContraction::take_copied(const GroupedCall& group, GroupedOperands operands,
                                     const Tensor& total) {
  const auto may_cast = [&](const Tensor* operand) {
    return core::can_cast(operand->dtype(), total.dtype(), group.casting);
  };
  if (!std::ranges::all_of(operands, may_cast)) return false;
  if (group.only_copies && is_small_copy(total, *operands[0])) {
    source_ = operands[0];
    work_ = static_cast<double>(total.size());
    return true;
  }
  if (group.axes) copied_ = CopiedProduct::of(*group.axes, *operands[0], *operands[1], total);
  if (copied_) work_ = copied_->terms();
  return copied_.has_value();
}

void GroupedContraction::take_operands(GroupedOperands operands) {
  operands_.reserve(operands.size());
  for (const Tensor* operand : operands) {
    exec::require_cpu(*operand, "operand ", operands_.size());
    operands_.push_back(*operand);
  }
}

void GroupedContraction::plan(const GroupedCall& group, const Options& options) {
  const exec::Call call(operands_);
  const int threads = group.is_made_in_place ? runtime::usable_threads() : 1;
  planned_ = find_or_compile(group.subscripts, call, options, {.threads = threads});
  call.check_memory(planned_->results());
  work_ = planned_->flops() / 2;
  if (!group.is_made_in_place && work_ > tuning::kMostGroupedWork)
    planned_ = find_or_compile(group.subscripts, call, options, {});
}

void GroupedContraction::run(const Tensor& total, bool adds) const {
  if (direct_) return direct_->run(adds);
  if (copied_) return copied_->run(total, adds);
  if (source_ != nullptr) return copy_small(total, *source_, adds);
  const planner::Result& result = planned_->results().front();
  if (adds || !(total.strides() == result.strides) || total.conjugated() || total.negated())
    return write_to(total, planned_->run_one(exec::Call(operands_)), adds);
  const std::optional<Tensor> destination = total;
  static_cast<void>(planned_->run_one(exec::Call(operands_, {&destination, 1})));
}

void write_to(const Tensor& destination, const Tensor& value, bool adds) {
  if (is_small_copy(destination, value)) return copy_small(destination, value, adds);
  const std::array<Argument, 2> arguments = {{{"x", value}, {"y", destination}}};
  run_program(Program(adds ? "y[...] += x[...]" : "y[...] = x[...]"), arguments, {},
              {.threads = runtime::usable_threads()});
}

}  // namespace einsmith::api
