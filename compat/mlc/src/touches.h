#pragma once

// The elementwise work before and after a product, as index programs.

#include <MachineLearningCompiler/UnaryType.h>
#include <einsmith/program.h>
#include <einsmith/tree.h>

namespace mlc::detail {

/// `out = last(first(out) + a * b)`, for a tree of one contraction.
einsmith::Program touched_contraction(const einsmith::TreeOutline& tree,
                                      UnaryType first = UnaryType::None,
                                      UnaryType last = UnaryType::None);

}  // namespace mlc::detail
