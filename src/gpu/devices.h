#pragma once

// The devices that the process can use. Each kind's libraries are loaded when it is first wanted.

#include <einsmith/device.h>

#include <memory>
#include <string>
#include <vector>

#include "gpu/context.h"

namespace einsmith::gpu {

struct DevicesOfKind {
  std::vector<std::unique_ptr<Context>> contexts;
  std::vector<std::string> missing;
};

/// The kind must not be the CPU.
const DevicesOfKind& devices_of(Device::Kind kind);

/// Throws `ErrorCode::unsupported`, with what is missing, if there is no such device.
Context& context_of(Device device);

/// Null for the host's memory. It loads nothing, and so knows only the kinds that are in use.
Context* owner_of(const void* address);

}  // namespace einsmith::gpu
