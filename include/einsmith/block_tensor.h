#pragma once

// Tensors that are zero outside some dense blocks. docs/block-sparse.md has the rules.

#include <einsmith/export.h>
#include <einsmith/options.h>
#include <einsmith/path.h>
#include <einsmith/sublists.h>
#include <einsmith/tensor.h>

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace einsmith::detail {
struct BlockPattern;
struct BlockAccess;
}  // namespace einsmith::detail

namespace einsmith::sparse {

/// For each axis, the sizes of the sections that it is cut into.
using Sections = std::vector<Dims>;

/// For each axis, nothing or each section's charge, which is one or more integers.
using Charges = std::vector<std::vector<Dims>>;

struct Block {
  Dims key;  // the number of its section on each axis
  Tensor values;
};

/// A handle on the blocks, which are on the CPU. Copies share them.
class EINSMITH_EXPORT BlockTensor {
 public:
  [[nodiscard]] const Sections& sections() const;
  [[nodiscard]] const Charges& charges() const;
  [[nodiscard]] const Dims& shape() const;
  [[nodiscard]] int rank() const { return static_cast<int>(shape().size()); }
  [[nodiscard]] DType dtype() const { return dtype_; }

  /// Those of the blocks that exist, in lexicographic order.
  [[nodiscard]] std::span<const Dims> keys() const;
  /// In the order of their keys.
  [[nodiscard]] std::span<const Tensor> blocks() const { return *blocks_; }
  /// Null if there is no such block.
  [[nodiscard]] const Tensor* find(const Dims& key) const;

  /// Other values for the same keys, in their order.
  [[nodiscard]] BlockTensor with_blocks(std::vector<Tensor> blocks) const;

  /// A new row-major tensor.
  [[nodiscard]] Tensor to_dense() const;

 private:
  friend struct detail::BlockAccess;
  BlockTensor() = default;

  std::shared_ptr<const detail::BlockPattern> pattern_;
  std::shared_ptr<const std::vector<Tensor>> blocks_;
  DType dtype_ = DType::f64;
  bool has_memory_ = true;
};

struct BlockTensorOptions {
  /// That of every block. By default the first one's, or f64 if there is none.
  std::optional<DType> dtype = std::nullopt;
  /// Operands that both have charges for a label must have the same. Results keep them.
  Charges charges = {};
};

/// It shares the blocks' memory. They may come in any order, and have any strides. Placeholders
/// serve for `block_einsum_path`, `with_blocks` and `within`.
EINSMITH_EXPORT BlockTensor block_tensor(Sections sections, std::vector<Block> blocks,
                                         BlockTensorOptions options = {});

using BlockOperand = std::variant<Tensor, BlockTensor>;

/// An einsum of block tensors and dense ones, which multiplies only the blocks that exist. The
/// result's blocks are new and row-major. Of the options it takes `dtype`, `casting`, `optimize`,
/// `strict` and `types`. With `within`, the result has that tensor's sections, and only blocks that
/// it has too are computed, as for its gradient. Its values are not read.
EINSMITH_EXPORT BlockTensor block_einsum(std::string_view subscripts,
                                         std::span<const BlockOperand> operands,
                                         const Options& options = {},
                                         const BlockTensor* within = nullptr);
EINSMITH_EXPORT BlockTensor block_einsum(const Sublists& subscripts,
                                         std::span<const BlockOperand> operands,
                                         const Options& options = {},
                                         const BlockTensor* within = nullptr);
inline BlockTensor block_einsum(std::string_view subscripts,
                                std::initializer_list<BlockOperand> operands,
                                const Options& options = {}, const BlockTensor* within = nullptr) {
  return block_einsum(subscripts, std::span(operands.begin(), operands.size()), options, within);
}

/// The order that `block_einsum` takes, and how many block products each step has.
EINSMITH_EXPORT PathInfo block_einsum_path(std::string_view subscripts,
                                           std::span<const BlockOperand> operands,
                                           const Options& options = {});
EINSMITH_EXPORT PathInfo block_einsum_path(const Sublists& subscripts,
                                           std::span<const BlockOperand> operands,
                                           const Options& options = {});

}  // namespace einsmith::sparse
