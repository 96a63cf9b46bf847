#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace einsmith {

/// One number for each axis: a shape, strides or an index. Up to eight need no heap memory.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<std::int64_t>& values) : Dims(std::span(values)) {}
  Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  void push_back(std::int64_t value) {
    if (local_size_ < local_.size()) {
      local_[local_size_++] = value;
      return;
    }
    if (spilled_.empty()) spilled_.assign(local_.begin(), local_.end());
    spilled_.push_back(value);
  }

  [[nodiscard]] std::size_t size() const {
    return spilled_.empty() ? local_size_ : spilled_.size();
  }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] iterator data() { return spilled_.empty() ? local_.data() : spilled_.data(); }
  [[nodiscard]] const_iterator data() const {
    return spilled_.empty() ? local_.data() : spilled_.data();
  }
  [[nodiscard]] iterator begin() { return data(); }
  [[nodiscard]] iterator end() { return data() + size(); }
  [[nodiscard]] const_iterator begin() const { return data(); }
  [[nodiscard]] const_iterator end() const { return data() + size(); }
  std::int64_t& operator[](std::size_t axis) { return data()[axis]; }
  std::int64_t operator[](std::size_t axis) const { return data()[axis]; }

  friend bool operator==(const Dims& a, const Dims& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, 8> local_{};
  std::size_t local_size_ = 0;
  std::vector<std::int64_t> spilled_;  // all the values, once `local_` is too short
};

}  // namespace einsmith
