#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "api/cache/tuning.h"
#include "api/grouped/contraction.h"
#include "api/grouped/runs.h"
#include "core/message.h"
#include "core/rounding.h"
#include "core/strides.h"
#include "runtime/interrupt.h"
#include "runtime/memory.h"
#include "runtime/sharing.h"
#include "sparse/blocks/plan.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

/// The blocks that a step has made.
struct Made {
  std::vector<Tensor> blocks;
  std::shared_ptr<std::byte> memory;  // of an intermediate
};

/// A result's blocks each own their memory, so that one may outlive the others.
Made allocate_blocks(const Step& step, bool is_result) {
  constexpr std::int64_t kLineBytes = 64;
  const auto room_for = [&](const Dims& shape) {
    return core::round_up(core::dense_bytes("a block", shape, step.dtype), kLineBytes);
  };
  std::int64_t bytes = 0;
  for (const Destination& destination : step.destinations)
    bytes = std::min(bytes, core::kMaxBytes / 2) + room_for(destination.shape);
  runtime::require_memory(bytes);
  Made made{{}, is_result ? nullptr : runtime::allocate_temporary(bytes)};
  made.blocks.reserve(step.destinations.size());
  std::byte* next = made.memory.get();
  for (const Destination& destination : step.destinations) {
    const Dims& shape = destination.shape;
    made.blocks.push_back(is_result ? Tensor::empty(shape, step.dtype)
                                    : Tensor::borrow(next, step.dtype, shape));
    if (!is_result) next += room_for(shape);
  }
  return made;
}

Tensor view_of(const Piece& piece, std::span<const int> axes, const Tensor& block) {
  Dims strides = piece.shape;
  std::ranges::fill(strides, 0);
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] >= 0) strides[axes[axis]] += block.strides()[axis];
  }
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    offset += piece.starts[axis] * strides[axis];
  return window(block, offset, piece.shape, strides);
}

/// Threads share each product of a destination that would keep the others waiting.
std::vector<api::RunOfContractions> weigh_destinations(const Step& step) {
  double total = 0;
  for (const Destination& destination : step.destinations) total += destination.work;
  const double fair = total / (2 * runtime::usable_threads());
  std::vector<api::RunOfContractions> runs;
  runs.reserve(step.destinations.size());
  for (const auto& [shape, first, end, work, most_work] : step.destinations) {
    runs.push_back({work, most_work > api::tuning::kMostGroupedWork ||
                              (most_work > tuning::kLeastSharedWork && work > fair)});
  }
  return runs;
}

void run_step(const Step& step, std::span<const std::span<const Tensor>> tensors) {
  const api::GroupedCall group{.subscripts = step.subscripts,
                               .axes = step.axes,
                               .types = {},
                               .casting = Casting::unsafe,  // the plan has checked them
                               .only_copies = step.only_copies,
                               .is_made_in_place = true};
  api::share_runs(weigh_destinations(step), [&](std::size_t number) {
    const Destination& destination = step.destinations[number];
    const Tensor& total = tensors[step.output][number];
    if (total.size() == 0) return;
    std::array<std::optional<Tensor>, 2> pieces;
    std::array<const Tensor*, 2> factors = {};
    for (std::size_t n = destination.first; n < destination.end && !runtime::is_stopped(); ++n) {
      runtime::check_interrupt();
      for (std::size_t side = 0; side < step.inputs.size(); ++side) {
        const StepInput& input = step.inputs[side];
        const std::span<const Tensor> blocks = tensors[input.tensor];
        const std::int32_t taken = step.products[n][side];
        if (input.pieces.empty()) {
          factors[side] = &blocks[taken];
        } else {
          const Piece& piece = input.pieces[taken];
          factors[side] = &pieces[side].emplace(view_of(piece, input.axes, blocks[piece.block]));
        }
      }
      const api::GroupedContraction product(group, std::span(factors).first(step.inputs.size()),
                                            total, total);
      product.prefetch();
      product.run(total, /*adds=*/n > destination.first);
    }
  });
}

std::span<const Tensor> blocks_of(const BlockOperand& operand, std::size_t number) {
  const auto* const dense = std::get_if<Tensor>(&operand);
  if (dense != nullptr ? exec::lacks_memory(*dense)
                       : !BlockAccess::has_memory(std::get<BlockTensor>(operand)))
    core::fail(ErrorCode::invalid_argument, "operand ", number, " has no memory");
  if (dense == nullptr) return std::get<BlockTensor>(operand).blocks();
  exec::require_cpu(*dense, "operand ", number);
  return {dense, 1};
}

}  // namespace

BlockTensor run_blocks(const BlockPlan& plan, std::span<const BlockOperand> operands) {
  std::vector<std::span<const Tensor>> tensors(plan.tensors);
  for (std::size_t n = 0; n < operands.size(); ++n) tensors[n] = blocks_of(operands[n], n);
  std::vector<Made> made(plan.tensors);
  const Step& last = plan.steps.back();
  for (const Step& step : plan.steps) {
    made[step.output] = allocate_blocks(step, &step == &last);
    tensors[step.output] = made[step.output].blocks;
    run_step(step, tensors);
    for (const StepInput& input : step.inputs) made[input.tensor] = {};
  }
  return BlockAccess::assemble(plan.result, std::move(made[last.output].blocks), last.dtype);
}

}  // namespace einsmith::sparse::blocks
