#pragma once

#include <cstddef>
#include <string_view>

#include "blas/device/on_device.h"

namespace einsmith::blas {

/// How many of a routine's last arguments are a rotation's values, which may lie on either side.
constexpr std::size_t count_rotation_values(std::string_view routine) {
  return routine == "rotg" ? 4 : routine == "rotmg" ? 5 : routine == "rotm" ? 1 : 0;
}

/// Throws if cuBLAS is missing, or cannot take the call.
void check_cublas_call(const DeviceCall& call);

void run_in_cublas(const DeviceCall& call, void* result);

}  // namespace einsmith::blas
