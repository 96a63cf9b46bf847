#pragma once

#include "gpu/driver.h"

namespace einsmith::gpu::cuda {

/// Throws if the driver is missing. There are no devices unless NVRTC loads for one of them.
Platform open_platform();

}  // namespace einsmith::gpu::cuda
