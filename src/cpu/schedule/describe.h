#pragma once

#include <string>

#include "cpu/kernels/nest.h"
#include "cpu/schedule/schedule.h"

namespace einsmith::cpu {

/// One line for people, such as "packed: tile 16x6x4, box 256x510x256 of 2048x2048x2048, ...".
std::string describe_schedule(const Schedule& schedule, const Nest& compute);

}  // namespace einsmith::cpu
