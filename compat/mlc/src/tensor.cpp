#include <MachineLearningCompiler/Tensor.h>

#include <algorithm>
#include <functional>
#include <new>
#include <numeric>
#include <span>
#include <utility>

namespace mlc {
namespace {

using Sizes = std::span<const uint64_t>;

std::vector<uint64_t> row_major_strides(Sizes shape) {
  std::vector<uint64_t> strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), uint64_t{1},
                      std::multiplies());
  return strides;
}

/// A product that wrapped round would get a buffer that is too short.
float* new_zeros(Sizes shape) {
  if (std::ranges::count(shape, uint64_t{0}) > 0) return new float[0];
  std::size_t count = 1;
  for (const uint64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) throw std::bad_array_new_length();
  }
  return new float[count]();
}

void append_block(std::string& text, const float* data, Sizes shape, Sizes strides,
                  std::size_t axis) {
  const bool innermost = axis + 1 == shape.size();
  text += '[';
  for (uint64_t n = 0; n < shape[axis]; ++n) {
    const float* item = data != nullptr ? data + n * strides[axis] : nullptr;
    if (innermost) {
      text.append(n > 0 ? ", " : "").append(item != nullptr ? std::to_string(*item) : "-");
    } else {
      if (n > 0) text.append(",\n").append(axis + 1, ' ');
      append_block(text, item, shape, strides, axis + 1);
    }
  }
  text += ']';
}

}  // namespace

Tensor::Tensor(float* elements, const std::vector<uint64_t>& shape)
    : data(elements), dim_sizes(shape), strides(row_major_strides(shape)) {}

Tensor::Tensor(const std::vector<uint64_t>& shape) : Tensor(nullptr, shape) {
  data = new_zeros(shape);
  ownsData = true;
}

Tensor::Tensor(const Tensor& other)
    : ownsData(other.ownsData),
      data(other.data),
      dim_sizes(other.dim_sizes),
      strides(other.strides) {
  if (!ownsData || data == nullptr) return;
  data = new float[size()];
  std::copy_n(other.data, size(), data);
}

Tensor::Tensor(Tensor&& other) noexcept
    : ownsData(std::exchange(other.ownsData, false)),
      data(std::exchange(other.data, nullptr)),
      dim_sizes(std::move(other.dim_sizes)),
      strides(std::move(other.strides)) {}

Tensor& Tensor::operator=(Tensor other) noexcept {
  if (data == other.data) {
    // Whichever of the two owned the buffer, it must outlive `other`.
    ownsData |= std::exchange(other.ownsData, false);
  } else {
    std::swap(ownsData, other.ownsData);
    std::swap(data, other.data);
  }
  dim_sizes.swap(other.dim_sizes);
  strides.swap(other.strides);
  return *this;
}

Tensor::~Tensor() {
  if (ownsData) delete[] data;
}

uint64_t Tensor::size() const {
  return std::accumulate(dim_sizes.begin(), dim_sizes.end(), uint64_t{1}, std::multiplies());
}

std::string Tensor::to_string(std::string name) const {
  name += "(\n";
  if (dim_sizes.empty()) {
    name += "[]";
  } else {
    // The fields are public, so a caller may have changed the rank and left the strides.
    const bool strides_fit = strides.size() == dim_sizes.size();
    append_block(name, data, dim_sizes, strides_fit ? strides : row_major_strides(dim_sizes), 0);
  }
  name += ')';
  return name;
}

}  // namespace mlc
