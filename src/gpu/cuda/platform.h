#pragma once

#include "gpu/driver.h"

namespace einsmith::gpu::cuda {

/// Throws if the driver or NVRTC is missing.
Platform open_platform();

}  // namespace einsmith::gpu::cuda
