#pragma once

#include <cstddef>
#include <memory>

#include "runtime/mapping.h"

namespace einsmith::runtime {

/// Throws `Error` if this process could never hold that much, whatever it frees.
void require_memory(std::size_t bytes);

/// Uninitialised memory, aligned to a cache line, and on huge pages if large. Some large blocks are
/// kept for reuse once freed. Throws `Error` if there is not that much.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// The same for memory that is soon freed. More of it is kept for reuse, since `malloc` would give
/// it back to the system, and each call would then meet page faults.
std::shared_ptr<std::byte> allocate_temporary(std::size_t bytes);

/// This thread's packing buffer, aligned to a page, and on huge pages where the system has them.
/// It is valid until this thread's next call, and freed when the thread ends.
std::byte* thread_scratch(std::size_t bytes);

/// While it lives, `thread_scratch` on this thread leaves the present buffer alone. This is for
/// calls made from the middle of another.
class ScratchSetAside {
 public:
  ScratchSetAside();
  ~ScratchSetAside();
  ScratchSetAside(const ScratchSetAside&) = delete;
  ScratchSetAside& operator=(const ScratchSetAside&) = delete;

 private:
  Mapping kept_;
};

}  // namespace einsmith::runtime
