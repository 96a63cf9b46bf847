#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace einsmith {

/// An axis of a tensor: its position, which counts from the end if it is negative, or its name.
class Axis {
 public:
  using Value = std::variant<std::int64_t, std::string>;

  template <std::integral Integer>
  Axis(Integer position) : value_(static_cast<std::int64_t>(position)) {}
  Axis(std::string name) : value_(std::move(name)) {}
  Axis(const char* name) : value_(std::string(name)) {}

  [[nodiscard]] const Value& value() const { return value_; }

 private:
  Value value_;
};

using Axes = std::vector<Axis>;

}  // namespace einsmith
