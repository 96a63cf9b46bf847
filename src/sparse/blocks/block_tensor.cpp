#include <einsmith/block_tensor.h>

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <utility>

#include "api/cache/tuning.h"
#include "api/grouped/contraction.h"
#include "api/grouped/runs.h"
#include "api/named.h"
#include "core/fields.h"
#include "core/limits.h"
#include "core/message.h"
#include "core/strides.h"
#include "exec/call.h"
#include "sparse/blocks/pattern.h"
#include "sparse/blocks/tuning.h"

namespace einsmith::sparse::blocks {
namespace {

using core::counted;
using core::fail;

bool precedes(const Dims& a, const Dims& b) { return std::ranges::lexicographical_compare(a, b); }

void check_sections(const Sections& sections) {
  core::check_limit("the tensor", sections.size(), "axes", core::kMaxRank);
  for (std::size_t axis = 0; axis < sections.size(); ++axis) {
    std::int64_t room = core::kMaxBytes;
    for (std::size_t n = 0; n < sections[axis].size(); ++n) {
      const std::int64_t size = sections[axis][n];
      if (size < 0)
        fail(ErrorCode::shape, "section ", n, " of axis ", axis, " has the negative size ", size);
      room -= size;
      if (room < 0)
        fail(ErrorCode::limit, "the sections of axis ", axis, " add up to more than 2^62");
    }
  }
}

void check_charges(const Charges& charges, const Sections& sections) {
  if (charges.size() != sections.size()) {
    fail(ErrorCode::shape, "there are charges for ", counted(charges.size(), "axis", "axes"),
         ", but sections for ", sections.size());
  }
  for (std::size_t axis = 0; axis < sections.size(); ++axis) {
    if (charges[axis].empty() || charges[axis].size() == sections[axis].size()) continue;
    fail(ErrorCode::shape, "axis ", axis, " has ",
         counted(sections[axis].size(), "section", "sections"), ", but ",
         counted(charges[axis].size(), "charge", "charges"));
  }
}

void check_key(const Dims& key, const Sections& sections) {
  if (key.size() != sections.size()) {
    fail(ErrorCode::shape, "block ", key, " has ", counted(key.size(), "number", "numbers"),
         ", but there are sections for ", counted(sections.size(), "axis", "axes"));
  }
  for (std::size_t axis = 0; axis < key.size(); ++axis) {
    if (key[axis] >= 0 && key[axis] < std::ssize(sections[axis])) continue;
    fail(ErrorCode::shape, "block ", key, " is out of range: axis ", axis, " has ",
         counted(sections[axis].size(), "section", "sections"));
  }
}

BlockTensor make_block_tensor(Sections sections, std::vector<Block> given,
                              BlockTensorOptions options) {
  check_sections(sections);
  if (options.charges.empty()) options.charges.resize(sections.size());
  check_charges(options.charges, sections);
  const DType dtype = options.dtype.value_or(given.empty() ? DType::f64 : given[0].values.dtype());
  if (size_of(dtype) == 0)
    fail(ErrorCode::dtype, "there is no dtype number ", static_cast<int>(dtype));
  std::vector<Block*> sorted;
  sorted.reserve(given.size());
  for (Block& block : given) {
    check_key(block.key, sections);
    sorted.push_back(&block);
  }
  std::ranges::sort(sorted, precedes, &Block::key);
  std::vector<Dims> keys;
  std::vector<Tensor> values;
  keys.reserve(given.size());
  values.reserve(given.size());
  for (Block* block : sorted) {
    if (!keys.empty() && keys.back() == block->key)
      fail(ErrorCode::invalid_argument, "block ", block->key, " is given twice");
    keys.push_back(std::move(block->key));
    values.push_back(std::move(block->values));
  }
  return BlockAccess::checked(std::make_shared<const BlockPattern>(
                                  std::move(sections), std::move(options.charges), std::move(keys)),
                              std::move(values), dtype);
}

Tensor make_dense(const BlockTensor& tensor) {
  if (!BlockAccess::has_memory(tensor)) fail(ErrorCode::invalid_argument, "a block has no memory");
  Tensor dense = Tensor::zeros(tensor.shape(), tensor.dtype());
  std::vector<Dims> starts;
  for (const Dims& sections : tensor.sections()) starts.push_back(starts_of(sections));
  std::vector<api::RunOfContractions> runs;
  for (const Tensor& block : tensor.blocks()) {
    const double work = tuning::kWorkOfElement * static_cast<double>(block.size());
    runs.push_back({work + api::tuning::kWorkOfGroupedCall, work > tuning::kLeastSharedWork});
  }
  api::share_runs(runs, [&](std::size_t n) {
    const Tensor& block = tensor.blocks()[n];
    if (block.size() == 0) return;
    std::int64_t offset = 0;
    for (int axis = 0; axis < block.rank(); ++axis)
      offset += starts[axis][tensor.keys()[n][axis]] * dense.strides()[axis];
    api::write_to(window(dense, offset, block.shape(), dense.strides()), block, /*adds=*/false);
  });
  return dense;
}

}  // namespace

Dims starts_of(const Dims& sections) {
  Dims starts = {0};
  for (const std::int64_t size : sections) starts.push_back(starts[starts.size() - 1] + size);
  return starts;
}

Tensor window(const Tensor& tensor, std::int64_t offset, const Dims& shape, const Dims& strides) {
  auto* const data = static_cast<std::byte*>(tensor.data());
  Tensor part = Tensor::borrow(tensor.size() == 0 ? data : data + offset * size_of(tensor.dtype()),
                               tensor.dtype(), shape, strides);
  part.set_conjugated(tensor.conjugated());
  part.set_negated(tensor.negated());
  return part;
}

}  // namespace einsmith::sparse::blocks

