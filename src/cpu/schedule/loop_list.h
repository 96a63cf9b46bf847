#pragma once

// Merging, ordering and measuring the loops of a problem, a block or a nest.

#include <vector>

#include "core/rounding.h"
#include "cpu/kernels/nest.h"

namespace einsmith::cpu {

using core::divide_up;
using core::round_up;

/// Drops loops of extent 1 and joins those that continue each other. Each loop that is left keeps
/// the place of its innermost part. With `keeps_order`, reduced loops join only if they are
/// neighbours. A variable loop continues into no other. `origins` gets, for each, the index that
/// this part had.
void merge_loops(std::vector<Loop>& loops, bool keeps_order = false,
                 std::vector<int>* origins = nullptr);

/// The indices of the loops in which an operand varies, from the smallest stride up.
std::vector<int> memory_order(const std::vector<Loop>& loops, int operand);

/// The indices of the loops in the order that blocks take them, the fastest first. Those along
/// which an input is reused come first, so that it is still in cache.
std::vector<int> traversal_order(const std::vector<Loop>& loops);

/// How many distinct indices an operand has, and the bytes of that many elements in memory.
double elements_of(const std::vector<Loop>& loops, int operand);
double bytes_of(const std::vector<Loop>& loops, int operand, const Formula& formula);

/// The input with the most distinct indices; the first of several.
int largest_input_of(const std::vector<Loop>& loops);

/// How many terms each sum has, and how many all have together.
double terms_of(const std::vector<Loop>& loops);
double points_of(const std::vector<Loop>& loops);

/// Whether an input's buffer has the loop, which may be one of only its auxiliary inputs.
inline bool is_in_buffer(const Loop& loop, int operand, const Formula& formula) {
  const auto varies = [&](int own) { return loop.strides[own] != 0; };
  return varies(operand) || (operand != kOutput && formula.inputs[operand].is_unpacked &&
                             std::ranges::any_of(formula.hosted_by(operand), varies));
}

}  // namespace einsmith::cpu
