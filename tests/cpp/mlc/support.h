#pragma once

#include <MachineLearningCompiler/Tensor.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

/// The call returns the code with this number, and a message that holds `words`.
#define EXPECT_CODE(number, words, ...)                                   \
  do {                                                                    \
    const mlc::Error got = (__VA_ARGS__);                                 \
    EXPECT_EQ(static_cast<int64_t>(got.type), number) << got.message;     \
    EXPECT_NE(got.message.find(words), std::string::npos) << got.message; \
  } while (false)

#define EXPECT_SUCCESS(...) EXPECT_CODE(0, "Success", __VA_ARGS__)

namespace mlc::testing {

using Shape = std::vector<uint64_t>;
using Values = std::vector<float>;

inline Values values(const Tensor& tensor) { return {tensor.data, tensor.data + tensor.size()}; }

/// Small whole numbers of both signs, so that sums are exact in any order.
inline Tensor sample(const Shape& shape, std::size_t seed = 0) {
  Tensor tensor(shape);
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    tensor.data[i] = static_cast<float>((i * i + 3 * i + seed * 5) % 11) - 5;
  }
  return tensor;
}

/// A tensor, and a character for each of its axes.
struct Term {
  const Tensor& tensor;
  std::string labels;
};

/// What `out` would hold with the product of `inputs` added, by one loop over every label.
inline Values plus_product(const Term& out, const std::vector<Term>& inputs) {
  std::map<char, uint64_t> sizes;
  for (const auto& [tensor, labels] : inputs) {
    for (std::size_t n = 0; n < labels.size(); ++n) sizes[labels[n]] = tensor.dim_sizes[n];
  }
  uint64_t points = 1;
  for (const auto& [label, size] : sizes) points *= size;

  Values result = values(out.tensor);
  std::vector<uint64_t> position(128);
  const auto offset = [&](const Term& term) {
    uint64_t flat = 0;
    for (std::size_t n = 0; n < term.labels.size(); ++n) {
      flat = flat * term.tensor.dim_sizes[n] + position[term.labels[n]];
    }
    return flat;
  };
  for (uint64_t point = 0; point < points; ++point) {
    uint64_t rest = point;
    for (const auto& [label, size] : sizes) {
      position[label] = rest % size;
      rest /= size;
    }
    float product = 1;
    for (const Term& input : inputs) product *= input.tensor.data[offset(input)];
    result[offset(out)] += product;
  }
  return result;
}

}  // namespace mlc::testing
