#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace einsmith::runtime {

/// The tightest limits of a process's control group and its ancestors, version 1 or 2.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
  std::optional<double> swap_bytes;             // only in version 2
  std::optional<double> memory_and_swap_bytes;  // only in version 1

  /// What they leave of a host's memory and swap, together.
  [[nodiscard]] double usable_bytes(double memory, double swap) const;
};

/// Reads them from `root`/proc and `root`/sys.
CgroupLimits read_cgroup_limits(const std::string& root = "");

/// How many of `process_cpus` the cgroup's quota allows; at least 1.
int usable_cpus();

/// The most memory that this process could ever hold, with the swap that it may use.
std::uint64_t usable_memory_bytes();

std::string cpu_name();

}  // namespace einsmith::runtime
