#include "cpu/schedule/paired_step.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

namespace einsmith::cpu {
namespace {

using core::Expression;
using core::Op;
using planner::Access;
using planner::kMostInputs;

bool is_bf16_product(const planner::Step& step) {
  const auto is_widened = [](const Access& input) {
    return input.expression == Expression::identity(DType::bf16).as(DType::f32) &&
           input.riders.empty() && input.fetched.is_empty();
  };
  const auto is_fetched = [](const Access& rider) { return !rider.fetched.is_empty(); };
  return step.reduction == Op::add && step.inputs.size() == 2 && !step.keeps_order &&
         std::ranges::none_of(step.output.riders, is_fetched) &&
         step.combine == Expression::binary(Op::multiply, DType::f32) &&
         std::ranges::all_of(step.inputs, is_widened) &&
         step.output.riders.size() + 4 <= kMostInputs;
}

/// Returns its `second_bytes`.
std::int64_t read_in_pairs(Access& input, int loop) {
  const std::int64_t stride = input.strides[loop];
  input.strides[loop] *= 2;
  if (stride == 1 && std::ranges::all_of(input.strides, [](auto s) { return s % 2 == 0; })) {
    for (std::int64_t& each : input.strides) each /= 2;
    input.dtype = DType::f32;
    input.expression = Expression::identity(DType::f32);
    return 0;
  }
  input.riders = {{.dtype = DType::bf16, .strides = input.strides}};
  input.expression = Expression::binary(Op::pair, DType::bf16);
  input.expression.nodes.back().dtype = DType::f32;
  return stride * size_of(DType::bf16);
}

class UnpairedInputs final : public planner::CompiledStep {
 public:
  UnpairedInputs(const PairedStep& paired, std::unique_ptr<const CompiledStep> code)
      : code_(std::move(code)),
        second_bytes_(paired.second_bytes),
        output_riders_(paired.step.output.riders.size()) {}

  void run(const void* const* inputs, void* output) const override {
    std::array<const void*, kMostInputs> all = {inputs[0], inputs[1]};
    auto* next = all.data() + 2;
    for (const int n : {0, 1}) {
      if (second_bytes_[n] != 0) *next++ = static_cast<const char*>(inputs[n]) + second_bytes_[n];
    }
    std::copy_n(inputs + 2, output_riders_, next);
    code_->run(all.data(), output);
  }

  [[nodiscard]] std::string describe() const override { return code_->describe() + ", in pairs"; }
  [[nodiscard]] std::vector<std::string> code() const override { return code_->code(); }
  [[nodiscard]] std::int64_t workspace_bytes() const override { return code_->workspace_bytes(); }

 private:
  std::unique_ptr<const CompiledStep> code_;
  std::array<std::int64_t, 2> second_bytes_;
  std::size_t output_riders_;
};

}  // namespace

std::optional<PairedStep> pair_terms(const planner::Step& step) {
  if (!is_bf16_product(step)) return std::nullopt;
  const auto distance = [&](int loop, int input) {
    return std::abs(step.inputs[input].strides[loop]);
  };
  int best = -1;
  for (int loop = step.kept; loop < std::ssize(step.extents); ++loop) {
    if (step.extents[loop] % 2 != 0 || distance(loop, 0) == 0 || distance(loop, 1) == 0) continue;
    if (best < 0 || std::min(distance(loop, 0), distance(loop, 1)) <
                        std::min(distance(best, 0), distance(best, 1))) {
      best = loop;
    }
  }
  if (best < 0) return std::nullopt;

  PairedStep paired{step};
  paired.step.extents[best] /= 2;
  paired.step.combine = Expression::binary(Op::pair_product, DType::f32);
  for (const int n : {0, 1}) paired.second_bytes[n] = read_in_pairs(paired.step.inputs[n], best);
  return paired;
}

std::unique_ptr<const planner::CompiledStep> with_unpaired_inputs(
    const PairedStep& paired, std::unique_ptr<const planner::CompiledStep> code) {
  return std::make_unique<UnpairedInputs>(paired, std::move(code));
}

}  // namespace einsmith::cpu
