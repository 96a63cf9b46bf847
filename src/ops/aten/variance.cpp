#include <einsmith/ops.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "api/call.h"
#include "core/dtype_traits.h"
#include "core/message.h"
#include "cpu/simd/loops.h"
#include "ops/aten/results.h"
#include "ops/aten/tensors.h"

namespace einsmith::ops {
namespace {

using core::concat;

// The planner reads a long reduction once by cutting it into equal blocks. So that it finds a
// divisor, a few last elements of the longest axis are taken apart.
constexpr std::int64_t kLongReduction = 4096;
constexpr std::int64_t kBlockMultiple = 128;

/// Statements for the mean `m` and the sum `q` of squared deviations of the tensor `x`, where each
/// name ends in `part`. Single precision could not hold a large mean closely enough.
std::string moments(std::string_view part, const std::string& indices) {
  const std::string x = concat("f64(x", part, "[...,", indices, "])");
  return concat("m", part, "[...] = mean[", indices, "](", x, "); q", part, "[...] = sum[", indices,
                "]((", x, " - m", part, "[...]) ** 2); ");
}

/// Statements for `m` and `q` of `x`, whose last `count` axes are reduced. Adds their arguments.
std::string moments_of(const Tensor& x, int count, const std::string& indices,
                       std::vector<Argument>& arguments) {
  const auto* const first = x.shape().end() - count;
  const auto* const longest = std::max_element(first, x.shape().end());
  const std::int64_t terms = volume({first, x.shape().end()});
  const std::int64_t head = *longest / kBlockMultiple * kBlockMultiple;
  if (terms < kLongReduction || head == *longest || head < 2 * kBlockMultiple) {
    arguments.push_back({"x", x});
    return moments("", indices);
  }
  const int axis = static_cast<int>(longest - x.shape().begin());
  const double share = static_cast<double>(head) / static_cast<double>(*longest);
  arguments.insert(arguments.end(), {{"x1", sliced(x, axis, 0, head)},
                                     {"x2", sliced(x, axis, head, *longest)},
                                     {"share", share},
                                     {"terms", static_cast<double>(terms)}});
  return moments("1", indices) + moments("2", indices) +
         "m[...] = share * m1[...] + (1 - share) * m2[...]; "
         "q[...] = q1[...] + q2[...] + terms * share * (1 - share) * (m1[...] - m2[...]) ** 2; ";
}

/// The two parts of each complex number, as an axis before the last `count`.
Tensor with_axis_of_parts(const Tensor& x, int count) {
  Dims axes = axes_between(0, x.rank() - count);
  axes.push_back(x.rank());
  for (int axis = x.rank() - count; axis < x.rank(); ++axis) axes.push_back(axis);
  return permuted(as_real_pairs(x), axes);
}

/// Whether its sums can overflow, and a look at the result need not wait for a device.
bool checks_for_overflow(const Tensor& input) {
  return core::real_part(input.dtype()) == DType::f64 && input.device().is_cpu();
}

/// Of a plain tensor of f64 with nothing below 0.
bool is_all_finite(const Tensor& tensor) {
  const double* const values = elements<double>(tensor);
  std::atomic<bool> is_finite = true;
  cpu::simd::share_loop(tensor.size(), 1 << 15, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t finite = 0;
    for (std::int64_t n = begin; n < end; ++n) {
      finite += values[n] < std::numeric_limits<double>::infinity() ? 1 : 0;
    }
    if (finite < end - begin) is_finite = false;
  });
  return is_finite;
}

/// As `moments_of`, where `m` and `q` are in units of `scale` and of its square, and `m` is
/// measured from `origin`. That is an element, since the square of a huge mean's rounding error
/// overflows.
std::string scaled_moments_of(const Tensor& x, int count, const std::string& indices,
                              std::vector<Argument>& arguments) {
  arguments.insert(
      arguments.end(),
      {{"x", x}, {"first", permuted(x, axes_between(0, x.rank() - count))}, {"scale", 0x1p-64}});
  const std::string offset = concat("x[...,", indices, "] * scale - origin[...]");
  return concat("origin[...] = where(abs(first[...]) < inf, first[...] * scale, 0); m[...] = mean[",
                indices, "](", offset, "); q[...] = sum[", indices, "]((", offset,
                " - m[...]) ** 2); ");
}

/// `mean` is null, or new. Where `checks_for_overflow`, `variance` is new too.
void write_moments(const Tensor& input, const Reduction& reduction, double correction,
                   const Tensor& variance, const Tensor* mean) {
  const int count = reduction.index_count();
  const bool is_complex = core::is_complex(input.dtype());
  Tensor x = reduction.arranged(input);
  if (is_complex) x = with_axis_of_parts(x, count);
  const auto terms = static_cast<double>(reduction.count());
  const double divisor = terms == 0 ? 0 : std::max(terms - correction, 0.0);
  const auto write = [&](const auto& moments_from, const std::string& of_variance,
                         std::string_view of_mean) {
    std::vector<Argument> arguments = {{"variance", reduction.squeezed(variance)},
                                       {"divisor", divisor}};
    std::string program = moments_from(x, count, reduction.indices(), arguments);
    program += "variance[...] = " + of_variance;
    if (mean != nullptr) {
      const Tensor kept = reduction.squeezed(*mean);
      arguments.push_back({"average", is_complex ? as_real_pairs(kept) : kept});
      program += concat("; average[...] = ", of_mean, "; return variance, average");
    }
    run_all(program, arguments);
  };
  const std::string quotient = is_complex ? "sum[part](q[...,part]) / divisor" : "q[...] / divisor";
  write(moments_of, quotient, "m[...]");
  if (!checks_for_overflow(input) || divisor == 0 || is_all_finite(variance)) return;
  // What is finite stays, since it could underflow when scaled.
  write(scaled_moments_of,
        concat("where(variance[...] < inf, variance[...], ", quotient, " / scale ** 2)"),
        "where(abs(average[...]) < inf, average[...], (origin[...] + m[...]) / scale)");
}

/// The parts of complex numbers are read as they are stored, so lazy flags must be applied after.
Tensor with_flags_of(const Tensor& input, Tensor mean) {
  if (!core::is_complex(input.dtype()) || (!input.conjugated() && !input.negated())) return mean;
  mean.set_conjugated(input.conjugated());
  mean.set_negated(input.negated());
  return copy_as(mean, mean.dtype());
}

}  // namespace

