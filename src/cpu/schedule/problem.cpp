#include "cpu/schedule/problem.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace einsmith::cpu {
namespace {

bool continues(const Loop& inner, const Loop& outer) {
  std::int64_t product = 0;
  if (inner.reduced != outer.reduced ||
      __builtin_mul_overflow(inner.extent, outer.extent, &product)) {
    return false;
  }
  for (int operand = 0; operand < kOperands; ++operand) {
    if (outer.strides[operand] != inner.strides[operand] * inner.extent) return false;
  }
  return true;
}

bool runs_backwards(const Loop& loop) {
  if (!loop.reduced) return loop.strides[kOutput] < 0;
  return loop.strides[0] + loop.strides[1] < 0;
}

}  // namespace

Problem simplify(const planner::Step& step) {
  Problem problem;
  const auto first_reduced = step.extents.begin() + step.kept;
  problem.is_empty = std::find(step.extents.begin(), first_reduced, 0) != first_reduced;
  const bool has_no_terms = std::find(first_reduced, step.extents.end(), 0) != step.extents.end();

  Formula& formula = problem.formula;
  formula.combine = step.combine;
  formula.write = step.output.expression;
  if (problem.is_empty) return problem;
  if (!has_no_terms) {
    for (const planner::Access& input : step.inputs) formula.reads.push_back(input.expression);
  }

  const int count = has_no_terms ? step.kept : static_cast<int>(step.extents.size());
  for (int n = 0; n < count; ++n) {
    if (step.extents[n] == 1) continue;
    Loop loop = {step.extents[n], {}, n >= step.kept};
    for (int operand = 0; operand < kOperands; ++operand) {
      if (!formula.has(operand)) continue;
      const planner::Access& access = operand == kOutput ? step.output : step.inputs[operand];
      loop.strides[operand] = access.strides[n] * size_of(access.dtype);
    }
    if (runs_backwards(loop)) {
      for (int operand = 0; operand < kOperands; ++operand) {
        problem.origin[operand] += (loop.extent - 1) * loop.strides[operand];
        loop.strides[operand] = -loop.strides[operand];
      }
    }
    if (loop.reduced) formula.reduction = step.reduction;
    problem.loops.push_back(loop);
  }
  merge_loops(problem.loops);
  return problem;
}

std::vector<int> merge_loops(std::vector<Loop>& loops, bool keeps_order) {
  for (Loop& inner : loops) {
    while (inner.extent > 1) {
      const auto outer = std::ranges::find_if(loops, [&](const Loop& other) {
        return &other != &inner && other.extent > 1 && continues(inner, other);
      });
      if (outer == loops.end()) break;
      const auto is_summed = [](const Loop& loop) { return loop.reduced && loop.extent > 1; };
      if (keeps_order && inner.reduced &&
          &*outer != std::find_if(&inner + 1, loops.data() + loops.size(), is_summed))
        break;
      inner.extent *= outer->extent;
      outer->extent = 1;
    }
  }
  std::vector<int> kept;
  for (int n = 0; n < std::ssize(loops); ++n) {
    if (loops[n].extent > 1) kept.push_back(n);
  }
  std::erase_if(loops, [](const Loop& loop) { return loop.extent == 1; });
  return kept;
}

std::vector<int> memory_order(const std::vector<Loop>& loops, int operand) {
  std::vector<int> order;
  order.reserve(loops.size());
  for (int n = 0; n < std::ssize(loops); ++n) {
    if (loops[n].strides[operand] != 0) order.push_back(n);
  }
  std::ranges::sort(order, {},
                    [&](int n) { return std::pair(std::abs(loops[n].strides[operand]), n); });
  return order;
}

double elements_of(const std::vector<Loop>& loops, int operand) {
  return std::accumulate(loops.begin(), loops.end(), 1.0, [&](double count, const Loop& loop) {
    return loop.strides[operand] == 0 ? count : count * static_cast<double>(loop.extent);
  });
}

double terms_of(const std::vector<Loop>& loops) {
  double terms = 1;
  for (const Loop& loop : loops) terms *= loop.reduced ? static_cast<double>(loop.extent) : 1;
  return terms;
}

double points_of(const std::vector<Loop>& loops) {
  double points = 1;
  for (const Loop& loop : loops) points *= static_cast<double>(loop.extent);
  return points;
}

}  // namespace einsmith::cpu
