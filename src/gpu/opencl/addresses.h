#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>

#include "gpu/opencl/api.h"

namespace einsmith::gpu::opencl {

/// OpenCL's buffers have no addresses, while tensors and BLAS do arithmetic on pointers. So each
/// buffer is given a range of the host's, which cannot be read or written.
class Addresses {
 public:
  struct Place {
    Handle buffer;
    std::size_t offset;
  };

  /// Null if no range is free.
  void* add(Handle buffer, std::size_t bytes);
  /// Returns the buffer.
  Handle remove(void* start) noexcept;
  [[nodiscard]] std::optional<Place> find(const void* address) const;

 private:
  struct Range {
    Handle buffer;
    std::size_t bytes;
  };

  mutable std::mutex mutex_;
  std::map<const std::byte*, Range, std::greater<>> ranges_;
};

}  // namespace einsmith::gpu::opencl
