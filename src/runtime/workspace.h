#pragma once

#include <cstddef>
#include <memory>

namespace einsmith::runtime {

/// Uninitialised memory for the length of one call, aligned to a cache line. Each thread keeps its
/// largest small block, so a repeated small call allocates nothing. Calls may nest.
class Workspace {
 public:
  static constexpr std::size_t kLargestKept = std::size_t{1} << 20;

  /// Throws `Error` if there is not that much.
  explicit Workspace(std::size_t bytes) {
    if (bytes > 0) acquire(bytes);
  }
  ~Workspace() {
    if (kept_bytes_ > 0) hand_back();
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Null if no bytes were asked for.
  [[nodiscard]] std::byte* data() const { return memory_.get(); }

 private:
  void acquire(std::size_t bytes);
  void hand_back() noexcept;

  std::shared_ptr<std::byte> memory_;
  std::size_t kept_bytes_ = 0;  // the block's size, if it is one to keep
};

}  // namespace einsmith::runtime
