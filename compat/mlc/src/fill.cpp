#include <MachineLearningCompiler/Tensor.h>

#include <algorithm>
#include <cstdlib>

namespace mlc {
namespace {

template <class ValueAt>
void fill(Tensor& tensor, const ValueAt& value_at) {
  if (tensor.dim_sizes.empty() || tensor.data == nullptr) return;
  const std::size_t count = tensor.size();
  for (std::size_t i = 0; i < count; ++i) tensor.data[i] = value_at(i);
}

}  // namespace

void fill_number(Tensor& tensor, float number) {
  fill(tensor, [=](std::size_t /*i*/) { return number; });
}

void fill_counting_up(Tensor& tensor, float start, float step) {
  fill(tensor, [=](std::size_t i) { return start + static_cast<float>(i) * step; });
}

void fill_counting_down(Tensor& tensor, float start, float step) {
  fill(tensor, [=](std::size_t i) { return start - static_cast<float>(i) * step; });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the interface fixes the signature
void fill_lambda(Tensor& tensor, std::function<float(const Tensor&, size_t)> function) {
  fill(tensor, [&](std::size_t i) { return function(tensor, i); });
}

void fill_random(Tensor& tensor) {
  fill(tensor, [](std::size_t /*i*/) {
    const int denominator = std::max(std::rand(), 1);
    return static_cast<float>(std::rand()) / static_cast<float>(denominator);
  });
}

}  // namespace mlc
