#pragma once

namespace einsmith::runtime {

/// Asks this thread's `InterruptScope`, if it has one and its turn has come, whether to stop.
/// Otherwise it costs some nanoseconds. Passes on what the hook throws.
[[nodiscard]] bool interrupt_requested();

[[noreturn]] void throw_interrupted();

inline void check_interrupt() {
  if (interrupt_requested()) throw_interrupted();
}

}  // namespace einsmith::runtime
