#pragma once

#include <cstddef>
#include <cstdint>

/// Every constant that steers speed. Cycle counts are for one core, and only their ratios matter.
/// Those that are not round were fitted on a Zen 3 core, to timings of about ten schedules for each
/// of some 350 contractions, so that the schedule with the least estimate loses least.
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
inline constexpr double kInstructionCycles =
    0.4;                                     // of any other kind; some have ports of their own
inline constexpr int kFloatTemporaries = 3;  // a term, a constant and a test for NaN
inline constexpr double kIntegerTermCycles = 1.5;
inline constexpr int kIntegerTemporaries = 4;  // a product, and three to build a 64-bit one

// Moving one vector between registers and the first cache.
inline constexpr double kLoadCycles = 0.5;
inline constexpr double kSustainedLoadCycles = 0.6;  // some straddle lines, and refills take ports
// Loads that fit beside the arithmetic still take a little from it; vectors mostly come from afar.
inline constexpr double kHiddenVectorCycles = 0.12;
inline constexpr double kHiddenScalarCycles = 0.01;
inline constexpr double kStoreCycles = 1;
inline constexpr double kPieceCycles = 0.8;   // for each part that is inserted or stored alone
inline constexpr double kWindowCycles = 1.3;  // for each vector loaded and shuffled into it
inline constexpr double kTransposedCycles = 1.8;
inline constexpr double kLaneReductionCycles = 2.5;

inline constexpr double kLoopsFactor = 1.4;  // on the estimates of a plain loop nest

// Overheads.
inline constexpr double kTileCycles = 13;         // starting sums, and draining the pipeline
inline constexpr double kShortTileCycles = 1.6;   // the same, where no loop is left in the tile
inline constexpr double kSumCycles = 0.45;        // clearing and storing each vector of sums
inline constexpr double kLoopCycles = 5.9;        // entering an inner loop
inline constexpr double kUnalignedShare = 0.17;   // of a tile whose vector loads straddle lines
inline constexpr double kBoxCycles = 85;          // the driver, and a kernel's first and last tiles
inline constexpr double kFenceCycles = 160;       // waiting for streamed lines to leave
inline constexpr double kDrainedRunCycles = 110;  // its two ends share lines with other runs
inline constexpr double kTeamCycles = 3000;
inline constexpr double kRaggedShare = 0.48;  // of what a short last block lacks, it still costs
inline constexpr double kLateTasks = 0.1;     // by which the slowest thread trails
inline constexpr double kCyclesPerThread = 15000;  // with less work, a thread costs what it gains

// Bringing a line from the second cache to the first, and what adds to that.
inline constexpr double kLineCycles = 0.53;
inline constexpr double kStoredLineCycles = 3.8;
inline constexpr double kUnfollowedLineCycles = 3.2;   // no prefetcher foresees it
inline constexpr double kAliasedLineCycles = 3.9;      // its neighbours compete for the same set
inline constexpr double kFarLineCycles = 2.7;          // it has left the second cache too
inline constexpr double kFarStreamCycles = 1.5;        // the same, where it is read in order
inline constexpr double kAliasedRowCycles = 1.2;       // a tile's rows are a power of two apart
inline constexpr double kAliasedStoreCycles = 3.4;     // the same, for the output
inline constexpr double kAccumulatedLineCycles = 5.4;  // the output is read before it is stored
inline constexpr double kStridedBufferCycles = 0.65;   // a buffer is read at a stride
inline constexpr double kUnhiddenReloads = 0.52;       // of the shorter of arithmetic and these
inline constexpr int kFollowedStreams = 16;

// What the CPU's prefetchers follow: runs this long, read in order but for a small window.
inline constexpr double kFollowedBytes = 4096;
inline constexpr double kUnorderedBytes = 1024;
inline constexpr double kFollowedFactor = 0.85;     // of the time that a table takes
inline constexpr double kSharedTableFactor = 1.35;  // where many inputs compete for miss buffers
// They run only a little ahead, so where arithmetic takes much longer, a table hides more.
inline constexpr double kMemoryBoundShare = 0.7;

