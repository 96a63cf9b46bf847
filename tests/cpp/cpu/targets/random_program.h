#pragma once

#include <cstdint>

#include "cpu/ir/function.h"
#include "cpu/targets/plain_loops.h"

namespace einsmith::testing {

/// A kernel whose only argument points to a copy of `before`, which it must turn into `after`.
struct RandomProgram {
  cpu::ir::Function function;
  Bytes before;
  Bytes after;
};

/// Nested loops and branches over every kind of instruction. Some seeds have few live values, and
/// others far more than any CPU has registers.
RandomProgram random_program(std::uint64_t seed, int vector_bytes);

}  // namespace einsmith::testing
