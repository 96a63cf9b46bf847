#pragma once

#include <cstddef>
#include <string_view>

namespace einsmith::core {

constexpr std::size_t kMaxRank = 64;
constexpr std::size_t kMaxOperands = 20'000;
constexpr std::size_t kMaxOperations = 100'000;  // of an index program
constexpr std::size_t kMaxNesting = 256;
constexpr std::size_t kMaxTextBytes = std::size_t{4} << 20;

/// Throws "`subject` has `count` `unit`; the limit is `limit`", if it is over.
void check_limit(std::string_view subject, std::size_t count, std::string_view unit,
                 std::size_t limit);

}  // namespace einsmith::core
