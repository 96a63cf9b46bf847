#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>
#include <set>
#include <string>

#include "cpu/steps/step_cases.h"

#ifdef EINSMITH_SIMULATED_NEON
#include "neon_target.h"
#endif

namespace einsmith::testing {
namespace {

using cpu::Strategy;

class RandomSteps : public ::testing::TestWithParam<const cpu::Target*> {};

/// EINSMITH_TEST_SEEDS asks for a longer run.
int seeds() {
  const char* text = std::getenv("EINSMITH_TEST_SEEDS");
  if (text != nullptr) return std::stoi(text);
  return std::getenv("EINSMITH_TEST_BRIEFLY") != nullptr ? 400 : 1500;
}

void compare_with_plain_loops(const cpu::Target& real_target,
                              planner::Step (*make_step)(std::uint64_t, std::int64_t)) {
  std::set<std::string> untried = {"packed", "in place", "lanes",   "loops",    "left",   "right",
                                   "output", "parts",    "threads", "streamed", "drained"};
  for (int seed = 0; seed < seeds(); ++seed) {
    cpu::Target target = on_family(real_target, kFamilies[seed % 17 % kFamilies.size()]);
    // Tiny caches give small steps the many boxes that large ones have.
    if (seed % 3 != 0) {
      target.l1_bytes = 512;
      target.l2_bytes = seed % 3 == 1 ? 4096 : 16384;
      target.l3_bytes = seed % 2 == 0 ? 1024 : 32768;
    }
    std::optional<Strategy> forced;
    if (seed % 5 < 4) forced = static_cast<Strategy>(seed % 5);
    const int threads = seed % 4 == 0 ? 1 : seed % 7 == 0 ? 64 : 3;
    const planner::Step step = make_step(seed, seed % 11 == 0 ? 400'000 : 20'000);
    const auto compiled =
        cpu::Backend(target, threads, forced, seed % 13 < 4 ? seed % 13 : 0).compile(step);
    ASSERT_EQ(find_difference(step, *compiled), "") << "seed " << seed;

    // This gives a small step its own code.
    const std::string description = compiled->describe();
    if (!forced) {
      ASSERT_EQ(find_difference(step, *compiled), "") << "seed " << seed;
    }
    std::erase_if(untried, [&](const std::string& word) {
      return description.find(word) != std::string::npos;
    });
  }
  EXPECT_EQ(untried, std::set<std::string>()) << "these ways to run a step were never tried";
}

TEST_P(RandomSteps, EqualPlainLoops) { compare_with_plain_loops(*GetParam(), random_step); }

TEST_P(RandomSteps, EqualPlainLoopsWhenFused) {
  compare_with_plain_loops(*GetParam(), random_fused_step);
}

// The portable targets can multiply pairs too, so every host tests the logic.
TEST_P(RandomSteps, OfBf16EqualPlainLoopsInPairs) {
  cpu::Target target = on_family(*GetParam(), cpu::Family::zen);
  if (!target.multiplies_pairs && !target.language.empty()) GTEST_SKIP();
  target.multiplies_pairs = true;
  int seed = 0;
  for (const char* text : {"ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "ik,k->i", "kil,jlk->ij"}) {
    for (const std::int64_t terms : {2, 7, 38, 300}) {
      planner::Step step =
          dense_step(text, {{'i', 21}, {'j', 35}, {'k', terms}, {'l', 3}}, DType::f32);
      for (planner::Access& input : step.inputs) {
        input.dtype = DType::bf16;
        input.expression = core::Expression::identity(DType::bf16).as(DType::f32);
      }
      for (const Strategy strategy : {Strategy::packed, Strategy::in_place, Strategy::loops}) {
        if (++seed % 4 == 0) {
          for (std::int64_t& stride : step.inputs[0].strides) stride = -stride;
        }
        const auto compiled = cpu::Backend(target, 2, strategy).compile(step);
        EXPECT_EQ(compiled->describe().ends_with("in pairs"), terms % 2 == 0);
        ASSERT_EQ(find_difference(step, *compiled), "") << text << ", " << terms << " terms";
      }
    }
  }
}

#ifdef EINSMITH_SIMULATED_NEON
// Few and small, for the simulator's sake.
TEST(SimulatedNeon, StepsEqualPlainLoops) {
  const cpu::Target target = on_family(simulated_neon(), cpu::Family::zen);
  for (int seed = 0; seed < seeds() / 5; ++seed) {
    const planner::Step step = (seed % 2 == 0 ? random_step : random_fused_step)(seed, 3000);
    const auto compiled =
        cpu::Backend(target, 1, static_cast<Strategy>(seed / 2 % 4)).compile(step);
    ASSERT_EQ(find_difference(step, *compiled), "") << "seed " << seed;
  }
}
#endif

INSTANTIATE_TEST_SUITE_P(Targets, RandomSteps, ::testing::ValuesIn(cpu::available_targets()),
                         [](const auto& info) { return std::string(info.param->name); });

}  // namespace
}  // namespace einsmith::testing
