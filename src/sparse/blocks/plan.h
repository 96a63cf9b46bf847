#pragma once

// The lists of block products that an einsum comes to. They hold for any values and any strides.

#include <einsmith/block_tensor.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/direct_product.h"
#include "language/subscripts.h"
#include "sparse/blocks/pattern.h"

namespace einsmith::sparse::blocks {

/// A block, or a slice of one, with its diagonals taken and its axes in the step's order.
struct Piece {
  std::int32_t block;
  Dims starts;
  Dims shape;
};

struct StepInput {
  int tensor = 0;  // the operands come first, and then what the steps make
  /// Without pieces, the step takes the tensor's blocks as they are.
  std::vector<Piece> pieces = {};
  std::vector<int> axes = {};  // for each of the tensor's axes, that of the pieces, or -1
};

struct Destination {
  Dims shape;
  std::size_t first = 0;  // of its products, which add up in their order
  std::size_t end = 0;
  double work = 0;
  double most_work = 0;  // of one product
};

/// One grouped call.
struct Step {
  std::string subscripts;
  std::optional<api::ProductAxes> axes;
  bool only_copies = false;
  DType dtype = DType::f64;
  int output = 0;
  std::vector<StepInput> inputs = {};
  std::vector<Destination> destinations = {};              // the output's blocks
  std::vector<std::array<std::int32_t, 2>> products = {};  // a block or piece of each input
};

struct BlockPlan {
  std::vector<Step> steps;  // the last makes the result
  int tensors = 0;
  std::shared_ptr<const BlockPattern> result;
  PathInfo order;

  [[nodiscard]] std::size_t bytes() const;
};

/// It reads only the operands' patterns, shapes and types. Throws if the call is to be refused.
BlockPlan plan_blocks(const language::Subscripts& subscripts,
                      std::span<const BlockOperand> operands, const Options& options,
                      const BlockTensor* within);

BlockTensor run_blocks(const BlockPlan& plan, std::span<const BlockOperand> operands);

}  // namespace einsmith::sparse::blocks
