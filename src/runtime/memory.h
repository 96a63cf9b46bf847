#pragma once

#include <cstddef>
#include <memory>

namespace einsmith::runtime {

/// Uninitialised memory, aligned to a cache line, and on huge pages if large.
/// Throws `Error` if there is not that much.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

/// This thread's packing buffer, aligned to a page, and on huge pages where the system has them.
/// It is valid until this thread's next call, and freed when the thread ends.
std::byte* thread_scratch(std::size_t bytes);

}  // namespace einsmith::runtime
