#pragma once

#include <cstdint>

/// Which of a group's tensors are copied by plain loops.
namespace einsmith::api::tuning {

inline constexpr std::int64_t kMostCopiedElements = 1 << 13;
inline constexpr std::int64_t kLeastCopiedRun = 8;  // a shorter inner loop gives way to the longest

}  // namespace einsmith::api::tuning
