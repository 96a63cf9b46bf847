#pragma once

#include <cstdint>
#include <memory>
#include <new>

#include "runtime/memory.h"

namespace einsmith::runtime {

/// An uninitialised array from `allocate`. Copies share it.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::int64_t size) : size_(size) {
    if (size > (std::int64_t{1} << 62) / static_cast<std::int64_t>(sizeof(T)))
      throw std::bad_alloc();
    memory_ = allocate_temporary(size * sizeof(T));
  }

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size_; }
  T& operator[](std::int64_t n) const { return data()[n]; }

  /// It shares the memory.
  [[nodiscard]] Buffer first(std::int64_t count) const {
    Buffer part = *this;
    part.size_ = count;
    return part;
  }

 private:
  std::shared_ptr<std::byte> memory_;
  std::int64_t size_ = 0;
};

}  // namespace einsmith::runtime
