#pragma once

#include <einsmith/dims.h>
#include <einsmith/dtype.h>
#include <einsmith/error.h>

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

namespace einsmith::core {

void append(std::string& text, std::string_view part);
void append(std::string& text, DType part);
/// As a Python tuple, such as "(2, 3)".
void append(std::string& text, const Dims& part);
/// To three significant digits.
void append(std::string& text, double part);
template <std::integral Integer>
void append(std::string& text, Integer part) {
  text += std::to_string(part);
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

/// "1 axis", "2 axes".
std::string counted(std::size_t count, std::string_view one, std::string_view many);

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, const Parts&... parts) {
  throw Error(code, concat(parts...));
}

}  // namespace einsmith::core
