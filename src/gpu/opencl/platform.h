#pragma once

#include "gpu/driver.h"

namespace einsmith::gpu::opencl {

/// The devices of all of OpenCL's platforms, with CPUs last. Throws if the loader is missing.
Platform open_platform();

}  // namespace einsmith::gpu::opencl
