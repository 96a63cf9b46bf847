#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// The constants of block-sparse contraction. Work is in multiply-adds.
namespace einsmith::sparse::blocks::tuning {

inline constexpr double kWorkOfElement = 8;  // to write one, or to read it, outside the first cache
inline constexpr double kLeastSharedWork = 1 << 21;  // of one block product, to repay all threads

inline constexpr double kMostProducts = 1 << 26;  // in one step
inline constexpr std::size_t kCachedBytes = 64 << 20;

// An order may have far more block products than the best one. Each order is first tried with the
// least of these limits, so that finding that out stays cheap.
inline constexpr std::array<double, 3> kTriedProducts = {1 << 17, 1 << 22, kMostProducts};
inline constexpr std::size_t kMostGreedyOperands = 64;
inline constexpr std::size_t kMostExactOperands = 10;
// The exact search may visit so many blocks, and one more for each so much work of the contraction.
inline constexpr double kFreeVisits = 20'000;
inline constexpr double kWorkPerVisit = 2000;

// A sum of more blocks than the first is taken in parts, which keeps it accurate and lets threads
// share it. The parts of products take memory, so each must be small, or all together.
inline constexpr std::size_t kMostSummedInTurn = 32;
inline constexpr std::size_t kSummedInPart = 16;
inline constexpr double kMostElementsOfPart = 4096;
inline constexpr double kMostElementsOfParts = 1 << 22;

}  // namespace einsmith::sparse::blocks::tuning
