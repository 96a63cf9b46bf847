#include <algorithm>
#include <utility>

#include "cpu/targets/harness.h"
#include "cpu/targets/random_program.h"
#include "support/guarded_buffer.h"

namespace einsmith::testing {
namespace {

EINSMITH_TEST_ON_EVERY_TARGET(Programs);

constexpr int kSeeds = 400;

Bytes counts(int vector_bytes, std::int32_t value) {
  Bytes bytes(vector_bytes);
  for (int n = 0; n < vector_bytes / 4; ++n) set_lane(bytes, n, value);
  return bytes;
}

TEST_P(Programs, RandomOnesMatchPlainLoops) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    RandomProgram program = random_program(seed, vector_bytes());
    const GuardedBuffer buffer(program.before.size(), seed % 2 == 0);
    auto* const memory = reinterpret_cast<std::uint8_t*>(buffer.data());
    std::ranges::copy(program.before, memory);
    const std::int64_t argument = word(memory);
    target().compile(std::move(program.function))->run(&argument);
    ASSERT_EQ(Bytes(memory, memory + program.after.size()), program.after) << "seed " << seed;
  }
}

TEST_P(Programs, LoadsThatNothingReadsAreLeftOut) {
  ir::Builder b(vector_bytes());
  const ir::Address memory = pointer_argument(b, 0);
  b.insert(b.load(memory, 4), memory, 4, 4);
  b.store(memory, b.broadcast(memory, 4), 8);
  std::vector<ir::Opcode> on_vectors;
  for (const ir::Instruction& instruction : std::move(b).finish().code) {
    if (instruction.opcode >= ir::Opcode::load) on_vectors.push_back(instruction.opcode);
  }
  EXPECT_EQ(on_vectors, (std::vector{ir::Opcode::broadcast, ir::Opcode::store}));
}

TEST_P(Programs, LoopsNestDeeperThanThereAreRegisters) {
  constexpr int kDepth = 20;
  ir::Builder b(vector_bytes());
  const ir::Vector one = b.constant(counts(4, 1));
  const ir::Vector total = b.zero();
  const std::function<void(int)> nest = [&](int depth) {
    if (depth == kDepth) {
      b.binary(ir::Opcode::add, DType::i32, total, one, total);
      return;
    }
    b.loop(b.set(depth % 4 == 0 ? 3 : 1), [&] { nest(depth + 1); });
  };
  nest(0);
  b.store(pointer_argument(b, 0), total, vector_bytes());
  Bytes output(vector_bytes());
  run(std::move(b), {word(output.data())});
  EXPECT_EQ(output, counts(vector_bytes(), 3 * 3 * 3 * 3 * 3));
}

TEST_P(Programs, ALoopRunsNoTimesUnlessItsCountIsPositive) {
  for (const int count : {-3, 0, 1, 5}) {
    ir::Builder b(vector_bytes());
    const ir::Vector total = b.zero();
    b.loop(b.load_word(b.argument(1)),
           [&] { b.binary(ir::Opcode::add, DType::i32, total, b.constant(counts(4, 1)), total); });
    b.store(pointer_argument(b, 0), total, vector_bytes());
    Bytes output(vector_bytes());
    run(std::move(b), {word(output.data()), count});
    EXPECT_EQ(output, counts(vector_bytes(), std::max(count, 0)));
  }
}

TEST_P(Programs, AValueFromAnEarlierRoundSurvivesTheRoundsThatSkipIt) {
  for (const int others : {1, 40}) {
    const int size = vector_bytes();
    ir::Builder b(size);
    const ir::Address flags = pointer_argument(b, 0);
    const ir::Address to = pointer_argument(b, 1);
    b.loop(b.set(3), [&] {
      std::vector<ir::Vector> clutter(others);
      for (ir::Vector& value : clutter) value = b.zero();
      for (const ir::Vector value : clutter) b.store(to, value, size);
      ir::Vector kept;
      b.if_nonzero(b.load_word(flags), [&] { kept = b.constant(counts(4, 7)); });
      b.store(to, kept, size);
      b.advance(flags.base, 8);
    });
    const std::array<std::int64_t, 3> only_first{1, 0, 0};
    Bytes output(size);
    run(std::move(b), {word(only_first.data()), word(output.data())});
    EXPECT_EQ(output, counts(size, 7));
  }
}

TEST_P(Programs, SpillsMayFillManyPages) {
  constexpr int kValues = 1000;
  const int size = vector_bytes();
  const Bytes input = random_bytes(random_, kValues * size);
  ir::Builder b(size);
  const ir::Address from = pointer_argument(b, 0);
  const ir::Address to = pointer_argument(b, 1);
  std::vector<ir::Vector> values(kValues);
  for (int n = 0; n < kValues; ++n) values[n] = b.load(from + n * size, size);
  for (int n = 0; n < kValues; ++n) b.store(to + n * size, values[n], size);
  Bytes output(input.size());
  run(std::move(b), {word(input.data()), word(output.data())});
  EXPECT_EQ(output, input);
}

}  // namespace
}  // namespace einsmith::testing
