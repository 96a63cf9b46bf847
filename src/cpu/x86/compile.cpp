#include "cpu/x86/compile.h"

#include <cpuid.h>

#include <utility>

#include "cpu/executable.h"
#include "cpu/portable/interpreter.h"
#include "cpu/x86/fold_loads.h"
#include "cpu/x86/lower.h"

namespace einsmith::cpu::x86 {

namespace {

// Clang's builtin does not know it.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

std::shared_ptr<const Kernel> compile_for(ir::Function function, bool has_vnni) {
  auto kernel = make_executable(lower(fold_loads(function), has_vnni));
  return kernel != nullptr ? kernel : portable::compile(std::move(function));
}

}  // namespace

// The builtin asks the operating system too, through XGETBV.
bool host_runs_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
}

bool host_runs_avx512() {
  return host_runs_avx2() && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}

bool host_is_intel() {
  __builtin_cpu_init();
  return __builtin_cpu_is("intel");
}

bool host_has_vnni(int vector_bytes) {
  if (vector_bytes == 64) return host_runs_avx512() && __builtin_cpu_supports("avx512vnni");
  constexpr unsigned kAvxVnni = 1U << 4;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return host_runs_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 &&
         (eax & kAvxVnni) != 0;
}

// On the Xeons that have AMX, the instruction takes over twice the time of a multiply-add.
bool host_gains_by_bf16_pairs() {
  constexpr unsigned kAmxBf16 = 1U << 22;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return host_runs_avx512() && __builtin_cpu_supports("avx512bf16") &&
         __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (edx & kAmxBf16) == 0;
}

std::shared_ptr<const Kernel> compile(ir::Function function) {
  return compile_for(std::move(function), /*has_vnni=*/false);
}

std::shared_ptr<const Kernel> compile_with_vnni(ir::Function function) {
  return compile_for(std::move(function), /*has_vnni=*/true);
}

}  // namespace einsmith::cpu::x86
