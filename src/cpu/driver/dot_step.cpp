#include "cpu/driver/dot_step.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string>
#include <utility>

#include "core/dtype_traits.h"
#include "planner/fusion/integer_range.h"
#include "runtime/memory.h"

namespace einsmith::cpu {
namespace {

using core::Expression;
using core::Op;
using planner::Access;
using planner::kMostInputs;
using planner::fusion::IntegerRange;

constexpr int kLaneBytes = 4;

/// Whether it sums products of what two inputs read.
bool is_product(const planner::Step& step) {
  const auto is_array = [](const Access& input) {
    return !input.is_position && input.table_bytes == 0;
  };
  return step.is_regular() && step.reduction == Op::add && step.inputs.size() == 2 &&
         std::ranges::all_of(step.inputs, is_array) &&
         step.combine == Expression::binary(Op::multiply, step.combine.dtype());
}

bool is_only_converted(const Access& input) {
  return input.auxiliaries.empty() &&
         input.expression == Expression::identity(input.dtype).as(input.expression.dtype());
}

/// Whether a sum in i32, of factors as i16, gives what the step's own wrapping arithmetic does.
bool fits_integer_lanes(const planner::Step& step) {
  if (!core::is_integer(step.combine.dtype())) return false;
  const int bytes = size_of(step.combine.dtype());
  double greatest_sum = 1;
  for (std::size_t loop = step.kept; loop < step.extents.size(); ++loop)
    greatest_sum *= static_cast<double>(step.extents[loop]);
  for (const Access& input : step.inputs) {
    // An array that is only converted may have any sign in the sum's type, which wraps.
    const IntegerRange range = is_only_converted(input) ? IntegerRange::of(input.dtype)
                                                        : IntegerRange::of(input.expression);
    if (!core::is_integer(input.dtype) || (bytes > 2 && !range.fits(DType::i16))) return false;
    greatest_sum *= std::max(-range.least, range.most);
  }
  return bytes <= kLaneBytes || greatest_sum <= std::numeric_limits<std::int32_t>::max();
}

/// The summed loop along which the inputs' elements lie nearest, if `count` divides it.
std::optional<int> find_loop_of_terms(const planner::Step& step, int count) {
  const auto distance = [&](int loop) {
    return std::min(std::abs(step.inputs[0].strides[loop]), std::abs(step.inputs[1].strides[loop]));
  };
  std::optional<int> best;
  for (int loop = step.kept; loop < std::ssize(step.extents); ++loop) {
    const auto has_varying_auxiliary = [&](const Access& input) {
      return std::ranges::any_of(input.auxiliaries,
                                 [&](const Access& own) { return own.strides[loop] != 0; });
    };
    if (step.extents[loop] % count != 0 || distance(loop) == 0 ||
        std::ranges::any_of(step.inputs, has_varying_auxiliary)) {
      continue;
    }
    if (!best || distance(loop) < distance(*best)) best = loop;
  }
  return best;
}

/// What an input reads for each of `count` terms, side by side in an i32 from its lowest bits on.
/// The terms' elements are the parts of argument 0 if that is of the wider type `stored`. Otherwise
/// all but the first follow the input's own auxiliary inputs.
Expression packing_integers(const Access& input, DType stored, int count) {
  const int bits = 8 * kLaneBytes / count;
  Expression lane;
  const auto apply = [&](Op op, DType dtype, int value, std::int64_t number) {
    return lane.add(op, dtype, {value, lane.add_integer(number, dtype)});
  };
  const int first = lane.add_argument(0, stored);
  std::vector<int> arguments = {first};
  for (const Access& auxiliary : input.auxiliaries)
    arguments.push_back(lane.add_argument(static_cast<int>(arguments.size()), auxiliary.dtype));
  const Expression read = is_only_converted(input)
                              ? Expression::identity(input.dtype).as(DType::i32)
                              : input.expression.as(DType::i32);
  int all = -1;
  for (int n = 0; n < count; ++n) {
    if (stored != input.dtype) {
      const int moved =
          n == 0 ? first : apply(Op::shift_right, stored, first, 8 * n * size_of(input.dtype));
      arguments[0] = lane.add(Op::convert, input.dtype, {moved});
    } else if (n > 0) {
      arguments[0] = lane.add_argument(static_cast<int>(arguments.size()) + n - 1, stored);
    }
    int part = lane.add_call(read, arguments);
    if (n + 1 < count) part = apply(Op::bit_and, DType::i32, part, (1 << bits) - 1);
    all = n == 0 ? part
                 : lane.add(Op::bit_or, DType::i32,
                            {all, apply(Op::shift_left, DType::i32, part, n * bits)});
  }
  return lane;
}

/// Returns its `term_bytes`.
std::int64_t read_in_lanes(Access& input, int loop, int count) {
  const DType dtype = input.dtype;
  const DType lane = dtype == DType::bf16 ? DType::f32 : DType::i32;
  const std::int64_t stride = input.strides[loop];
  input.strides[loop] *= count;
  if (stride == 1 && std::ranges::all_of(input.strides, [&](auto s) { return s % count == 0; })) {
    for (std::int64_t& each : input.strides) each /= count;
    DType stored = core::is_signed(dtype) ? DType::i16 : DType::u16;
    if (count * size_of(dtype) == kLaneBytes) stored = lane;
    const Expression same = Expression::identity(stored);
    if (is_only_converted(input)) {
      input.expression = stored == lane ? same : same.then(Op::widen_bytes, lane);
    } else {
      input.expression = packing_integers(input, stored, count);
    }
    input.dtype = stored;
    return 0;
  }
  if (dtype == DType::bf16) {
    input.expression = Expression::binary(Op::pair, dtype);
    input.expression.nodes.back().dtype = lane;
  } else {
    input.expression = packing_integers(input, dtype, count);
  }
  input.auxiliaries.insert(input.auxiliaries.end(), count - 1,
                           {.dtype = dtype, .strides = input.strides});
  return stride * size_of(dtype);
}

planner::Step scan_of(const planner::Step& step, const Access& input) {
  Expression size = Expression::identity(DType::f32).then(Op::abs, DType::f32);
  const int is_zero = size.add(Op::equal, DType::boolean, {1, size.add_integer(0, DType::f32)});
  const int infinity = size.add_number(std::numeric_limits<double>::infinity(), 0, DType::f32);
  size.add(Op::select, DType::f32, {is_zero, infinity, 1});
  planner::Step scan{.extents = step.extents,
                     .inputs = {input},
                     .output = {DType::f32, std::vector<std::int64_t>(step.extents.size()),
                                Expression::identity(DType::f32)},
                     .combine = size,
                     .reduction = Op::min};
  for (std::size_t loop = 0; loop < scan.extents.size(); ++loop) {
    if (input.strides[loop] == 0)
      scan.extents[loop] = std::min<std::int64_t>(scan.extents[loop], 1);
  }
  return scan;
}

/// -128 times the sums of one input, which are dense in the kept loops that it has.
planner::Step correction_of(const planner::Step& step, const Access& input) {
  planner::Step sums{
      .extents = step.extents,
      .kept = step.kept,
      .inputs = {{input.dtype, input.strides, Expression::identity(input.dtype).as(DType::i32)}},
      .output = {DType::i32, std::vector<std::int64_t>(step.extents.size()),
                 Expression::identity(DType::i32)},
      .combine = Expression::identity(DType::i32)};
  Expression& write = sums.output.expression;
  write.add(Op::multiply, DType::i32, {0, write.add_integer(-128, DType::i32)});
  std::int64_t size = 1;
  for (int loop = step.kept; loop-- > 0;) {
    if (input.strides[loop] == 0) {
      sums.extents[loop] = 1;
    } else {
      sums.output.strides[loop] = std::exchange(size, size * step.extents[loop]);
    }
  }
  return sums;
}

std::int64_t output_bytes(const planner::Step& step) {
  std::int64_t bytes = size_of(step.output.dtype);
  for (int loop = 0; loop < step.kept; ++loop) bytes *= step.extents[loop];
  return bytes;
}

/// Flips the sign bits of the larger input, and has the output add the correction.
void make_one_unsigned(const planner::Step& step, DotStep& form) {
  std::array corrections = {correction_of(step, step.inputs[0]),
                            correction_of(step, step.inputs[1])};
  form.corrected_input = output_bytes(corrections[1]) < output_bytes(corrections[0]) ? 1 : 0;
  const int flipped = 1 - form.corrected_input;
  Expression& read = form.step.inputs[flipped].expression;
  const int bytes = static_cast<int>(read.nodes.size()) - 1;
  read.add(Op::bit_xor, DType::i32, {bytes, read.add_integer(~0x7f7f7f7f, DType::i32)});
  form.step.combine.nodes.back().bytes[flipped] = static_cast<std::uint64_t>(DType::u8);

  Access& output = form.step.output;
  Expression corrected = Expression::identity(DType::i32);
  const int number = static_cast<int>(output.auxiliaries.size()) + 1;
  corrected.add(Op::add, DType::i32, {0, corrected.add_argument(number, DType::i32)});
  output.expression = corrected.then(output.expression);
  output.auxiliaries.push_back({DType::i32, corrections[form.corrected_input].output.strides});
  form.correction = std::move(corrections[form.corrected_input]);
}

/// `parts` are the types that the instruction takes each input's elements for.
std::optional<DotStep> dot_form(const planner::Step& step, std::array<DType, 2> parts) {
  const int count = kLaneBytes / size_of(parts[0]);
  const std::optional<int> loop = find_loop_of_terms(step, count);
  if (!loop) return std::nullopt;
  const DType lane = parts[0] == DType::bf16 ? DType::f32 : DType::i32;
  DotStep form{.step = step, .terms_in_lane = count};
  form.step.extents[*loop] /= count;
  form.step.combine = Expression::binary(Op::lane_product, lane);
  form.step.output.expression =
      Expression::identity(lane).as(step.combine.dtype()).then(step.output.expression);
  for (const int n : {0, 1}) {
    form.step.combine.nodes.back().bytes[n] = static_cast<std::uint64_t>(parts[n]);
    form.term_bytes[n] = read_in_lanes(form.step.inputs[n], *loop, count);
    // The caller passes no next tiles on.
    form.step.inputs[n].fetched = {};
    for (Access& auxiliary : form.step.inputs[n].auxiliaries) auxiliary.fetched = {};
    if (lane == DType::f32) {
      form.scans.push_back(scan_of(step, step.inputs[n]));
      form.scans.back().inputs[0].fetched = {};
    }
  }
  for (Access& auxiliary : form.step.output.auxiliaries) auxiliary.fetched = {};
  return form;
}

std::size_t count_arrays(const planner::Step& step) {
  return 2 + step.inputs[0].auxiliaries.size() + step.inputs[1].auxiliaries.size() +
         step.output.auxiliaries.size();
}

class WithDotInputs final : public planner::CompiledStep {
 public:
  WithDotInputs(StepCode code, const DotStep& form, const planner::Backend& backend, StepCode plain)
      : code_(std::move(code)),
        plain_(std::move(plain)),
        terms_in_lane_(form.terms_in_lane),
        term_bytes_(form.term_bytes),
        corrected_input_(form.corrected_input),
        correction_bytes_(form.correction_bytes()),
        output_auxiliaries_(form.step.output.auxiliaries.size() - (form.correction ? 1 : 0)) {
    for (const int n : {0, 1}) {
      auxiliaries_[n] =
          form.step.inputs[n].auxiliaries.size() - (term_bytes_[n] != 0 ? terms_in_lane_ - 1 : 0);
    }
    for (const planner::Step& step : form.preparations())
      preparations_.push_back(backend.compile(step));
  }

