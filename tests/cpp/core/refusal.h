#pragma once

#include <einsmith/error.h>
#include <gtest/gtest.h>

#include <functional>
#include <string_view>

namespace einsmith::testing {

inline ::testing::AssertionResult refuses(const std::function<void()>& call, ErrorCode code,
                                          std::string_view part) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(part) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it did not throw";
}

}  // namespace einsmith::testing

/// Expects the expression to throw `Error` with this code, and with `part` in its message.
#define EXPECT_REFUSED(code, part, ...)                                  \
  EXPECT_TRUE(::einsmith::testing::refuses([&] { (void)(__VA_ARGS__); }, \
                                           ::einsmith::ErrorCode::code, part))
