#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace einsmith::runtime {

/// The tightest limits of a process's control group and its ancestors, version 1 or 2.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
};

/// Reads them from `root`/proc and `root`/sys.
CgroupLimits read_cgroup_limits(const std::string& root = "");

/// How many CPUs the affinity mask and the cgroup quota allow; at least 1.
int usable_cpus();

/// The most memory that this process could ever hold, swap included.
std::uint64_t usable_memory_bytes();

std::string cpu_name();

}  // namespace einsmith::runtime