  void run(const void* const* inputs, void* output) const override {
    if (plain_ != nullptr && !is_safe(inputs)) return plain_->run(inputs, output);
    std::array<const void*, kMostInputs> all = {inputs[0], inputs[1]};
    auto* next = all.data() + 2;
    const void* const* given = inputs + 2;
    for (const int n : {0, 1}) {
      next = std::copy_n(given, auxiliaries_[n], next);
      given += auxiliaries_[n];
      for (int term = 1; term < terms_in_lane_ && term_bytes_[n] != 0; ++term)
        *next++ = static_cast<const char*>(inputs[n]) + term * term_bytes_[n];
    }
    next = std::copy_n(given, output_auxiliaries_, next);
    std::shared_ptr<std::byte> correction;
    if (correction_bytes_ > 0) {
      correction = runtime::allocate(correction_bytes_);
      preparations_[0]->run(inputs + corrected_input_, correction.get());
      *next = correction.get();
    }
    code_->run(all.data(), output);
  }

  [[nodiscard]] std::string describe() const override {
    return code_->describe() + (terms_in_lane_ == 2 ? ", in pairs" : ", in fours");
  }
  [[nodiscard]] std::vector<std::string> code() const override { return code_->code(); }
  [[nodiscard]] std::int64_t workspace_bytes() const override {
    std::int64_t most = std::max(code_->workspace_bytes(), plain_ ? plain_->workspace_bytes() : 0);
    for (const StepCode& step : preparations_) most = std::max(most, step->workspace_bytes());
    return most + correction_bytes_;
  }

