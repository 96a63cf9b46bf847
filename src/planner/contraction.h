#pragma once

#include <vector>

#include "core/program.h"

namespace einsmith::planner {

/// A statement of the form `target = write(reduce(combine(read(element), ...)))`.
struct Contraction {
  struct Factor {
    core::Element element;
    core::Expression read;  // from the variable's dtype to the compute type
  };

  std::vector<Factor> factors;
  core::Op combine = core::Op::multiply;
  core::Op reduction = core::Op::add;
  bool reduces = false;    // over any index, even one of extent 1
  core::Expression write;  // from the compute type to the target's dtype
  core::Element target;

  [[nodiscard]] DType compute_type() const { return factors.front().read.dtype(); }
};

/// Throws unless the program is one sum of products.
Contraction as_contraction(const core::Program& program);

}  // namespace einsmith::planner
