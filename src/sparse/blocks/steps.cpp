#include "sparse/blocks/steps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/cache/plan_cache.h"
#include "api/cache/tuning.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

/// Letters, and then UTF-8 from U+0100 on.
void append_label(std::string& text, std::size_t number) {
  constexpr std::size_t kLetters = 26;
  if (number < kLetters) return text.push_back(static_cast<char>('a' + number));
  const std::size_t code = 0x100 + number;
  text.push_back(static_cast<char>(0xC0 | code >> 6));
  text.push_back(static_cast<char>(0x80 | (code & 0x3F)));
}

/// One that takes the blocks that `source` makes, and has no destinations yet.
Step copy_of(const Step& source) {
  std::vector<core::IndexId> axes(
      source.destinations.empty() ? 0 : source.destinations.front().shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  Step step = step_for({&axes, 1}, axes);
  step.dtype = source.dtype;
  step.inputs = {{source.output}};
  return step;
}

/// Gives such a step a destination, which is the sum of so many of the next blocks.
void add_sum(Step& step, const Dims& shape, std::size_t blocks) {
  const std::size_t first = step.products.size();
  for (std::size_t n = first; n < first + blocks; ++n)
    step.products.push_back({static_cast<std::int32_t>(n), 0});
  const double work = tuning::kWorkOfElement * volume_of(shape) + api::tuning::kWorkOfGroupedCall;
  step.destinations.push_back(
      {shape, first, first + blocks, work * static_cast<double>(blocks), work});
}

bool has_long_sums(const Step& step) {
  const auto is_long = [](const Destination& one) {
    return one.end - one.first > tuning::kMostSummedInTurn;
  };
  const auto is_small = [](const Destination& one) {
    return volume_of(one.shape) <= tuning::kMostElementsOfPart;
  };
  double elements = 0;
  for (const Destination& one : step.destinations) {
    const std::size_t parts = (one.end - one.first - 1) / tuning::kSummedInPart + 1;
    elements += volume_of(one.shape) * static_cast<double>(parts);
  }
  return std::ranges::any_of(step.destinations, is_long) &&
         (step.inputs.size() == 1 || elements <= tuning::kMostElementsOfParts ||
          std::ranges::all_of(step.destinations, is_small));
}

}  // namespace

Step step_for(std::span<const std::vector<core::IndexId>> inputs,
              const std::vector<core::IndexId>& output) {
  std::string text;
  std::vector<core::IndexId> seen;
  const auto spell = [&](const std::vector<core::IndexId>& axes) {
    for (const core::IndexId index : axes) {
      const std::size_t number = std::ranges::find(seen, index) - seen.begin();
      if (number == seen.size()) seen.push_back(index);
      append_label(text, number);
    }
  };
  spell(inputs[0]);
  if (inputs.size() == 2) {
    text += ',';
    spell(inputs[1]);
  }
  text += "->";
  spell(output);
  return {text, api::find_product_axes(api::find_or_parse_subscripts(text)->lists),
          inputs.size() == 1 && inputs[0] == output};
}

void append_step(BlockPlan& plan, Step step) {
  while (has_long_sums(step)) {
    const int output = std::exchange(step.output, plan.tensors++);
    Step sums = copy_of(step);
    sums.output = output;
    for (const Destination& whole : std::exchange(step.destinations, {})) {
      const std::size_t before = step.destinations.size();
      for (std::size_t first = whole.first; first < whole.end; first += tuning::kSummedInPart) {
        const std::size_t end = std::min(first + tuning::kSummedInPart, whole.end);
        const double share =
            static_cast<double>(end - first) / static_cast<double>(whole.end - whole.first);
        const double work = whole.work * share;
        step.destinations.push_back({whole.shape, first, end, work, whole.most_work});
      }
      add_sum(sums, whole.shape, step.destinations.size() - before);
    }
    plan.steps.push_back(std::exchange(step, std::move(sums)));
  }
  plan.steps.push_back(std::move(step));
}

void append_conversion(BlockPlan& plan, DType dtype) {
  Step step = copy_of(plan.steps.back());
  step.dtype = dtype;
  step.output = plan.tensors++;
  for (const Destination& block : plan.steps.back().destinations) add_sum(step, block.shape, 1);
  plan.steps.push_back(std::move(step));
}

double volume_of(const Dims& shape) {
  double volume = 1;
  for (const std::int64_t extent : shape) volume *= static_cast<double>(extent);
  return volume;
}

}  // namespace einsmith::sparse::blocks
