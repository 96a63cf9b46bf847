// A CPU keeps a product's exponent apart by itself, if one kernel takes all its terms. Otherwise a
// product is two reductions, neither of which can overflow. One multiplies the mantissas and
// drops each power of two that arises. The other adds up logarithms, and so tells how many were
// dropped. It need only be right to within a half, so the result has the first one's rounding
// alone.

#include "planner/fusion/product_in_range.h"

#include <array>
#include <limits>
#include <numbers>

#include "core/dtype_traits.h"
#include "core/scaling.h"

namespace einsmith::planner::fusion {
namespace {

// Single precision could not count the powers of two in a longer product.
constexpr double kMostSingleFactors = 1024;
// The same holds beyond this many, where the powers are whole numbers.
constexpr double kMostSingleFactorsInKernel = 1 << 16;
// One kernel must not keep Ctrl-C waiting. It has a few products, or a single one.
constexpr double kMostFactorsInKernel = 1 << 20;
constexpr double kMostPointsInKernel = 1 << 30;

/// log2 of the size of argument 0, a mantissa.
core::Expression binary_logarithm(DType dtype) {
  const DType real = core::real_part(dtype);
  core::Expression result = core::Expression::identity(dtype);
  const int natural = result.add(core::Op::log, real, {result.add(core::Op::abs, real, {0})});
  result.add(core::Op::multiply, real, {natural, result.add_number(std::numbers::log2e, 0, real)});
  return result;
}

/// The whole number nearest to argument 0, or 0 if that is infinite or NaN.
core::Expression nearest_or_zero(DType real) {
  using core::Op;
  core::Expression result = core::Expression::identity(real);
  const auto number = [&](double value) { return result.add_number(value, 0, real); };
  const int nearest = result.add(Op::floor, real, {result.add(Op::add, real, {0, number(0.5)})});
  const int is_finite =
      result.add(Op::less, DType::boolean,
                 {result.add(Op::abs, real, {0}), number(std::numeric_limits<double>::infinity())});
  result.add(Op::select, real, {is_finite, nearest, number(0)});
  return result;
}

Use by_logarithms(Values& values, const Indices& varying, const Use& x) {
  using core::Op;
  const DType dtype = values.dtype(x);
  const DType real = core::real_part(dtype);
  const auto call = [&](const core::Expression& function, const auto&... arguments) {
    return values.call(function, std::array{arguments...});
  };
  const Use mantissas = call(core::mantissa_of(dtype), x);
  const Use mantissa = values.reduce(Op::multiply_mantissas, varying, mantissas);
  const Use logarithms = values.apply(
      Op::add, real, {call(core::exponent_of(dtype), x), call(binary_logarithm(dtype), mantissas)});
  const Use dropped = values.apply(
      Op::subtract, real,
      {values.reduce(Op::add, varying, logarithms), call(binary_logarithm(dtype), mantissa)});
  return call(core::times_power_of_two(dtype), mantissa, call(nearest_or_zero(real), dropped));
}

}  // namespace

Use product_in_range(Values& values, const Indices& over, const Use& term, const Machine& machine) {
  using core::Op;
  Indices varying;
  Indices repeating;
  for (const core::IndexId index : over) {
    (lists(term.indices, index) ? varying : repeating).push_back(index);
  }
  const double factors = values.volume(varying);
  if (factors <= 2) return values.reduce(Op::multiply, over, term);

  const DType own = values.dtype(term);
  const bool is_one_step =
      machine.multiplies_in_range && (factors <= kMostFactorsInKernel ||
                                      values.volume(distinct(term.indices)) <= kMostPointsInKernel);
  const double most_single = is_one_step ? kMostSingleFactorsInKernel : kMostSingleFactors;
  const DType dtype = factors <= most_single ? own : core::in_double_precision(own);
  const Use x = values.apply(Op::convert, dtype, {term});
  const Use product =
      is_one_step ? values.reduce(Op::multiply, varying, x) : by_logarithms(values, varying, x);
  return values.apply(Op::convert, own, {values.reduce(Op::multiply, repeating, product)});
}

}  // namespace einsmith::planner::fusion
