#pragma once

// BLAS routines as index programs, for a device that has no BLAS of its own.

#include "blas/device/on_device.h"

namespace einsmith::blas {

/// Throws `ErrorCode::unsupported` unless the routine is one of those.
void check_has_program(const DeviceCall& call);

void run_as_program(const DeviceCall& call, void* result);

}  // namespace einsmith::blas
