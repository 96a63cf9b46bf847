#pragma once

#include <einsmith/blas/handle.h>
#include <einsmith/dtype.h>

#include <array>
#include <cstring>
#include <ranges>
#include <string_view>
#include <type_traits>
#include <vector>

/// The first line of each typed routine.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template
#define EINSMITH_UNLESS_ON_CPU(routine, ...) \
  if (!handle.device.is_cpu()) [[unlikely]]  \
  return on_device<T>(#routine, routine<T>, handle, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

namespace einsmith::blas {

/// One argument of a typed routine, or its result.
struct Given {
  enum class Kind : std::uint8_t { size, option, scalar, pointer, list };

  Kind kind = Kind::scalar;
  Index number = 0;  // a size, an option, or a scalar's length in bytes
  void* pointer = nullptr;
  alignas(16) std::array<std::byte, 16> scalar = {};
  std::vector<const void*> list;

  Given() = default;
  template <class Value>
  explicit Given(const Value& value) {
    if constexpr (std::is_integral_v<Value> || std::is_enum_v<Value>) {
      kind = std::is_enum_v<Value> ? Kind::option : Kind::size;
      number = static_cast<Index>(value);
    } else if constexpr (std::is_pointer_v<Value>) {
      kind = Kind::pointer;
      pointer = const_cast<void*>(static_cast<const void*>(value));
    } else if constexpr (std::ranges::range<Value>) {
      kind = Kind::list;
      list.assign(value.begin(), value.end());
    } else {
      number = sizeof value;
      std::memcpy(scalar.data(), &value, sizeof value);
    }
  }
};

/// A call whose arguments have been checked.
struct DeviceCall {
  std::string_view routine;
  DType dtype;
  Handle handle;
  std::vector<Given> arguments;
};

/// `result` is null for a routine that has none, and an integer is written as an int.
void run_on_device(DeviceCall call, void* result);

template <class T, class Result, class... Parameters>
[[gnu::noinline, gnu::cold]] Result on_device(std::string_view name,
                                              Result (&routine)(const Handle&, Parameters...),
                                              const Handle& handle,
                                              std::type_identity_t<Parameters>... arguments) {
  routine({.layout = handle.layout, .only_checks = true}, arguments...);
  DeviceCall call{name, dtype_of<T>(), handle};
  (call.arguments.emplace_back(arguments), ...);
  if constexpr (std::is_void_v<Result>) {
    run_on_device(std::move(call), nullptr);
  } else {
    std::conditional_t<std::is_integral_v<Result>, int, Result> result{};
    run_on_device(std::move(call), &result);
    return result;
  }
}

}  // namespace einsmith::blas
