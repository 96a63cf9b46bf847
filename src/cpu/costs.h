#pragma once

#include <cstdint>

namespace einsmith::cpu {

/// The CPUs that have a column in the table of costs.
enum class Family : std::uint8_t {
  zen,   // fitted on Zen 3 with AVX2; it serves all but the next
  xeon,  // fitted on Skylake-SP with AVX-512; it serves Intel's CPUs that have AVX-512
};

/// What it costs to bring memory to the core from one level.
struct Supply {
  double bytes_per_cycle;
  /// A run of n bytes costs as much as `ramp * sqrt(n)` more, while prefetchers get up to speed.
  double ramp;
  double run_cycles;  // however short it is
  /// Single lines that lie `kBanksSpanBytes` apart meet in one bank, and take this much longer.
  double aliasing;
};

/// What lines that nobody asked for hold up, as a share of their time in a steady flow.
struct Felt {
  double from_l3;
  double from_memory;
};

/// The cost model's constants that differ between CPUs. Cycles are those of one core, and only
/// their ratios matter. `benchmarks/fit` fits them to timings of many schedules, so that the one
/// with the least estimate loses least.
struct Costs {
  // Not one template, which Clang 14 cannot evaluate in a member's initialiser.
  [[nodiscard]] constexpr bool is_zen() const { return family == Family::zen; }
  [[nodiscard]] constexpr double of(double zen, double xeon) const { return is_zen() ? zen : xeon; }
  [[nodiscard]] constexpr Supply supply(Supply zen, Supply xeon) const {
    return is_zen() ? zen : xeon;
  }
  [[nodiscard]] constexpr Felt felt(Felt zen, Felt xeon) const { return is_zen() ? zen : xeon; }

  Family family = Family::zen;

  // These shape the tiles, so they are set by hand.
  double instruction_cycles = of(0.4, 0.5);     // other than a multiply-add; some have own ports
  double sustained_load_cycles = of(0.6, 0.6);  // some straddle lines, and refills take ports
  // Loads that fit beside the arithmetic still take a little from it; vectors mostly come from
  // afar.
  double hidden_vector_cycles = of(0.12, 0.3);
  double hidden_scalar_cycles = of(0.01, 0.12);
  double panel_terms = of(320.0, 320.0);    // deep enough to hide a large product's output traffic
  double streamed_l3_share = of(0.5, 0.5);  // a smaller output is left in cache for its reader
  double aliased_stream_factor = of(1.1, 1.0);  // a tile streams to rows that alias
  int terms_ahead = is_zen() ? 0 : 4;    // that a tile asks for; Zen follows its strides unasked
  bool stores_miss_in_turn = !is_zen();  // where loads and prefetches miss together

  // The rest is fitted.
  double loops_factor = of(1.5, 2.4);  // on the estimates of a plain loop nest

  // Overheads.
  double tile_cycles = of(12.0, 19.0);         // starting sums, and draining the pipeline
  double short_tile_cycles = of(1.8, 2.1);     // the same, where no loop is left in the tile
  double sum_cycles = of(1.3, 5.3);            // clearing and storing each vector of sums
  double loop_cycles = of(1.3, 1.4);           // entering an inner loop
  double unaligned_share = of(0.085, 0.16);    // of a tile whose vector loads straddle lines
  double box_cycles = of(260.0, 1900.0);       // the driver, and a kernel's first and last tiles
  double fence_cycles = of(160.0, 300.0);      // waiting for streamed lines to leave
  double drained_run_cycles = of(50.0, 48.0);  // its two ends share lines with other runs
  double ragged_share = of(0.29, 0.26);        // of what a short last block lacks, it still costs
  double late_tasks = of(0.23, 0.33);          // by which the slowest thread trails
  // For each run of a thread's output, whose neighbours are another's; and more if both are in
  // cache.
  double shared_run_cycles = of(12.0, 16.0);
  double contended_run_cycles = of(32.0, 190.0);