Tensor var(const Tensor& input, const VarOptions& options, Tensor* out) {
  return api::named("var", [&] {
    check_floating(input.dtype(), "input", true);
    const Reduction reduction = Reduction::over(input, options.dim, options.keepdim);
    Result result(out, OutTypes::same_category_or_higher, core::real_part(input.dtype()),
                  input.device(), reduction.result_shape());
    // `out` may overlap the input, which may have to be read again.
    const bool is_apart = out != nullptr && checks_for_overflow(input);
    const Tensor variance =
        is_apart ? Tensor::empty(reduction.result_shape(), DType::f64) : result.tensor();
    write_moments(input, reduction, options.correction, variance, nullptr);
    if (is_apart) copy_into(result.tensor(), variance);
    return result.finish(reduction.result_names());
  });
}

TensorPair var_mean(const Tensor& input, const VarOptions& options) {
  return api::named("var_mean", [&] {
    check_floating(input.dtype(), "input", true);
    const Reduction reduction = Reduction::over(input, options.dim, options.keepdim);
    const Tensor variance =
        Tensor::empty(reduction.result_shape(), core::real_part(input.dtype()), input.device());
    const Tensor mean = Tensor::empty(reduction.result_shape(), input.dtype(), input.device());
    write_moments(input, reduction, options.correction, variance, &mean);
    return TensorPair{with_names(variance, reduction.result_names()),
                      with_names(with_flags_of(input, mean), reduction.result_names())};
  });
}

}  // namespace einsmith::ops