 private:
  /// Whether all inputs are normal, and a subnormal partial sum is below the rounding of any
  /// product.
  [[nodiscard]] bool is_safe(const void* const* inputs) const {
    std::array<float, 2> least{};
    for (const int n : {0, 1}) preparations_[n]->run(inputs + n, &least[n]);
    constexpr double kLeastNormal = std::numeric_limits<float>::min();
    return least[0] >= kLeastNormal && least[1] >= kLeastNormal &&
           double{least[0]} * least[1] * std::numeric_limits<float>::epsilon() >= kLeastNormal;
  }

  StepCode code_;
  StepCode plain_;
  std::vector<StepCode> preparations_;
  int terms_in_lane_;
  std::array<std::int64_t, 2> term_bytes_;
  int corrected_input_;
  std::int64_t correction_bytes_;
  std::size_t output_auxiliaries_;
  std::array<std::size_t, 2> auxiliaries_ = {};  // those that each input had to begin with
};

}  // namespace

std::vector<planner::Step> DotStep::preparations() const {
  return correction ? std::vector{*correction} : scans;
}

std::int64_t DotStep::correction_bytes() const {
  return correction ? output_bytes(*correction) : 0;
}

std::vector<DotStep> list_dot_forms(const planner::Step& step, const Target& target) {
  std::vector<DotStep> forms;
  const auto is_narrow = [](const Access& input) { return size_of(input.dtype) < kLaneBytes; };
  if (!std::ranges::all_of(step.inputs, is_narrow) || !is_product(step) ||
      std::ranges::count(step.extents, 0) > 0) {
    return forms;
  }
  const auto add = [&](std::optional<DotStep> form) {
    if (form && count_arrays(form->step) <= kMostInputs) forms.push_back(*std::move(form));
  };
  const std::array dtypes = {step.inputs[0].dtype, step.inputs[1].dtype};
  const bool is_bare = std::ranges::all_of(step.inputs, is_only_converted);
  const auto count = [&](DType dtype) { return is_bare ? std::ranges::count(dtypes, dtype) : 0; };
  const DotInstructions& has = target.dot_instructions;
  if (count(DType::bf16) == 2 && has.of_bf16 && step.combine.dtype() == DType::f32 &&
      !step.keeps_order)
    add(dot_form(step, dtypes));
  if (!fits_integer_lanes(step)) return forms;
  if (count(DType::i8) == 2
          ? has.of_signed_bytes
          : count(DType::i8) == 1 && count(DType::u8) == 1 && has.of_mixed_bytes) {
    add(dot_form(step, dtypes));
  } else if (count(DType::i8) == 2 && has.of_mixed_bytes) {
    std::optional<DotStep> form = dot_form(step, dtypes);
    if (form) make_one_unsigned(step, *form);
    add(std::move(form));
  }
  if (has.of_i16) add(dot_form(step, {DType::i16, DType::i16}));
  return forms;
}

StepCode with_dot_inputs(StepCode code, const DotStep& form, const planner::Backend& backend,
                         StepCode plain) {
  return std::make_unique<WithDotInputs>(std::move(code), form, backend, std::move(plain));
}

}  // namespace einsmith::cpu
