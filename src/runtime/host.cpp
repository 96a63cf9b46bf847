#include "runtime/host.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <thread>

#include "runtime/affinity.h"
#include "runtime/float_mode.h"

namespace einsmith::runtime {
namespace {

/// The file's number at `position`. "max", -1 and a missing file all mean that there is no limit.
std::optional<double> read_limit(const std::string& path, int position = 0) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  double value = 0;
  for (int n = 0; n <= position; ++n) file >> value;
  if (!file || value < 0) return std::nullopt;
  return value;
}

std::optional<double> ratio(std::optional<double> quota, std::optional<double> period) {
  if (!quota || !period || *quota == 0 || *period == 0) return std::nullopt;
  return *quota / *period;
}

void tighten(std::optional<double>& limit, std::optional<double> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

void read_group(const std::string& folder, CgroupLimits& limits) {
  tighten(limits.cpus, ratio(read_limit(folder + "/cpu.max"), read_limit(folder + "/cpu.max", 1)));
  tighten(limits.cpus, ratio(read_limit(folder + "/cpu.cfs_quota_us"),
                             read_limit(folder + "/cpu.cfs_period_us")));
  tighten(limits.memory_bytes, read_limit(folder + "/memory.max"));
  tighten(limits.memory_bytes, read_limit(folder + "/memory.limit_in_bytes"));
  tighten(limits.swap_bytes, read_limit(folder + "/memory.swap.max"));
  tighten(limits.memory_and_swap_bytes, read_limit(folder + "/memory.memsw.limit_in_bytes"));
}

int affinity_cpus() {
  const std::optional<CpuSet> cpus = process_cpus();
  return cpus ? cpus->count() : static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

double CgroupLimits::usable_bytes(double memory, double swap) const {
  const double both =
      std::min(memory, memory_bytes.value_or(memory)) + std::min(swap, swap_bytes.value_or(swap));
  return std::min(both, memory_and_swap_bytes.value_or(both));
}

CgroupLimits read_cgroup_limits(const std::string& root) {
  CgroupLimits limits;
  std::optional<double> swappiness;  // of the nearest group, in version 1
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;  // empty in version 2
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const std::string listed = "," + controllers + ",";
    if (!controllers.empty() && listed.find(",cpu,") == std::string::npos &&
        listed.find(",memory,") == std::string::npos) {
      continue;
    }
    std::string folder = root;
    folder.append("/sys/fs/cgroup/").append(controllers);
    const std::size_t mount_length = folder.size();
    // A container may see its own group at the mount point, so every ancestor is tried.
    for (folder += group; folder.size() >= mount_length; folder.resize(folder.rfind('/'))) {
      read_group(folder, limits);
      if (!swappiness) swappiness = read_limit(folder + "/memory.swappiness");
    }
  }
  // Such a group is killed at its limit, and not swapped out.
  if (swappiness == 0) tighten(limits.memory_and_swap_bytes, limits.memory_bytes);
  return limits;
}

int usable_cpus() {
  const DefaultFloatMode mode;
  double cpus = affinity_cpus();
  if (const auto quota = read_cgroup_limits().cpus) cpus = std::min(cpus, std::ceil(*quota));
  return std::max(1, static_cast<int>(cpus));
}

std::uint64_t usable_memory_bytes() {
  struct sysinfo system {};
  if (sysinfo(&system) != 0) return std::numeric_limits<std::int64_t>::max();
  const DefaultFloatMode mode;
  return static_cast<std::uint64_t>(
      read_cgroup_limits().usable_bytes(static_cast<double>(system.totalram) * system.mem_unit,
                                        static_cast<double>(system.totalswap) * system.mem_unit));
}

std::string cpu_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  utsname names{};
  return uname(&names) == 0 ? names.machine : "unknown";
}

}  // namespace einsmith::runtime
