// The entry points, and the cache of their plans.

#include <einsmith/block_tensor.h>

#include <string>

#include "api/cache/key.h"
#include "api/cache/plan_cache.h"
#include "api/named.h"
#include "runtime/lru_cache.h"
#include "runtime/made_once.h"
#include "runtime/progress.h"
#include "sparse/blocks/plan.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse {
namespace blocks {
namespace {

auto& block_plans() {
  constexpr auto kContents = [](const BlockPlan& plan) {
    const auto& [steps, tensors, result, order] = plan;
    return core::bytes_of_fields(steps, tensors, result->bytes, order);
  };
  constexpr auto kWeight = [](const std::string& key, const BlockPlan& plan) {
    return key.size() + plan.bytes();
  };
  return runtime::made_once([=] {
    return runtime::LruCache<BlockPlan>(
        {"a list of block products", tuning::kCachedBytes, kContents, kWeight});
  });
}

std::shared_ptr<const language::Subscripts> parsed(std::string_view text) {
  return api::find_or_parse_subscripts(text);
}

std::shared_ptr<const language::Subscripts> parsed(const Sublists& lists) {
  return std::make_shared<const language::Subscripts>(language::Subscripts{lists});
}

template <class Subscripts>
std::shared_ptr<const BlockPlan> find_or_plan(const Subscripts& subscripts,
                                              std::span<const BlockOperand> operands,
                                              const Options& options, const BlockTensor* within) {
  api::Key key(std::is_same_v<Subscripts, Sublists>, subscripts, options, within != nullptr);
  if (within != nullptr) key.add(BlockAccess::pattern_of(*within).bytes);
  for (const BlockOperand& operand : operands) {
    if (const auto* const dense = std::get_if<Tensor>(&operand)) {
      key.add(false, dense->dtype(), dense->shape());
    } else {
      const auto& tensor = std::get<BlockTensor>(operand);
      key.add(true, tensor.dtype(), BlockAccess::pattern_of(tensor).bytes);
    }
  }
  return block_plans().find_or_make(key.bytes(), [&] {
    const runtime::DefaultFloatMode mode;
    return std::make_shared<const BlockPlan>(
        plan_blocks(*parsed(subscripts), operands, options, within));
  });
}

template <class Subscripts>
BlockTensor contract(const Subscripts& subscripts, std::span<const BlockOperand> operands,
                     const Options& options, const BlockTensor* within) {
  return api::named("einsum", [&] {
    const runtime::ProgressOfCall progress;
    BlockTensor result = run_blocks(*find_or_plan(subscripts, operands, options, within), operands);
    progress.finish();
    return result;
  });
}

template <class Subscripts>
PathInfo find_path(const Subscripts& subscripts, std::span<const BlockOperand> operands,
                   const Options& options) {
  return api::named("einsum_path",
                    [&] { return find_or_plan(subscripts, operands, options, nullptr)->order; });
}

}  // namespace
}  // namespace blocks

BlockTensor block_einsum(std::string_view subscripts, std::span<const BlockOperand> operands,
                         const Options& options, const BlockTensor* within) {
  return blocks::contract(subscripts, operands, options, within);
}

BlockTensor block_einsum(const Sublists& subscripts, std::span<const BlockOperand> operands,
                         const Options& options, const BlockTensor* within) {
  return blocks::contract(subscripts, operands, options, within);
}

PathInfo block_einsum_path(std::string_view subscripts, std::span<const BlockOperand> operands,
                           const Options& options) {
  return blocks::find_path(subscripts, operands, options);
}

PathInfo block_einsum_path(const Sublists& subscripts, std::span<const BlockOperand> operands,
                           const Options& options) {
  return blocks::find_path(subscripts, operands, options);
}

}  // namespace einsmith::sparse
