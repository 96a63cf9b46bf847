#pragma once

#include <optional>
#include <vector>

#include "core/program.h"

namespace einsmith::planner {

/// A statement of the form `target = write(sum(read(element) * ...))`, where `read` and `write`
/// only convert.
struct Contraction {
  struct Factor {
    core::Element element;
    core::Expression read;  // from the variable's dtype to the compute type
  };

  std::vector<Factor> factors;
  bool reduces = false;    // over any index, even one of extent 1
  core::Expression write;  // from the compute type to the target's dtype
  core::Element target;

  [[nodiscard]] DType compute_type() const { return factors.front().read.dtype(); }
};

/// None unless the program is what an einsum makes: one such statement, whose target is the result,
/// and each of whose indices is in a factor.
std::optional<Contraction> as_contraction(const core::Program& program);

/// The same, for a program that an einsum made.
Contraction einsum_contraction(const core::Program& program);

}  // namespace einsmith::planner
