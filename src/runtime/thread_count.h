#pragma once

namespace einsmith::runtime {

constexpr int kMaxThreads = 1024;

/// EINSMITH_NUM_THREADS, else OMP_NUM_THREADS, else the usable CPUs. Throws if the first is set to
/// anything but a count; the second is shared with other libraries, so a bad one is passed over.
int default_thread_count();

}  // namespace einsmith::runtime
