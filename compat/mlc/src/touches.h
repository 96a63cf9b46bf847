#pragma once

// The elementwise passes before and after a product.

#include <MachineLearningCompiler/UnaryType.h>

#include <span>

namespace mlc::detail {

/// `values = touch(values)`
void apply(UnaryType touch, std::span<float> values);

/// `output = last(first(output) + product)`, in one pass. Neither touch is `Zero`.
void add_product(std::span<float> output, const float* product, UnaryType first, UnaryType last);

}  // namespace mlc::detail
