#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <span>

#include "cpu/steps/step_cases.h"

namespace einsmith::testing {
namespace {

// Describing a small step gives it its own code at once, as many calls would.
TEST(SameBits, BeforeAndAfterASmallStepGetsItsOwnCode) {
  for (const cpu::Target* target : cpu::available_targets()) {
    for (int seed = 0; seed < 700; ++seed) {
      const planner::Step step = random_step(seed, seed % 2 == 0 ? 500 : 8000);
      const auto compiled = cpu::Backend(*target, 1).compile(step);
      const std::string first = run_on_fractions(step, *compiled, 0);
      const std::string description = compiled->describe();
      ASSERT_TRUE(first == run_on_fractions(step, *compiled, 0))
          << target->name << ", seed " << seed << '\n'
          << to_string(step) << '\n'
          << description;
    }
  }
}

TEST(SameBits, AtAnyAlignmentAndInEveryCall) {
  cpu::Target target = cpu::default_target();
  target.l2_bytes = 16384;
  target.l3_bytes = 1024;
  for (int seed = 0; seed < 150; ++seed) {
    const planner::Step step = random_step(seed, 300'000);
    const auto compiled =
        cpu::Backend(target, 5, static_cast<cpu::Strategy>(seed % 4)).compile(step);
    const std::string aligned = run_on_fractions(step, *compiled, 0);
    for (const int shift : {0, 1, 16}) {
      ASSERT_TRUE(aligned == run_on_fractions(step, *compiled, shift))
          << "seed " << seed << ", shift " << shift;
    }
  }
}

TEST(SameBits, InEveryScheduleOfASumThatKeepsItsOrder) {
  cpu::Target target = cpu::default_target();
  target.l2_bytes = 16384;
  for (int seed = 0; seed < 200; ++seed) {
    planner::Step step = random_step(seed, 100'000);
    const auto reduced = std::span(step.extents).subspan(step.kept);
    step.keeps_order = true;
    if (std::accumulate(reduced.begin(), reduced.end(), 1.0, std::multiplies<>()) >
        planner::kMostOrderedTerms)
      continue;
    const std::string first = run_on_fractions(step, *cpu::Backend(target, 1).compile(step), 0);
    for (int strategy = 0; strategy < 4; ++strategy) {
      const auto compiled =
          cpu::Backend(target, 5, static_cast<cpu::Strategy>(strategy)).compile(step);
      ASSERT_TRUE(first == run_on_fractions(step, *compiled, 0)) << "seed " << seed << '\n'
                                                                 << to_string(step) << '\n'
                                                                 << compiled->describe();
    }
  }
}

}  // namespace
}  // namespace einsmith::testing
