#pragma once

#include <cstddef>
#include <cstdint>

/// Which calls are planned for their own sizes, which for canonical ones, and which not at all.
namespace einsmith::api::tuning {

// A product up to this order goes straight to the BLAS's kernels, which lose little to its own.
inline constexpr std::int64_t kMostDirectOrder = 64;
inline constexpr std::int64_t kMostDirectDot = 8;
inline constexpr std::int64_t kMostPrefetchedBytes = 20 << 10;  // of a factor, in the first cache
// Multiply-adds times the bytes of an element. With fewer, waking a thread costs what it gains.
inline constexpr double kLeastSharedByteTerms = 1.5e6;
// In a group, each product runs on one thread and only once, so the BLAS serves larger ones too.
inline constexpr std::int64_t kMostGroupedOrder = 1024;
// These are in multiply-adds. A destination that takes more work than the first gets all threads.
inline constexpr double kMostGroupedWork = 1 << 24;
inline constexpr double kWorkOfGroupedCall = 2000;
inline constexpr double kWorkOfGroupedTask = 1 << 16;  // enough to repay handing it out

// Beyond these, planning is a small part of one call, or ranges of sizes would seldom come twice.
inline constexpr double kMostResizedBytes = 32 << 20;  // of the call's tensors
inline constexpr double kMostCanonicalFlops = 2e9;
inline constexpr std::int64_t kMostCanonicalWorkspace = 128 << 20;
inline constexpr std::size_t kMostResizedTensors = 24;
inline constexpr std::size_t kMostVaryingSizes = 8;

// Up to this size an axis is planned as it is. Tiny calls gain too little by that.
inline constexpr std::int64_t kMostFixedSize = 8;
inline constexpr std::int64_t kMostFixedTinySize = 2;
inline constexpr double kMostTinyElements = 4096;
// A large call loses more to the ragged ends of short rows than it takes to plan for each length.
inline constexpr std::int64_t kMostFixedLargeSize = 16;
inline constexpr double kLeastLargeBytes = 4 << 20;

}  // namespace einsmith::api::tuning