// Staging: for each vector, and for each line.
inline constexpr double kCopyCycles = 1.5;
inline constexpr double kTransposingCopyCycles = 0.69;
inline constexpr double kAliasedCopyCycles = 1.5;
inline constexpr double kIdleLanes = 0.25;       // the share of a vector that each row wastes
inline constexpr double kCrossedRunBytes = 256;  // enough of an input that lies across the output
inline constexpr double kCopiedLineCycles = 3.7;
inline constexpr double kFarCopiedLineCycles = 5.8;  // where the buffer outgrows the second cache

// Unrolling. More terms in a loop's body gain nothing and lengthen code generation.
inline constexpr int kUnrolledTerms = 4;
inline constexpr int kShortSum = 8;  // unrolled whole
inline constexpr int kMostVectorsInBody = 48;
inline constexpr double kMostInstructionsInBody = 400;  // so that a loop stays decoded
// A register tile repeats these for each of its sums, and has few registers to spare.
inline constexpr double kMostTermInstructionsInTile = 8;
inline constexpr double kMostWriteInstructionsInTile = 64;

/// What it costs to bring memory to the core from one level.
struct Supply {
  double bytes_per_cycle;
  /// A run of n bytes costs as much as `ramp * sqrt(n)` more, while prefetchers get up to speed.
  double ramp;
};

inline constexpr Supply kFromL3 = {43, 10};
inline constexpr Supply kFromMemory = {4.2, 5.4};
inline constexpr Supply kStreamedOut = {7.1, 0.54};
inline constexpr double kStalledKernelFactor = 1.1;  // it has fewer misses in flight than a copy
inline constexpr double kAskedForShare = 0.34;       // left of the wait for a long sum's output
inline constexpr double kAliasedStreamFactor = 1.8;  // a tile streams to rows that alias
inline constexpr double kWriteFactor = 1.3;          // a line is fetched, then written back
inline constexpr double kEvictedLineCycles = 9.8;  // for a line that leaves the second cache unused
inline constexpr double kUnhiddenShare = 0.36;     // of the shorter of arithmetic and prefetching

// Shares of a cache that boxes may fill. Physical indexing makes the rest unreliable.
inline constexpr double kL1Share = 0.62;
inline constexpr double kL2Share = 0.75;
inline constexpr double kL2ShareOfOneInput = 0.8;
inline constexpr double kL2ShareOfBuffer = 0.4;  // the other operands stream past it
inline constexpr double kL3Share = 0.5;
inline constexpr int kCacheWays = 8;
inline constexpr int kAliasingBytes = 1024;  // rows a multiple of this apart share few sets

// A large product's panels: deep enough to hide the output's traffic, and tall enough to hide the
// staging of the other input.
inline constexpr double kPanelTerms = 320;
inline constexpr double kPanelBytes = 2.6e6;

// A small step's own code takes this long to make, and until then it runs on scalars.
inline constexpr double kCompileCycles = 5e5;
inline constexpr double kScalarTermCycles = 2;
inline constexpr double kMostSmallPoints = 1 << 16;

/// Bounds each thread's buffers, and its share of a split reduction's partial sums.
inline constexpr double kMostBufferBytes = 3 << 20;
inline constexpr double kMostPartialBytes = 1 << 20;
/// Bounds the time between checks for an interrupt.
inline constexpr double kMostBoxCycles = 3e7;
/// Each loop whose last block is shorter doubles the kernels to prepare.
inline constexpr int kMostRaggedLoops = 4;
inline constexpr double kEdgeKernelShare = 0.0015;
/// Enough to even out threads that run at different speeds.
inline constexpr int kTasksPerThread = 8;

// A prefetch table must stay small beside the data, and a burst must fit the miss buffers.
inline constexpr std::int64_t kMostPrefetchEntries = 1 << 14;
inline constexpr int kMostPrefetchesInBody = 24;
inline constexpr int kMostPrefetchesInTile = 8;  // up to this many stay out of the sums' loop
inline constexpr int kRiderAheadBytes = 512;     // some tiles' time, even if their sums are short
inline constexpr double kLeastPrefetchedShare = 0.03;  // a shorter wait is not worth the table

}  // namespace einsmith::cpu::tuning
