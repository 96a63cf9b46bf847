#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "cpu/resizable_step.h"
#include "cpu/steps/step_cases.h"

#ifdef EINSMITH_SIMULATED_NEON
#include "neon_target.h"
#endif

namespace einsmith::testing {
namespace {

using cpu::Strategy;

/// EINSMITH_TEST_SEEDS asks for a longer run.
int seeds() {
  const char* text = std::getenv("EINSMITH_TEST_SEEDS");
  if (text != nullptr) return std::stoi(text);
  return std::getenv("EINSMITH_TEST_BRIEFLY") != nullptr ? 400 : 1500;
}

/// Under an emulator the interpreter would take too long, and it is the same code on every CPU.
std::vector<const cpu::Target*> tested_targets() {
  std::vector<const cpu::Target*> targets = cpu::available_targets();
  if (std::getenv("EINSMITH_TEST_EMULATED") != nullptr) targets.resize(1);
  return targets;
}

std::optional<Strategy> strategy_for(int seed) {
  return seed % 5 < 4 ? std::optional(static_cast<Strategy>(seed % 5)) : std::nullopt;
}

/// Changes the target's costs and caches, and gives a thread count.
int vary_machine(int seed, cpu::Target& target) {
  target = on_family(target, kFamilies[seed % 17 % kFamilies.size()]);
  // Tiny caches give small steps the many blocks that large ones have.
  if (seed % 3 != 0) {
    target.l1_bytes = 512;
    target.l2_bytes = seed % 3 == 1 ? 4096 : 16384;
    target.l3_bytes = seed % 2 == 0 ? 1024 : 32768;
  }
  return seed % 4 == 0 ? 1 : seed % 7 == 0 ? 64 : 3;
}

cpu::Backend backend_for(int seed, cpu::Target& target) {
  const int threads = vary_machine(seed, target);
  return cpu::Backend(target, threads, strategy_for(seed), seed % 13 < 4 ? seed % 13 : 0);
}

void compare_with_plain_loops(planner::Step (*make_step)(std::uint64_t, std::int64_t)) {
  std::map<const cpu::Target*, std::set<std::string>> untried;
  for (const cpu::Target* target : tested_targets()) {
    untried[target] = {"packed",
                       "in place",
                       "lanes",
                       "loops",
                       "left",
                       "right",
                       "output",
                       "parts",
                       "threads",
                       "non-temporal stores",
                       "non-temporal copy"};
  }
  for (int seed = 0; seed < seeds(); ++seed) {
    const planner::Step step = make_step(seed, seed % 11 == 0 ? 400'000 : 20'000);
    const PlainLoops plain(step);
    for (auto& [real_target, words] : untried) {
      SCOPED_TRACE(::testing::Message() << real_target->name << ", seed " << seed);
      cpu::Target target = *real_target;
      const auto compiled = backend_for(seed, target).compile(step);
      ASSERT_EQ(plain.find_difference(*compiled), "");
      // This gives a small step its own code.
      const std::string description = compiled->describe();
      if (!strategy_for(seed)) {
        ASSERT_EQ(plain.find_difference(*compiled), "");
      }
      std::erase_if(words, [&](const std::string& word) {
        return description.find(word) != std::string::npos;
      });
    }
  }
  for (const auto& [target, words] : untried) {
    EXPECT_EQ(words, std::set<std::string>()) << "these ways were never tried on " << target->name;
  }
}

TEST(RandomSteps, EqualPlainLoops) { compare_with_plain_loops(random_step); }

TEST(RandomSteps, EqualPlainLoopsWhenFused) { compare_with_plain_loops(random_fused_step); }

/// A small step starts on scalars, moves to the kernels of its range of sizes once many calls have
/// paid for them, and at last gets its own. A larger one starts at the second stage.
void compare_stages(const planner::Step& step, const PlainLoops& plain,
                    const cpu::ResizableStep& resizable) {
  constexpr int kCallsThatRepay = 300;
  std::vector<std::int64_t> strides;
  std::vector<const planner::Access*> arrays = arrays_of(step);
  arrays.push_back(&step.output);
  for (const planner::Access* array : arrays)
    strides.insert(strides.end(), array->strides.begin(), array->strides.end());
  auto bound = resizable.bind(step.extents, strides);
  const std::string bits = run_on_fractions(step, *bound, 0);
  std::int64_t points = 1;
  for (const std::int64_t extent : step.extents) points *= extent;
  for (std::int64_t n = 0; points > 512 && n < kCallsThatRepay * 512 / points; ++n)
    bound = resizable.bind(step.extents, strides);
  ASSERT_EQ(plain.find_difference(*bound), "");
  ASSERT_TRUE(run_on_fractions(step, *bound, 0) == bits) << to_string(step);
  static_cast<void>(bound->describe());
  ASSERT_TRUE(run_on_fractions(step, *bound, 0) == bits) << to_string(step);
}

TEST(RandomSteps, EqualPlainLoopsAndKeepTheirBitsOnKernelsThatSizesShare) {
  for (int seed = 0; seed < seeds() / 2 && !HasFatalFailure(); ++seed) {
    const planner::Step step =
        (seed % 2 == 0 ? random_step : random_fused_step)(seed, seed % 5 == 0 ? 300'000 : 20'000);
    if (std::ranges::count(step.extents, 0) > 0) continue;
    const PlainLoops plain(step);
    for (const cpu::Target* real_target : tested_targets()) {
      if (real_target->language.empty() && seed % 3 != real_target->vector_bytes / 32) continue;
      SCOPED_TRACE(::testing::Message() << real_target->name << ", seed " << seed);
      cpu::Target target = *real_target;
      const int threads = vary_machine(seed, target);
      compare_stages(step, plain, cpu::ResizableStep(step, target, threads));
    }
  }
}

// The portable targets can multiply pairs too, so every host tests the logic.
TEST(RandomSteps, OfBf16EqualPlainLoopsInPairs) {
  std::vector<cpu::Target> targets;
  for (const cpu::Target* target : tested_targets()) {
    if (!target->dot_instructions.of_bf16 && !target->language.empty()) continue;
    targets.emplace_back(on_family(*target, &cpu::kZenCosts)).dot_instructions.of_bf16 = true;
  }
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
        const PlainLoops plain(step);
        for (const cpu::Target& target : targets) {
          const auto compiled = cpu::Backend(target, 2, strategy).compile(step);
          EXPECT_EQ(compiled->describe().ends_with("in pairs"), terms % 2 == 0);
          ASSERT_EQ(plain.find_difference(*compiled), "")
              << target.name << ", " << text << ", " << terms << " terms";
        }
      }
    }
  }
}

