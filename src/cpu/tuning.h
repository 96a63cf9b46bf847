#pragma once

#include <cstddef>
#include <cstdint>

/// Every constant that steers speed and not results. Cycle counts are for one core. They were
/// fitted on an AVX2 core by comparing the cost model's choice with every forced one; only their
/// ratios matter.
namespace einsmith::cpu::tuning {

inline constexpr int kLineBytes = 64;
inline constexpr double kCyclesPerSecond = 3e9;

/// With masks a partial vector costs no more than a whole one. Without, it costs registers.
constexpr bool has_mask_registers(int vector_bytes) { return vector_bytes == 64; }

// The code cache, in IR instructions: some 30 MB of code. A kernel takes at least a page.
inline constexpr std::size_t kCachedInstructions = 4 << 20;
inline constexpr std::size_t kInstructionsPerPage = 600;

// Arithmetic: two multiply-adds a cycle, each ready after four, so eight must be in flight.
inline constexpr double kMultiplyAddCycles = 0.5;
inline constexpr double kMultiplyAddLatency = 4;
inline constexpr int kSumsInFlight = 8;
inline constexpr double kIntegerTermCycles = 1.5;
inline constexpr int kIntegerTemporaries = 4;  // a product, and three to build a 64-bit one

// Moving one vector between registers and the first cache.
inline constexpr double kLoadCycles = 0.5;
inline constexpr double kStoreCycles = 1;
inline constexpr double kPieceCycles = 0.8;   // for each part that is inserted or stored alone
inline constexpr double kWindowCycles = 1.3;  // for each vector loaded and shuffled into it
inline constexpr double kTransposedCycles = 1.8;
inline constexpr double kLaneReductionCycles = 2.5;

// Overheads.
inline constexpr double kTileCycles = 14;  // starting sums, and draining the pipeline
inline constexpr double kLoopCycles = 3;   // entering an inner loop
inline constexpr double kBoxCycles = 150;  // the driver, and a kernel's first and last tiles
inline constexpr double kTeamCycles = 3000;
inline constexpr double kCyclesPerThread = 15000;  // with less work, a thread costs what it gains

// Unrolling. More terms in a loop's body gain nothing and lengthen code generation.
inline constexpr int kUnrolledTerms = 4;
inline constexpr int kShortSum = 8;  // unrolled whole
inline constexpr int kMostVectorsInBody = 48;

/// What it costs to bring memory to the core from one level.
struct Supply {
  double bytes_per_cycle;
  double start_bytes;  // each separate run of bytes costs as much as this many more
};
inline constexpr Supply kFromL2 = {32, 16};
inline constexpr Supply kFromL3 = {16, 64};
inline constexpr Supply kFromMemory = {6, 192};
inline constexpr double kWriteFactor = 1.5;     // a line is fetched, then written back
inline constexpr double kUnhiddenShare = 0.35;  // of the shorter of arithmetic and prefetching

// Shares of a cache that boxes may fill. Physical indexing makes the rest unreliable.
inline constexpr double kL1Share = 0.7;
inline constexpr double kL2Share = 0.75;
inline constexpr double kL2ShareOfOneInput = 0.5;
inline constexpr double kL3Share = 0.5;
inline constexpr int kCacheWays = 8;

// Slowdowns of a register tile whose inputs are not packed.
inline constexpr double kInPlaceVectors = 1.04;   // loads straddle lines
inline constexpr double kInPlaceScalars = 1.02;   // more pages
inline constexpr double kStridedScalars = 1.12;   // a new line for each term
inline constexpr double kScatteredScalars = 2.0;  // a new line for each element
inline constexpr double kAliasedScalars = 1.3;    // those lines share few cache sets

/// Bounds each thread's buffers, and its share of a split reduction's partial sums.
inline constexpr double kMostBufferBytes = 3 << 20;
inline constexpr double kMostPartialBytes = 1 << 20;
/// Bounds the time between checks for an interrupt.
inline constexpr double kMostBoxCycles = 3e7;
/// Each loop whose last block is shorter doubles the kernels to prepare.
inline constexpr int kMostRaggedLoops = 4;
/// Enough to even out threads that run at different speeds.
inline constexpr int kTasksPerThread = 8;

// A prefetch table must stay small beside the data, and a burst must fit the miss buffers.
inline constexpr std::int64_t kMostPrefetchEntries = 1 << 14;
inline constexpr int kMostPrefetchesInBody = 24;

}  // namespace einsmith::cpu::tuning
