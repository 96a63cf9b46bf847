#pragma once

#include <einsmith/block_tensor.h>

#include <memory>
#include <string>
#include <vector>

namespace einsmith::detail {

/// All of a block tensor but its values and their type.
struct BlockPattern {
  /// The arguments must be valid, and the keys in order.
  BlockPattern(sparse::Sections own_sections, sparse::Charges own_charges,
               std::vector<Dims> own_keys);

  [[nodiscard]] Dims shape_of(const Dims& key) const;

  sparse::Sections sections;
  sparse::Charges charges;
  std::vector<Dims> keys;
  Dims shape;
  std::string bytes;  // of all the above, for the key of a plan
};

struct BlockAccess {
  /// For blocks that are known to fit, and to have memory.
  static sparse::BlockTensor assemble(std::shared_ptr<const BlockPattern> pattern,
                                      std::vector<Tensor> blocks, DType dtype);
  /// Throws if a block does not fit its sections or the type.
  static sparse::BlockTensor checked(std::shared_ptr<const BlockPattern> pattern,
                                     std::vector<Tensor> blocks, DType dtype);

  static const BlockPattern& pattern_of(const sparse::BlockTensor& tensor) {
    return *tensor.pattern_;
  }
  static bool has_memory(const sparse::BlockTensor& tensor) { return tensor.has_memory_; }
};

}  // namespace einsmith::detail

namespace einsmith::sparse::blocks {

using detail::BlockAccess;
using detail::BlockPattern;

/// Where each section begins, and then the axis's size.
Dims starts_of(const Dims& sections);

/// Another layout of the tensor's memory, from `offset` elements on. It does not keep that alive.
Tensor window(const Tensor& tensor, std::int64_t offset, const Dims& shape, const Dims& strides);

}  // namespace einsmith::sparse::blocks