namespace einsmith::detail {

BlockPattern::BlockPattern(sparse::Sections own_sections, sparse::Charges own_charges,
                           std::vector<Dims> own_keys)
    : sections(std::move(own_sections)),
      charges(std::move(own_charges)),
      keys(std::move(own_keys)),
      bytes(core::bytes_of_fields(sections, charges, keys)) {
  for (const Dims& sizes : sections)
    shape.push_back(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}));
}

Dims BlockPattern::shape_of(const Dims& key) const {
  Dims sizes = key;
  for (std::size_t axis = 0; axis < key.size(); ++axis) sizes[axis] = sections[axis][key[axis]];
  return sizes;
}

sparse::BlockTensor BlockAccess::assemble(std::shared_ptr<const BlockPattern> pattern,
                                          std::vector<Tensor> blocks, DType dtype) {
  sparse::BlockTensor tensor;
  tensor.pattern_ = std::move(pattern);
  tensor.blocks_ = std::make_shared<const std::vector<Tensor>>(std::move(blocks));
  tensor.dtype_ = dtype;
  return tensor;
}

sparse::BlockTensor BlockAccess::checked(std::shared_ptr<const BlockPattern> pattern,
                                         std::vector<Tensor> blocks, DType dtype) {
  bool has_memory = true;
  for (std::size_t n = 0; n < blocks.size(); ++n) {
    const Dims& key = pattern->keys[n];
    const Tensor& block = blocks[n];
    exec::require_cpu(block, "block ", key);
    if (const Dims shape = pattern->shape_of(key); !(shape == block.shape())) {
      core::fail(ErrorCode::shape, "block ", key, " has shape ", block.shape(),
                 ", but its sections give ", shape);
    }
    if (block.dtype() != dtype) {
      core::fail(ErrorCode::dtype, "block ", key, " is ", block.dtype(), ", but the tensor is ",
                 dtype, "; all blocks must have one type");
    }
    has_memory = has_memory && !exec::lacks_memory(block);
  }
  sparse::BlockTensor tensor = assemble(std::move(pattern), std::move(blocks), dtype);
  tensor.has_memory_ = has_memory;
  return tensor;
}

}  // namespace einsmith::detail

namespace einsmith::sparse {

const Sections& BlockTensor::sections() const { return pattern_->sections; }

const Charges& BlockTensor::charges() const { return pattern_->charges; }

const Dims& BlockTensor::shape() const { return pattern_->shape; }

std::span<const Dims> BlockTensor::keys() const { return pattern_->keys; }

const Tensor* BlockTensor::find(const Dims& key) const {
  const std::vector<Dims>& all = pattern_->keys;
  const auto found = std::ranges::lower_bound(all, key, blocks::precedes);
  return found != all.end() && *found == key ? &(*blocks_)[found - all.begin()] : nullptr;
}

BlockTensor BlockTensor::with_blocks(std::vector<Tensor> blocks) const {
  return api::named("with_blocks", [&] {
    if (blocks.size() != blocks_->size()) {
      core::fail(ErrorCode::shape, "got ", core::counted(blocks.size(), "block", "blocks"), " for ",
                 core::counted(blocks_->size(), "key", "keys"));
    }
    const DType type = blocks.empty() ? dtype_ : blocks[0].dtype();
    return detail::BlockAccess::checked(pattern_, std::move(blocks), type);
  });
}

Tensor BlockTensor::to_dense() const {
  return api::named("to_dense", [&] { return blocks::make_dense(*this); });
}

BlockTensor block_tensor(Sections sections, std::vector<Block> blocks, BlockTensorOptions options) {
  return api::named("block_tensor", [&] {
    return blocks::make_block_tensor(std::move(sections), std::move(blocks), std::move(options));
  });
}

}  // namespace einsmith::sparse
