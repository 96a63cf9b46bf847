// Each runs in a new process, since it restricts or measures the whole of it.

#include <einsmith/einsmith.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "core/refusal.h"
#include "support/forbid_protection.h"

namespace einsmith::testing {
namespace {

class Host : public ::testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

#define EXPECT_IN_NEW_PROCESS(check, printed) \
  EXPECT_EXIT(std::exit((check)() && !HasFailure() ? 0 : 1), ::testing::ExitedWithCode(0), printed)

Tensor ones(const Dims& shape) {
  static constexpr double kOne = 1;
  Dims strides = shape;
  std::ranges::fill(strides, 0);
  return Tensor::borrow(&kOne, shape, strides);
}

TEST_F(Host, ThatForbidsExecutableMemoryGetsThePortableTargetAndOneWarning) {
  const auto check = [] {
    forbid_protection(PROT_EXEC);
    unsetenv("EINSMITH_TARGET");
    return einsum("ij,jk->", ones({40, 50}), ones({50, 60})).at<double>({}) == 120'000 &&
           info().target == "portable16";
  };
  EXPECT_IN_NEW_PROCESS(check, "^einsmith: warning: this host forbids executable memory[^\n]*\n$");
}

TEST_F(Host, MayExitDuringACall) {
  const auto check = [] {
    alarm(60);
    set_num_threads(3);
    std::thread([] {
      for (std::int64_t n = 300;; ++n) einsum("ij,jk,kl", ones({n, n}), ones({n, n}), ones({n, n}));
    }).detach();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return true;
  };
  EXPECT_IN_NEW_PROCESS(check, "");
}

// A sanitizer needs more address space than any cap leaves, and holds on to freed memory.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/// The size of the address space, and what is resident of it.
std::pair<long, long> bytes_in_use() {
  std::pair<long, long> pages;
  std::ifstream("/proc/self/statm") >> pages.first >> pages.second;
  return {pages.first * getpagesize(), pages.second * getpagesize()};
}

TEST_F(Host, WithLittleMemoryAndTimeRefusesWhatIsPastEachLimit) {
  const auto check = [] {
    set_num_threads(2);
    const rlim_t most_bytes = bytes_in_use().first + (400 << 20);
    const rlimit memory = {most_bytes, most_bytes};
    const rlimit seconds = {20, 20};
    if (setrlimit(RLIMIT_AS, &memory) != 0 || setrlimit(RLIMIT_CPU, &seconds) != 0) return false;
    const Tensor x = ones({2});
    std::string many = "i";
    for (int n = 0; n < 20'000; ++n) many += ",i";
    EXPECT_REFUSED(limit, "20000", einsum(many, std::vector(20'001, x)));
    EXPECT_REFUSED(limit, "4194304", einsum(std::string(5 << 20, ' '), x));
    EXPECT_REFUSED(limit, "4194304", Program(std::string(5 << 20, ' ')));
    EXPECT_REFUSED(limit, "256", Program(std::string("y = ").append(1 << 20, '(')));
    EXPECT_REFUSED(limit, "64", einsum(std::string("i->").append(65, 'i'), ones({1})));
    EXPECT_REFUSED(out_of_memory, "bytes", einsum("i,j", ones({1 << 24}), ones({1 << 24})));
    EXPECT_REFUSED(out_of_memory, "bytes", einsum("i,j", ones({1 << 14}), ones({1 << 13})));
    return einsum("i,i", x, x).at<double>({}) == 2;
  };
  EXPECT_IN_NEW_PROCESS(check, "");
}

// EINSMITH_TEST_CALLS asks for a longer run; there are a million shapes.
TEST_F(Host, KeepsItsMemoryFlatOverEverNewShapes) {
  const auto check = [] {
    const char* const asked = std::getenv("EINSMITH_TEST_CALLS");
    const long calls = asked != nullptr ? std::stol(asked) : 120'000;
    const Tensor memory = Tensor::zeros({32 * 32}, DType::f32);
    long at_a_third = 0;
    for (long call = 0; call < calls; ++call) {
      const long mixed = call * 611'953;  // odd, so no shape comes twice
      const auto matrix = [&](int n) {
        return memory.view({1 + (mixed >> 5 * n) % 32, 1 + (mixed >> 5 * (n + 1)) % 32}, {});
      };
      einsum("ij,jk,kl", matrix(0), matrix(1), matrix(2));
      if (call == calls / 3) at_a_third = bytes_in_use().second;
    }
    std::fprintf(stderr, "resident: %ld bytes, and then %ld\n", at_a_third, bytes_in_use().second);
    return bytes_in_use().second < at_a_third + (8 << 20);
  };
  EXPECT_IN_NEW_PROCESS(check, "");
}

#endif

}  // namespace
}  // namespace einsmith::testing
