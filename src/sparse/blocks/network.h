#pragma once

// An einsum's labels, once they have met the sections and the blocks of its operands.

#include <einsmith/block_tensor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/index_set.h"
#include "language/subscripts.h"
#include "sparse/blocks/key_table.h"

namespace einsmith::sparse::blocks {

using core::IndexId;
using core::IndexSet;

/// Which blocks an operand or an intermediate has. A dense operand is one block. It is sliced only
/// in the step where it meets a tensor in which a label is cut, so no slice is made in vain.
struct Outline {
  IndexSet cut;    // labels for which each block has one section; the keys have those numbers
  IndexSet whole;  // labels that each block spans
  KeyTable keys;

  [[nodiscard]] IndexSet labels() const { return core::union_of(cut, whole); }
};

struct BlockNetwork {
  struct Label {
    std::string name;
    std::int64_t extent = 0;
    Dims sections;  // just one if only dense operands have the label
    Dims starts;
    std::vector<Dims> charges;
  };
  struct Operand {
    std::vector<IndexId> axes;  // with `core::kBroadcast` where it applies
    Outline outline;
    /// For each of the outline's keys, the operand's block. Those off a diagonal are left out.
    std::vector<std::int32_t> blocks;
  };

  /// Throws if shapes, sections or charges do not agree with the labels.
  BlockNetwork(const language::Subscripts& subscripts, std::span<const BlockOperand> given,
               bool strict, const BlockTensor* result);

  std::vector<Label> labels;
  std::vector<Operand> operands;
  std::vector<IndexId> output;
  std::optional<Outline> within;  // the blocks that the result may have
};

}  // namespace einsmith::sparse::blocks