/// Each target as it is, the interpreter with the dot instructions of VNNI and of NEON, and NEON's.
std::vector<cpu::Target> targets_with_dot_instructions() {
  std::vector<cpu::Target> targets;
  for (const cpu::Target* target : tested_targets()) {
    if (!target->language.empty()) targets.push_back(*target);
    if (target->name == "portable16")
      targets.emplace_back(*target).dot_instructions = {.of_i16 = true, .of_mixed_bytes = true};
    if (target->name == "portable4")
      targets.emplace_back(*target).dot_instructions = {.of_signed_bytes = true};
  }
#ifdef EINSMITH_SIMULATED_NEON
  targets.emplace_back(simulated_neon()).dot_instructions = {.of_signed_bytes = true};
#endif
  return targets;
}

TEST(RandomSteps, OfNarrowIntegersEqualPlainLoopsOnDotInstructions) {
  using enum DType;
  const std::vector<cpu::Target> targets = targets_with_dot_instructions();
  int seed = 0;
  for (const char* text : {"ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "ik,k->i", "kil,jlk->ij"}) {
    for (const std::array dtypes : {std::array{i8, i8, i32},
                                    {u8, i8, i32},
                                    {i8, u8, i64},
                                    {u8, u8, u32},
                                    {i16, i8, i32},
                                    {i8, i8, i8},
                                    {u16, u16, u16}}) {
      for (const std::int64_t terms : {4, 7, 38, 72}) {
        planner::Step step =
            dense_step(text, {{'i', 13}, {'j', 19}, {'k', terms}, {'l', 3}}, dtypes[2]);
        for (const int n : {0, 1}) {
          step.inputs[n].dtype = dtypes[n];
          step.inputs[n].expression = core::Expression::identity(dtypes[n]).as(dtypes[2]);
        }
        const auto strategy =
            std::array{Strategy::packed, Strategy::in_place, Strategy::loops}[++seed % 3];
        if (seed % 5 == 0) {
          for (std::int64_t& stride : step.inputs[0].strides) stride = -stride;
        }
        const PlainLoops plain(step);
        for (const cpu::Target& target : targets) {
          const auto compiled = cpu::Backend(target, 2, strategy).compile(step);
          const std::string way = compiled->describe();
          if (target.dot_instructions.of_i16 && terms % 2 == 0) {
            EXPECT_TRUE(way.ends_with("in pairs") || way.ends_with("in fours")) << way;
          }
          const cpu::DotInstructions& has = target.dot_instructions;
          if ((has.of_signed_bytes || has.of_mixed_bytes) && dtypes[0] == i8 && dtypes[1] == i8 &&
              terms == 72 && std::string_view(text) == "ik,jk->ij") {
            EXPECT_TRUE(way.ends_with("in fours")) << way;
          }
          ASSERT_EQ(plain.find_difference(*compiled), "")
              << target.name << ", seed " << seed << ", " << way;
        }
      }
    }
  }
}

#ifdef EINSMITH_SIMULATED_NEON
// Few and small, for the simulator's sake.
TEST(SimulatedNeon, StepsEqualPlainLoops) {
  const cpu::Target target = on_family(simulated_neon(), &cpu::kZenCosts);
  for (int seed = 0; seed < seeds() / 5; ++seed) {
    const planner::Step step = (seed % 2 == 0 ? random_step : random_fused_step)(seed, 3000);
    const auto compiled =
        cpu::Backend(target, 1, static_cast<Strategy>(seed / 2 % 4)).compile(step);
    ASSERT_EQ(find_difference(step, *compiled), "") << "seed " << seed;
  }
}
#endif

}  // namespace
}  // namespace einsmith::testing
