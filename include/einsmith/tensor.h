#pragma once

#include <einsmith/device.h>
#include <einsmith/dims.h>
#include <einsmith/dtype.h>
#include <einsmith/export.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace einsmith {

/// A handle on a strided array of up to 64 axes. Copies share the elements, and a const handle
/// does not make them read-only. Strides count elements and may be negative or zero. The data need
/// not be aligned on the CPU; on a GPU, its address is a multiple of the size of an element.
/// A move takes the owner along, so what was moved from may only be assigned to or destroyed.
class EINSMITH_EXPORT Tensor {
 public:
  /// New row-major memory, uninitialised or zeroed.
  static Tensor empty(const Dims& shape, DType dtype, Device device = {});
  static Tensor zeros(const Dims& shape, DType dtype, Device device = {});

  /// The caller's memory; `data` points to the element at index 0. No strides means row-major.
  /// The tensor and its views keep `owner` alive.
  static Tensor borrow(void* data, DType dtype, const Dims& shape, const Dims& strides = {},
                       std::shared_ptr<void> owner = nullptr, Device device = {});

  /// The same for a typed pointer. The tensor is read-only if `T` is const.
  template <class T>
  static Tensor borrow(T* data, const Dims& shape, const Dims& strides = {},
                       std::shared_ptr<void> owner = nullptr) {
    Tensor tensor = borrow(const_cast<std::remove_const_t<T>*>(data), dtype_of<T>(), shape, strides,
                           std::move(owner));
    tensor.set_read_only(std::is_const_v<T>);
    return tensor;
  }

  /// A layout without memory, which only `plan` accepts.
  static Tensor placeholder(const Dims& shape, DType dtype, const Dims& strides = {}) {
    return borrow(nullptr, dtype, shape, strides);
  }

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] Device device() const { return device_; }
  /// What keeps the memory alive. A new result always has one; a view has its source's, if any.
  [[nodiscard]] const std::shared_ptr<void>& owner() const { return owner_; }

  /// The stored element, before any lazy conjugation or negation. Checks `T` and the index.
  /// A read-only tensor needs a const `T`.
  template <class T>
  [[nodiscard]] T& at(const Dims& index) const {
    return *static_cast<T*>(element(index, dtype_of<T>(), !std::is_const_v<T>));
  }

  /// A read-only tensor is refused as a destination.
  [[nodiscard]] bool read_only() const { return read_only_; }
  void set_read_only(bool read_only) { read_only_ = read_only; }

  /// Lazy flags, as in PyTorch: the tensor's values are the conjugates, or the negatives, of those
  /// in memory. Inputs and destinations may have them; new results never do. Conjugating a real
  /// tensor does nothing, and negating a boolean one is an error.
  [[nodiscard]] bool conjugated() const { return conjugated_; }
  [[nodiscard]] bool negated() const { return negated_; }
  void set_conjugated(bool conjugated);
  void set_negated(bool negated);

  /// None, or one for each axis. They are the caller's notes, which only `transpose` passes on.
  [[nodiscard]] std::span<const std::string> axis_names() const {
    return axis_names_ ? std::span(*axis_names_) : std::span<const std::string>();
  }
  void set_axis_names(std::vector<std::string> names);

  /// Another layout of the same memory, with the same owner and flags and no axis names.
  [[nodiscard]] Tensor view(const Dims& shape, const Dims& strides) const;

  /// Itself if it is on that device, and else a dense copy there, with the same axis names.
  [[nodiscard]] Tensor to(Device device) const;
  [[nodiscard]] Tensor to(std::string_view device) const { return to(device_named(device)); }

 private:
  Tensor(void* data, DType dtype, const Dims& shape, const Dims& strides,
         std::shared_ptr<void> owner, Device device);
  [[nodiscard]] void* element(const Dims& index, DType dtype, bool writable) const;

  void* data_;
  std::int64_t size_;
  Dims shape_;
  Dims strides_;
  std::shared_ptr<void> owner_;
  std::shared_ptr<const std::vector<std::string>> axis_names_;
  Device device_;
  DType dtype_;
  bool read_only_ = false;
  bool conjugated_ = false;
  bool negated_ = false;
};

}  // namespace einsmith
