#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <vector>

#include "gpu/driver.h"

namespace einsmith::gpu {

/// Keeps freed device memory for reuse, since a driver waits for the device when it frees any. It
/// holds at most an eighth of the device's memory.
class BlockPool {
 public:
  struct Block {
    void* data = nullptr;
    std::size_t bytes = 0;
  };

  explicit BlockPool(Driver& driver) : driver_(driver) {}

  /// For work that comes to the stream from now on. Its data is null if there is not that much.
  Block take(std::size_t bytes, Stream stream);
  /// Work that the stream holds may still use it.
  void give_back(Block block, Stream stream) noexcept;
  /// The stream has finished all that it held.
  void note_idle(Stream stream);

 private:
  struct Kept {
    Block block;
    std::optional<Stream> user;
  };

  std::optional<Kept> find(std::size_t bytes, Stream stream);
  /// Frees the oldest until it holds no more than that.
  void shrink_to(std::size_t bytes) noexcept;

  Driver& driver_;
  std::mutex mutex_;
  std::vector<Kept> kept_;  // the oldest first
  std::size_t kept_bytes_ = 0;
};

}  // namespace einsmith::gpu
