#include <einsmith/virtual_tensor.h>

#include <algorithm>

#include "core/message.h"
#include "ops/virtual/recording.h"

namespace einsmith {
namespace {

using core::concat;
using core::fail;
using virtuals::span_of;

/// Whether one axis runs along the lines, and every other moves by whole lines.
bool has_whole_lines(const TensorLayout& layout) {
  int along = 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 1 || layout.strides[axis] % layout.line_size == 0) continue;
    if (layout.strides[axis] != 1 || layout.shape[axis] % layout.line_size != 0) return false;
    ++along;
  }
  return along == 1;
}

void check_axis(const TensorLayout& layout, int axis) {
  if (axis >= 0 && axis < std::ssize(layout.shape) && axis < std::ssize(layout.strides)) return;
  fail(ErrorCode::invalid_argument, "a tensor of shape ", layout.shape, " has no axis ", axis);
}

std::int64_t count_lines(std::int64_t elements, std::int64_t line_size) {
  if (line_size < 1) fail(ErrorCode::shape, "line_size is ", line_size, ", and must be 1 or more");
  return elements / line_size;
}

}  // namespace

std::int64_t virtuals::span_of(const Tensor& tensor) {
  if (tensor.size() == 0) return 0;
  std::int64_t span = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t stride = tensor.strides()[axis];
    if (stride < 0 && tensor.shape()[axis] > 1) {
      fail(ErrorCode::invalid_argument, "a virtual tensor has no negative strides, but got ",
           tensor.strides());
    }
    span += (tensor.shape()[axis] - 1) * stride;
  }
  return span;
}

void TensorLayout::check() const {
  const auto name = [this] { return concat("shape ", shape, " with strides ", strides); };
  if (shape.size() != strides.size()) fail(ErrorCode::shape, name(), ": their lengths differ");
  const std::int64_t span = span_of(Tensor::placeholder(shape, DType::u8, strides));
  if (span > stored) {
    fail(ErrorCode::shape, name(), " outruns its storage: it needs ", span, " elements, and has ",
         stored);
  }
  if (line_size < 1 || (line_size > 1 && span > 0 && !has_whole_lines(*this))) {
    fail(ErrorCode::shape, name(), " is not made of lines of ", line_size, " adjacent elements");
  }
}

std::int64_t TensorLayout::extent(int axis) const {
  check_axis(*this, axis);
  return shape[axis];
}

std::int64_t TensorLayout::stride(int axis) const {
  check_axis(*this, axis);
  return strides[axis];
}

std::int64_t TensorLayout::len() const {
  return count_lines(Tensor::placeholder(shape, DType::u8).size(), line_size);
}

std::int64_t TensorLayout::buffer_len() const { return count_lines(stored, line_size); }

TensorArg::TensorArg(const Tensor& tensor, std::int64_t line_size)
    : TensorArg(tensor, tensor.shape(), tensor.strides(), line_size) {}

TensorArg::TensorArg(const Tensor& tensor, const Dims& shape, const Dims& strides,
                     std::int64_t line_size)
    : buffer(tensor), layout{shape, strides, span_of(tensor), line_size} {
  layout.check();
}

std::int64_t virtuals::window_len(const Coordinate& start, const Coordinate& end,
                                  std::int64_t buffer_len) {
  const Coordinate len = end - start;
  if (len.min() != len.max() || len.min() < 0) {
    fail(ErrorCode::invalid_argument, "a window needs one length of 0 or more, but has from ",
         len.min(), " to ", len.max(), " lines");
  }
  if (start.min() < 0 || end.max() > buffer_len) {
    fail(ErrorCode::shape, "a window reaches from line ", start.min(), " up to ", end.max(),
         ", but buffer_len is ", buffer_len);
  }
  return len.min();
}

void virtuals::check_in_window(const Coordinate& position, std::int64_t len) {
  if (position.min() >= 0 && position.max() < len) return;
  fail(ErrorCode::shape, "a window of ", core::counted(len, "line", "lines"), " is read from ",
       position.min(), " to ", position.max());
}

}  // namespace einsmith
