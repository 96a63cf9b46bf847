#pragma once

// What a policy works with. All of it is symbolic: it records reads and writes, and moves no data.

#include <einsmith/coordinate.h>
#include <einsmith/detail/never_emptied.h>
#include <einsmith/dims.h>
#include <einsmith/dtype.h>
#include <einsmith/export.h>
#include <einsmith/symbolic.h>
#include <einsmith/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace einsmith {

namespace virtuals {
class Recording;
}  // namespace virtuals

/// A group of adjacent elements. It takes the operators and functions of <einsmith/symbolic.h>,
/// element by element. A line of one element stands for that element in every lane.
template <class E>
class Line : public symbolic::Expression {
 public:
  /// Converts to `E`.
  Line(const symbolic::Expression& value) : Expression(symbolic::cast(value, dtype_of<E>())) {}
  Line(E value) : Line(Expression(value)) {}
};

/// How a tensor lies in its storage. The numbers count elements.
struct EINSMITH_EXPORT TensorLayout {
  Dims shape;
  Dims strides;
  std::int64_t stored = 0;
  std::int64_t line_size = 1;

  /// Throws unless the shape, strides and storage agree, and are all made of whole lines.
  void check() const;
  /// These throw if there is no such axis.
  [[nodiscard]] std::int64_t extent(int axis) const;
  [[nodiscard]] std::int64_t stride(int axis) const;

  [[nodiscard]] std::int64_t len() const;
  [[nodiscard]] std::int64_t buffer_len() const;
};

/// A tensor for a policy, with the width of its lines. No stride may be negative.
struct EINSMITH_EXPORT TensorArg {
  /// Its storage ends with its last element.
  TensorArg(const Tensor& tensor, std::int64_t line_size = 1);
  /// Another layout of the storage of `tensor`.
  TensorArg(const Tensor& tensor, const Dims& shape, const Dims& strides,
            std::int64_t line_size = 1);

  Tensor buffer;
  TensorLayout layout;
};

namespace virtuals {
// For the templates below.
EINSMITH_EXPORT std::int64_t window_len(const Coordinate& start, const Coordinate& end,
                                        std::int64_t buffer_len);
EINSMITH_EXPORT void check_in_window(const Coordinate& position, std::int64_t len);
}  // namespace virtuals

/// A run of lines.
template <class E>
class Window {
 public:
  using Reader = std::function<Line<E>(const Coordinate&)>;

  /// The lines `read(start)` to `read(end - 1)`, which must be among the first `buffer_len`.
  Window(Reader read, const Coordinate& start, const Coordinate& end, std::int64_t buffer_len)
      : read_(std::move(read)), start_(start), len_(virtuals::window_len(start, end, buffer_len)) {}

  [[nodiscard]] std::int64_t len() const { return len_; }

  Line<E> operator[](const Coordinate& position) const {
    virtuals::check_in_window(position, len_);
    return read_(start_ + position);
  }

 private:
  Reader read_;
  Coordinate start_;
  std::int64_t len_;
};

/// What inputs and outputs have in common. Reading an output or writing an input throws, and so
/// does a coordinate that can fall outside the storage.
template <class E>
class VirtualTensorOperations {
 public:
  virtual ~VirtualTensorOperations() = default;

  /// The line at `sum(index[i] * stride(i)) / line_size()`.
  [[nodiscard]] virtual Line<E> read(const Coordinate& coordinate) const = 0;
  /// The lines from `start` up to `end`, which must be a fixed distance apart.
  [[nodiscard]] virtual Window<E> read_window(const Coordinate& start,
                                              const Coordinate& end) const = 0;
  virtual void write(const Coordinate& coordinate, const Line<E>& line) const = 0;
  [[nodiscard]] virtual TensorLayout layout() const = 0;

  [[nodiscard]] int rank() const { return static_cast<int>(layout().shape.size()); }
  /// These three count elements.
  [[nodiscard]] std::int64_t shape(int axis) const { return layout().extent(axis); }
  [[nodiscard]] std::int64_t stride(int axis) const { return layout().stride(axis); }
  [[nodiscard]] std::int64_t line_size() const { return layout().line_size; }
  /// The lines of the shape.
  [[nodiscard]] std::int64_t len() const { return layout().len(); }
  /// The lines of the storage: more than `len` if it is padded, and fewer if it is broadcast.
  [[nodiscard]] std::int64_t buffer_len() const { return layout().buffer_len(); }
};

template <class E>
class StoredTensor;

/// The tensors that a product is planned for, as its policy gets them. Copies share them.
class EINSMITH_EXPORT Bindings {
 public:
  Bindings(const std::vector<TensorArg>& inputs, const std::vector<TensorArg>& outputs);

  /// These throw unless there is such a tensor, and it holds `E`.
  template <class E>
  [[nodiscard]] StoredTensor<E> input(std::size_t number) const {
    return {*this, find(/*is_output=*/false, number, dtype_of<E>())};
  }
  template <class E>
  [[nodiscard]] StoredTensor<E> output(std::size_t number) const {
    return {*this, find(/*is_output=*/true, number, dtype_of<E>())};
  }

 private:
  template <class E>
  friend class StoredTensor;
  friend class VirtualProduct;

  [[nodiscard]] int find(bool is_output, std::size_t number, DType dtype) const;
  [[nodiscard]] const TensorLayout& layout(int tensor) const;
  void check_readable(int tensor) const;
  [[nodiscard]] symbolic::Expression read(int tensor, const Coordinate& coordinate) const;
  void write(int tensor, const Coordinate& coordinate, const symbolic::Expression& line) const;

  detail::NeverEmptied<virtuals::Recording> recording_;
};

/// One of those tensors. Its lines must be as wide as those of the operand that is being read or
/// written; an input's may also be of one element.
template <class E>
class StoredTensor final : public VirtualTensorOperations<E> {
 public:
  [[nodiscard]] Line<E> read(const Coordinate& coordinate) const override {
    return bindings_.read(tensor_, coordinate);
  }
  [[nodiscard]] Window<E> read_window(const Coordinate& start,
                                      const Coordinate& end) const override {
    bindings_.check_readable(tensor_);
    return {[self = *this](const Coordinate& each) { return self.read(each); }, start, end,
            this->buffer_len()};
  }
  void write(const Coordinate& coordinate, const Line<E>& line) const override {
    bindings_.write(tensor_, coordinate, line);
  }
  [[nodiscard]] TensorLayout layout() const override { return bindings_.layout(tensor_); }

 private:
  friend class Bindings;
  StoredTensor(Bindings bindings, int tensor) : bindings_(std::move(bindings)), tensor_(tensor) {}

  Bindings bindings_;
  int tensor_;
};

}  // namespace einsmith
