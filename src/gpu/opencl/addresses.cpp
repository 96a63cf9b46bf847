#include "gpu/opencl/addresses.h"

#include <sys/mman.h>

namespace einsmith::gpu::opencl {

void* Addresses::add(Handle buffer, std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const std::lock_guard lock(mutex_);
  ranges_[static_cast<std::byte*>(start)] = {buffer, bytes};
  return start;
}

Handle Addresses::remove(void* start) noexcept {
  const std::lock_guard lock(mutex_);
  const Range range = ranges_.extract(static_cast<std::byte*>(start)).mapped();
  munmap(start, range.bytes);
  return range.buffer;
}

std::optional<Addresses::Place> Addresses::find(const void* address) const {
  const auto* const byte = static_cast<const std::byte*>(address);
  const std::lock_guard lock(mutex_);
  const auto below = ranges_.lower_bound(byte);
  if (below == ranges_.end()) return std::nullopt;
  const auto offset = static_cast<std::size_t>(byte - below->first);
  if (offset >= below->second.bytes) return std::nullopt;
  return Place{below->second.buffer, offset};
}

}  // namespace einsmith::gpu::opencl
