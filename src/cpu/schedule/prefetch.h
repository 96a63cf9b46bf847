#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

/// The lines of the next box, in the order of memory, dealt out over the kernel that
/// computes this box. Memory then works while the core does, whatever order the kernel reads in.
struct PrefetchTable {
  Prefetching prefetching;
  std::int64_t turns = 0;             // a kernel that takes more must not use it
  std::vector<std::int32_t> entries;  // for each turn, each operand's offsets
};

/// An empty table where the data is in cache already, or a table would be too large.
PrefetchTable plan_prefetches(const Schedule& schedule, const Formula& formula,
                              const Target& target, const Nest& compute);

/// A register tile reads the output's riders in bursts, which the CPU's prefetchers do not foresee.
/// Where no table covers one that lies far away, this lets each tile ask for later ones in its
/// rows.
void fetch_riders_ahead(Nest& compute, const Layout& layout, const Target& target);

}  // namespace einsmith::cpu
