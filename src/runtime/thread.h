#pragma once

#include <functional>
#include <thread>

namespace einsmith::runtime {

/// Starts a detached thread that takes nothing from the one that happens to start it. It runs on
/// the process's CPUs, in the default floating-point mode, and leaves signals to the application's
/// threads. Throws what `std::thread` does.
std::thread::id start_thread(std::function<void()> work);

}  // namespace einsmith::runtime
