#include "cpu/schedule/nan_watch.h"

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstddef>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/schedule/loop_list.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

/// Some emulators keep no flags. Code for another CPU is only listed, and must not be tried.
bool raises_flag(core::Op reduction, DType dtype, const Target& target) {
  const auto is_it = [&](const Target* available) { return available->name == target.name; };
  if (std::ranges::none_of(available_targets(), is_it)) return false;
  const core::Expression same = core::Expression::identity(dtype);
  Nest probe = {{{{dtype, same}}, same, reduction, same}, {{1, {}, true}}};
  probe.skips_nan_tests = true;
  std::array<std::byte, sizeof(double)> nan;
  nan.fill(std::byte{0xff});
  std::array<std::byte, sizeof(double)> result;
  NestArguments arguments = {{nan.data()}};
  arguments.operands[kOutput] = result.data();
  const BoundNest bound(std::move(probe), target);
  if (bound.kernel()->machine_code().empty()) return false;
  // This NaN is not the caller's, so it must neither trap nor leave its flag behind.
  std::fenv_t callers;
  std::feholdexcept(&callers);
  const bool is_raised = !NanWatch().run_and_see_no_nan(bound, arguments);
  std::fesetenv(&callers);
  return is_raised;
}

}  // namespace

bool may_skip_nan_tests(const Nest& nest, const Target& target) {
  const Formula& formula = nest.formula;
  const core::Op op = formula.reduction.value_or(core::Op::add);
  return (op == core::Op::max || op == core::Op::min) && core::is_float(formula.compute_type()) &&
         !formula.is_in_place && points_of(nest.loops) >= tuning::kLeastWatchedPoints &&
         raises_flag(op, formula.compute_type(), target);
}

bool NanWatch::run_and_see_no_nan(const BoundNest& nest, NestArguments& arguments) {
  // Clearing takes many times longer than testing.
  if (std::fetestexcept(FE_INVALID) != 0) {
    std::feclearexcept(FE_INVALID);
    has_cleared_ = true;
  }
  nest.run(arguments);
  return std::fetestexcept(FE_INVALID) == 0;
}

}  // namespace einsmith::cpu
