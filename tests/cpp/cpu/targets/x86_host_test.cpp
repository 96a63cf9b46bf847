#ifdef EINSMITH_X86

#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

#include "cpu/targets/harness.h"
#include "cpu/targets/random_program.h"
#include "cpu/x86/compile.h"
#include "support/forbid_protection.h"

namespace einsmith::testing {
namespace {

/// Such as "r-xp"; empty if nothing is mapped there.
std::string protection_at(const void* address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::string protection;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> protection;
    if (reinterpret_cast<std::uintptr_t>(address) - start < end - start) return protection;
  }
  return "";
}

TEST(X86Host, TheTargetsAvailableAreThoseThatLinuxListsTheFlagsFor) {
  std::set<std::string> words;
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string text; cpuinfo >> text;) words.insert(text);
  const bool avx2 = words.contains("avx2") && words.contains("fma");
  const bool avx512 = avx2 && words.contains("avx512f") && words.contains("avx512bw") &&
                      words.contains("avx512dq") && words.contains("avx512vl");
  const auto available = cpu::available_targets();
  EXPECT_EQ(available.front()->name, avx512 ? "avx512" : avx2 ? "avx2" : "portable16");
  EXPECT_EQ(available.size(), 3 + avx2 + avx512);
}

TEST(X86Host, CodeIsNotWritableAndIsFreedWithItsKernel) {
  auto kernel = cpu::x86::compile(random_program(0, 32).function);
  const void* code = kernel->machine_code().data();
  EXPECT_EQ(protection_at(code), "r-xp");
  kernel.reset();
  EXPECT_NE(protection_at(code), "r-xp");
}

TEST(X86Host, NeedsNoPageThatIsWritableAndExecutable) {
  const auto generates_code = [] {
    forbid_protection(PROT_WRITE | PROT_EXEC);
    return !cpu::x86::compile(random_program(0, 32).function)->machine_code().empty();
  };
  EXPECT_EXIT(std::_Exit(generates_code() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(X86Host, InterpretsWhereExecutableMemoryIsForbidden) {
  const auto falls_back = [] {
    forbid_protection(PROT_EXEC);
    RandomProgram program = random_program(0, 32);
    const auto kernel = cpu::x86::compile(std::move(program.function));
    const std::int64_t argument = word(program.before.data());
    kernel->run(&argument);
    return program.before == program.after && kernel->machine_code().empty();
  };
  EXPECT_EXIT(std::_Exit(falls_back() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace einsmith::testing

#endif
