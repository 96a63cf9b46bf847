#pragma once

#include <memory>

#include "cpu/ir/function.h"
#include "cpu/target.h"

namespace einsmith::cpu::x86 {

/// Whether the CPU has the instructions, and the operating system saves their registers.
bool host_runs_avx2();
bool host_runs_avx512();

bool host_is_intel();

/// AVX-VNNI for vectors of 32 bytes, and AVX-512 VNNI for those of 64.
bool host_has_vnni(int vector_bytes);

/// Whether it has AVX-512 BF16, and its dot product is no slower than two multiply-adds.
bool host_gains_by_bf16_pairs();

/// AVX2 and FMA for vectors of 32 bytes; AVX-512 F, BW, DQ and VL for vectors of 64. If the host
/// refuses executable memory, the kernel is interpreted.
std::shared_ptr<const Kernel> compile(ir::Function function);
std::shared_ptr<const Kernel> compile_with_vnni(ir::Function function);

}  // namespace einsmith::cpu::x86
