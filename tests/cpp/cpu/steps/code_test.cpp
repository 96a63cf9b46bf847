#ifdef EINSMITH_X86

#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <tuple>

#include "core/dtype_traits.h"
#include "cpu/driver/blocked_step.h"
#include "cpu/steps/step_cases.h"
#include "cpu/x86/compile.h"
#include "support/disassembly.h"

namespace einsmith::testing {
namespace {

using cpu::Strategy;

/// The code of a step's kernels, whether or not this CPU can run it; the one that computes first.
std::vector<Listing> listings_of(const planner::Step& step, const char* name,
                                 const cpu::Costs* family, std::optional<Strategy> forced) {
  const cpu::Target target = on_family(*cpu::find_target(name), family);
  const cpu::Problem problem = cpu::simplify(step);
  const cpu::Schedule schedule = cpu::choose_schedule(problem, target, {1, forced});
  EXPECT_EQ(schedule.layout.strategy, forced.value_or(schedule.layout.strategy));
  const cpu::BlockedStep compiled(problem.formula, problem.origin, schedule, 0, target);
  std::vector<Listing> listings;
  for (const cpu::Kernel* kernel : compiled.kernels()) listings.push_back(disassemble(*kernel));
  return listings;
}

bool all_valid(const std::vector<Listing>& listings) {
  return std::ranges::all_of(listings, [](const Listing& listing) {
    return std::ranges::all_of(listing, &MachineInstruction::is_valid);
  });
}

class Products
    : public ::testing::TestWithParam<std::tuple<const char*, const cpu::Costs*, DType, Strategy>> {
};

TEST_P(Products, KeepTheirSumsInRegisters) {
  const auto [target, family, dtype, strategy] = GetParam();
  const planner::Step step =
      strategy == Strategy::lanes
          ? dense_step("ikb,kjb->ijb", {{'i', 37}, {'j', 41}, {'k', 43}, {'b', 19}}, dtype)
      : strategy == Strategy::loops
          ? dense_step("ik,k->i", {{'i', 101}, {'k', 211}}, dtype)
          : dense_step("ik,kj->ij", {{'i', 61}, {'j', 107}, {'k', 67}}, dtype);
  const std::vector<Listing> listings = listings_of(step, target, family, strategy);
  EXPECT_TRUE(all_valid(listings));

  const bool is_avx512 = std::string(target) == "avx512";
  int most_multiply_adds = 0;
  for (const Listing& loop : innermost_loops(listings.front())) {
    most_multiply_adds = std::max(most_multiply_adds, count_mnemonics(loop, "vfmadd"));
    for (const MachineInstruction& instruction : loop) {
      EXPECT_FALSE(instruction.touches_stack()) << instruction;
      if (instruction.mnemonic.starts_with("vfmadd")) {
        EXPECT_TRUE(instruction.mentions(is_avx512 ? "zmm" : "ymm")) << instruction;
      }
    }
  }
  EXPECT_GE(most_multiply_adds, strategy == Strategy::loops ? 8 : 24);
}

INSTANTIATE_TEST_SUITE_P(
    Code, Products,
    ::testing::Combine(::testing::Values("avx2", "avx512"), ::testing::ValuesIn(kFamilies),
                       ::testing::Values(DType::f32, DType::f64, DType::c64, DType::c128),
                       ::testing::Values(Strategy::packed, Strategy::in_place, Strategy::lanes,
                                         Strategy::loops)));

TEST(Bf16Products, UseTheDotInstructionWhereItIsFaster) {
  cpu::Target target = on_family(*cpu::find_target("avx512"), &cpu::kZenCosts);
  target.dot_instructions.of_bf16 = true;
  planner::Step step = dense_step("ik,kj->ij", {{'i', 256}, {'j', 256}, {'k', 256}}, DType::f32);
  for (planner::Access& input : step.inputs) {
    input.dtype = DType::bf16;
    input.expression = core::Expression::identity(DType::bf16).as(DType::f32);
  }
  const std::string code = cpu::Backend(target, 1).compile(step)->code().front();
  const Listing listing =
      disassemble(std::span(reinterpret_cast<const std::uint8_t*>(code.data()), code.size()));
  EXPECT_TRUE(all_valid({listing}));
  EXPECT_EQ(count_mnemonics(listing, "vfmadd"), 0);
  const Listing loop = innermost_loops(listing).front();
  EXPECT_GE(count_mnemonics(loop, "vdpbf16ps"), 24);
  EXPECT_TRUE(std::ranges::none_of(loop, &MachineInstruction::touches_stack));
}

TEST(ByteProducts, UseVnniWhereTheTargetHasIt) {
  for (const char* name : {"avx2", "avx512"}) {
    for (const auto& [dtype, mnemonic] :
         {std::pair(DType::i8, "vpdpbusd"), {DType::i16, "vpdpwssd"}}) {
      cpu::Target target = on_family(*cpu::find_target(name), &cpu::kZenCosts);
      target.compile = cpu::x86::compile_with_vnni;
      target.dot_instructions = {.of_i16 = true, .of_mixed_bytes = true};
      planner::Step step =
          dense_step("ik,jk->ij", {{'i', 256}, {'j', 256}, {'k', 512}}, DType::i32);
      for (planner::Access& input : step.inputs) {
        input.dtype = dtype;
        input.expression = core::Expression::identity(dtype).as(DType::i32);
      }
      const std::string code = cpu::Backend(target, 1).compile(step)->code().front();
      const Listing listing =
          disassemble(std::span(reinterpret_cast<const std::uint8_t*>(code.data()), code.size()));
      EXPECT_TRUE(all_valid({listing}));
      const Listing loop = innermost_loops(listing).front();
      EXPECT_GE(count_mnemonics(loop, mnemonic), 12) << name;
      EXPECT_TRUE(std::ranges::none_of(loop, &MachineInstruction::touches_stack));
    }
  }
}

class Listings : public ::testing::TestWithParam<const cpu::Costs*> {};

TEST_P(Listings, MaskTheirEdgesOnAvx512) {
  for (const DType dtype : {DType::f32, DType::f64, DType::c64, DType::c128}) {
    // Small enough for one block, whose kernel has the edge.
    const planner::Step step = dense_step("ik,kj->ij", {{'i', 7}, {'j', 47}, {'k', 10}}, dtype);
    const Listing code = listings_of(step, "avx512", GetParam(), Strategy::in_place).front();
    const auto masked = [&](bool is_store) {
      return std::ranges::any_of(code, [&](const MachineInstruction& instruction) {
        return instruction.is_masked() && instruction.operands.starts_with("ZMMWORD") == is_store;
      });
    };
    EXPECT_TRUE(masked(false)) << name_of(dtype);
    EXPECT_TRUE(masked(true)) << name_of(dtype);
  }
}

TEST_P(Listings, TransposeInRegisters) {
  const planner::Step step = dense_step("ij->ji", {{'i', 64}, {'j', 96}}, DType::f32);
  for (const char* target : {"avx2", "avx512"}) {
    const Listing code = listings_of(step, target, GetParam(), {}).front();
    EXPECT_GT(count_mnemonics(code, "vunpck"), 0);
    EXPECT_EQ(count_mnemonics(code, "vmovss") + count_mnemonics(code, "vmovd"), 0);
    EXPECT_TRUE(std::ranges::none_of(code, &MachineInstruction::touches_stack)) << target;
  }
}

TEST_P(Listings, OfRandomStepsAreValidOnAvx512) {
  for (int seed = 0; seed < 120; ++seed) {
    const planner::Step step = random_step(seed, 1'000'000);
    if (cpu::simplify(step).is_empty) continue;
    EXPECT_TRUE(all_valid(listings_of(step, "avx512", GetParam(), {}))) << to_string(step);
  }
}

INSTANTIATE_TEST_SUITE_P(Code, Listings, ::testing::ValuesIn(kFamilies));

}  // namespace
}  // namespace einsmith::testing

#endif