  // Bringing a line from the second cache to the first, and what adds to that.
  double line_cycles = of(0.79, 2.1);
  double stored_line_cycles = of(1.4, 2.4);
  double unfollowed_line_cycles = of(2.2, 1.0);   // no prefetcher foresees it
  double aliased_line_cycles = of(0.81, 1.8);     // its neighbours compete for the same set
  double far_line_cycles = of(1.7, 4.2);          // it has left the second cache too
  double far_stream_cycles = of(2.0, 5.4);        // the same, where it is read in order
  double aliased_row_cycles = of(0.37, 0.56);     // a tile's rows are a power of two apart
  double aliased_store_cycles = of(0.63, 0.61);   // the same, for the output
  double accumulated_line_cycles = of(2.0, 2.5);  // the output is read before it is stored
  double strided_buffer_cycles = of(0.25, 0.2);   // a buffer is read at a stride
  double unhidden_reloads = of(0.42, 0.52);       // of the shorter of arithmetic and these
  double unhidden_in_balance = of(0.01, 0.37);    // adds to that, as the two come near each other

  // What the CPU's prefetchers follow: runs this long, read in order but for a small window.
  double followed_bytes = of(3800.0, 3400.0);
  double unordered_bytes = of(360.0, 290.0);
  double followed_factor = of(0.86, 1.1);         // of the time that a table takes
  double least_swept_bytes = of(2400.0, 3700.0);  // of each row, before the kernel leaves it
  double lone_stream_share = of(0.4, 0.17);       // one stream takes this much longer than many
  // They run only a little ahead, so they hide less than a table: by this share of the shorter
  // time.
  double followed_lag_share = of(0.023, 0.077);
  double lag_beside_streaming_share = of(0.2, 0.2);  // a late line queues behind the stores
  double followed_write_share = of(0.17, 0.12);      // at their pace, writing lines back shows

  // Prefetching by table.
  double prefetch_cycles = of(2.1, 4.2);       // to read an entry and ask for its line
  double shared_table_factor = of(1.35, 1.4);  // where many inputs compete for miss buffers
  // Listed and unlisted lines share the miss buffers, and so this share of the shorter time adds.
  double shared_supply_share = of(0.61, 1.8);
  double evicted_line_cycles = of(2.9, 12.0);  // for a line that leaves the second cache unused
  double unhidden_share = of(0.29, 0.67);      // of the shorter of arithmetic and prefetching

  // Staging: for each vector, and for each line.
  double copy_cycles = of(1.4, 3.1);
  double transposing_copy_cycles = of(0.19, 3.1);
  double aliased_copy_cycles = of(0.73, 0.83);
  double idle_lanes = of(0.072, 0.081);  // the share of a vector that each row wastes
  double copied_line_cycles = of(2.8, 6.3);
  double far_copied_line_cycles = of(11.0, 31.0);  // where the buffer outgrows the second cache

  // Traffic beyond the second cache.
  Supply from_l3 = supply({21, 23, 0.52, 0.75}, {13, 14, 0.47, 0.26});
  Supply from_memory = supply({4.6, 7.6, 1.3, 0.91}, {3.7, 4.2, 1.2, 0.63});
  Supply streamed_out = supply({5.5, 0.5, 1.2, 1.1}, {1.6, 0.39, 1, 0.22});
  Felt felt_by_copy = felt({0.52, 1.1}, {0.59, 2});
  Felt felt_by_kernel = felt({0.47, 1.2}, {0.8, 1.7});  // it has fewer misses in flight
  // What is left of the wait for a long sum's output, and the terms that hide half of the rest.
  double asked_for_share = of(0.16, 0.51);
  double hiding_terms = of(12.0, 14.0);
  double write_factor = of(1.1, 0.78);  // a line is fetched, then written back

  // Shares of a cache that boxes may fill. Physical indexing makes the rest unreliable.
  double l1_share = of(0.47, 0.34);
  double l2_share = of(0.54, 0.48);
  double l2_share_of_one_input = of(0.55, 0.42);
  double l2_share_of_buffer = of(0.27, 0.6);  // the rest, and often a sibling thread, pass through
  // Below this share of the last cache nothing misses it, and so many doublings on everything does.
  double safe_l3_share = of(0.27, 0.16);
  double doublings_to_memory = of(2.2, 1.7);
};

inline const Costs& costs_of(Family family) {
  static constexpr Costs kZen = {Family::zen};
  static constexpr Costs kXeon = {Family::xeon};
  return family == Family::zen ? kZen : kXeon;
}

}  // namespace einsmith::cpu
