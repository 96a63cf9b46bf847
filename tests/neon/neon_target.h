#pragma once

#include "cpu/target.h"

namespace einsmith::testing {

/// The NEON target on another CPU. Its kernels run in VIXL's simulator, which is slow, and throw if
/// they break the calling convention.
const cpu::Target& simulated_neon();

}  // namespace einsmith::testing
