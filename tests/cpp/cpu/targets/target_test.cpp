#include <einsmith/error.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "cpu/cache_sizes.h"
#include "cpu/self_check.h"
#include "cpu/targets/harness.h"

namespace einsmith::testing {
namespace {

using ::testing::ExitedWithCode;
using ::testing::HasSubstr;

TEST(Targets, ThePortableOnesAreAlwaysAvailableAndComeLast) {
  const auto available = cpu::available_targets();
  ASSERT_GE(available.size(), 3);
  for (const auto& [from_end, lanes] : {std::pair(1, 4), {2, 8}, {3, 16}}) {
    const cpu::Target* target = available[available.size() - from_end];
    EXPECT_EQ(target, cpu::find_target("portable" + std::to_string(lanes)));
    EXPECT_EQ(target->vector_bytes, 4 * lanes);
  }
  EXPECT_EQ(cpu::find_target("portable"), cpu::find_target("portable16"));
  EXPECT_EQ(cpu::find_target("portable3"), nullptr);
}

/// For a child process, since the choice is made once.
[[noreturn]] void print_default_target(const char* setting) {
  setenv("EINSMITH_TARGET", setting, 1);
  try {
    const std::string_view name = cpu::default_target().name;
    std::cerr << "uses " << name << '.';
  } catch (const Error& error) {
    std::cerr << error.what();
    std::_Exit(error.code() == ErrorCode::unsupported ? 1 : 2);
  }
  std::_Exit(0);
}

TEST(Targets, TheEnvironmentChoosesTheDefault) {
  const std::string fastest(cpu::available_targets().front()->name);
  EXPECT_EXIT(print_default_target(""), ExitedWithCode(0), HasSubstr("uses " + fastest + "."));
  EXPECT_EXIT(print_default_target("portable8"), ExitedWithCode(0), HasSubstr("uses portable8."));
  EXPECT_EXIT(print_default_target(" Portable\r\n"), ExitedWithCode(0),
              HasSubstr("uses portable16."));
  EXPECT_EXIT(print_default_target("avx9000"), ExitedWithCode(1),
              "EINSMITH_TARGET is 'avx9000'.*choose one of " + fastest);
  if (fastest != "avx512" && cpu::find_target("avx512") != nullptr) {
    EXPECT_EXIT(print_default_target("avx512"), ExitedWithCode(1), "this host cannot run");
  }
}

/// What the self-check prints about a target with this compiler, which it must reject.
std::string warning_about(decltype(cpu::Target::compile) compile) {
  cpu::Target target = *cpu::find_target("portable8");
  target.name = "faulty";
  target.compile = compile;
  ::testing::internal::CaptureStderr();
  const bool passed = cpu::passes_self_check(target);
  std::string warning = ::testing::internal::GetCapturedStderr();
  EXPECT_FALSE(passed);
  return warning;
}

TEST(SelfCheck, RejectsWrongResultsWithAWarning) {
  const auto forgets_to_add = [](ir::Function function) {
    for (ir::Instruction& instruction : function.code) {
      if (instruction.opcode == ir::Opcode::multiply_add) instruction.opcode = ir::Opcode::multiply;
    }
    return cpu::find_target("portable8")->compile(std::move(function));
  };
  EXPECT_THAT(warning_about(forgets_to_add), HasSubstr("faulty target failed its self-check"));
}

TEST(SelfCheck, RejectsACompilerThatThrows) {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is given
  const auto throws = [](ir::Function) -> std::shared_ptr<const cpu::Kernel> {
    throw std::runtime_error("bad encoding");
  };
  EXPECT_THAT(warning_about(throws), HasSubstr("bad encoding"));
}

TEST(CacheSizes, AreThoseOfTheDataCachesListed) {
  std::string folder = ::testing::TempDir() + "einsmith-caches-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  int index = 0;
  for (const auto& [level, type, size] : {std::tuple(1, "Data", "48K"),
                                          {1, "Instruction", "32K"},
                                          {2, "Unified", "1280K"},
                                          {3, "Unified", "30720K"},
                                          {4, "Unified", "131072K"}}) {
    const std::string cache = folder + "/index" + std::to_string(index++);
    std::filesystem::create_directory(cache);
    std::ofstream(cache + "/level") << level << '\n';
    std::ofstream(cache + "/type") << type << '\n';
    std::ofstream(cache + "/size") << size << '\n';
  }
  const cpu::CacheSizes listed = cpu::read_cache_sizes(folder);
  std::filesystem::remove_all(folder);
  EXPECT_EQ(listed.l1, 48 * 1024);
  EXPECT_EQ(listed.l2, 1280 * 1024);
  EXPECT_EQ(listed.l3, 30720 * 1024);

  const cpu::CacheSizes unlisted = cpu::read_cache_sizes(folder);
  EXPECT_GE(unlisted.l1, 8 * 1024);
  EXPECT_GE(unlisted.l2, unlisted.l1);
  EXPECT_GE(unlisted.l3, unlisted.l2);
}

}  // namespace
}  // namespace einsmith::testing
