#pragma once

#include <einsmith/dtype.h>

#include <cstddef>

namespace einsmith::cpu::portable {

/// Does `Opcode::convert` on vectors of `vector_bytes`, which may be the same one.
using Converter = void (*)(std::byte* result, const std::byte* input, int vector_bytes);

Converter find_converter(DType type, DType source);

}  // namespace einsmith::cpu::portable
