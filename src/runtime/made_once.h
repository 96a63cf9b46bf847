#pragma once

#include <atomic>
#include <memory>

#include "runtime/float_mode.h"

namespace einsmith::runtime {

/// The value that the lambda `make` gave first. Unlike a local static it takes no lock, which a
/// child could inherit if another thread forks meanwhile, and it is never destroyed, since other
/// threads may still be calling at exit. Threads that come together may each call `make`.
template <class Make>
auto& made_once(Make make) {
  using Value = decltype(make());
  static constinit std::atomic<Value*> slot = nullptr;
  Value* value = slot.load(std::memory_order_acquire);
  if (value != nullptr) [[likely]]
    return *value;
  const DefaultFloatMode mode;
  std::unique_ptr<Value> fresh(new Value(make()));  // it need not be movable
  return slot.compare_exchange_strong(value, fresh.get()) ? *fresh.release() : *value;
}

}  // namespace einsmith::runtime
