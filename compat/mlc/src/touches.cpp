#include "touches.h"

#include <MachineLearningCompiler/Tensor.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "checks.h"

namespace mlc {
namespace {

/// A NaN stays one.
float at_least(float value, float floor) { return value < floor ? floor : value; }

/// Every touch but `Zero` is a lower bound, so one loop without branches serves them all.
float floor_of(UnaryType touch) {
  return touch == UnaryType::ReLU ? 0 : -std::numeric_limits<float>::infinity();
}

Error copy_then(UnaryType touch, const Tensor& input, Tensor& output) {
  return detail::guarded([&] {
    if (input.dim_sizes != output.dim_sizes) {
      detail::refuse(ErrorType::ExecuteWrongDimension,
                     "the input has shape " + detail::spell(input.dim_sizes) +
                         ", but the output has shape " + detail::spell(output.dim_sizes));
    }
    detail::check_data(std::array{&input}, output);
    std::memmove(output.data, input.data, output.size() * sizeof(float));
    detail::apply(touch, {output.data, output.size()});
  });
}

}  // namespace

void detail::apply(UnaryType touch, std::span<float> values) {
  if (touch == UnaryType::Zero) {
    std::ranges::fill(values, 0.0F);
  } else if (touch == UnaryType::ReLU) {
    for (float& value : values) value = at_least(value, 0);
  }
}

void detail::add_product(std::span<float> output, const float* product, UnaryType first,
                         UnaryType last) {
  const float first_floor = floor_of(first);
  const float last_floor = floor_of(last);
  for (std::size_t i = 0; i < output.size(); ++i) {
    output[i] = at_least(at_least(output[i], first_floor) + product[i], last_floor);
  }
}

Error unary_zero(Tensor& tensor) {
  return detail::guarded([&] {
    detail::check_data({}, tensor);
    detail::apply(UnaryType::Zero, {tensor.data, tensor.size()});
  });
}

Error unary_relu(const Tensor& input, Tensor& output) {
  return copy_then(UnaryType::ReLU, input, output);
}

Error unary_identity(const Tensor& input, Tensor& output) {
  return copy_then(UnaryType::Identity, input, output);
}

}  // namespace mlc
