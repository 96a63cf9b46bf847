#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/targets/harness.h"
#include "support/guarded_buffer.h"

namespace einsmith::testing {
namespace {

EINSMITH_TEST_ON_EVERY_TARGET(Arithmetic);

/// Floats have every digit in use, so a product that is rounded before it is added shows.
Bytes random_numbers(Random& random, DType type, int bytes) {
  Bytes numbers = random_bytes(random, bytes);
  for (int n = 0; n < bytes / size_of(type); ++n) {
    const double value = std::ldexp(static_cast<double>(static_cast<std::int64_t>(random())), -62);
    if (type == DType::f32) set_lane(numbers, n, static_cast<float>(value));
    if (type == DType::f64) set_lane(numbers, n, value);
  }
  return numbers;
}

TEST_P(Arithmetic, MatchesPlainLoopsWhicheverOperandsAreTheSame) {
  for (const ir::Opcode opcode : kArithmeticOpcodes) {
    for (const DType type : kArithmeticTypes) {
      const std::array inputs{random_numbers(random_, type, vector_bytes()),
                              random_numbers(random_, type, vector_bytes()),
                              random_numbers(random_, type, vector_bytes())};
      // The result starts as input 2.
      for (const std::array<int, 2> from : {std::array{0, 1}, {0, 0}, {2, 1}, {0, 2}, {2, 2}}) {
        SCOPED_TRACE(::testing::PrintToString(std::tuple(opcode, name_of(type), from)));
        const Bytes expected =
            plain_arithmetic(opcode, type, inputs[2], inputs[from[0]], inputs[from[1]]);
        try_register_choices(
            inputs[0], inputs[1], inputs[2].data(),
            [&](ir::Builder& b, ir::Vector x, ir::Vector y, ir::Address at) {
              const std::array values{x, y, b.load(at, vector_bytes())};
              return b.binary(opcode, type, values[from[0]], values[from[1]], values[2]);
            },
            [&](const Bytes& result) { EXPECT_EQ(result, expected); });
      }
    }
  }
}

TEST_P(Arithmetic, ABroadcastOperandIsReadAsOneElement) {
  for (const ir::Opcode opcode : kArithmeticOpcodes) {
    for (const DType type : kArithmeticTypes) {
      for (const int bytes : {size_of(type), 16}) {
        SCOPED_TRACE(::testing::PrintToString(std::tuple(opcode, name_of(type), bytes)));
        const Bytes x = random_numbers(random_, type, vector_bytes());
        Bytes y = random_numbers(random_, type, vector_bytes());
        for (int n = bytes; n < vector_bytes(); ++n) y[n] = y[n - bytes];
        const GuardedBuffer element(bytes, true);
        std::memcpy(element.data(), y.data(), bytes);
        try_register_choices(
            x, x, element.data(),
            [&](ir::Builder& b, ir::Vector a, auto, ir::Address at) {
              const ir::Vector sum = b.zero();
              b.copy(sum, a);
              return b.binary(opcode, type, b.broadcast(at, bytes), a, sum);
            },
            [&](const Bytes& result) {
              EXPECT_EQ(result, plain_arithmetic(opcode, type, x, y, x));
            });
      }
    }
  }
}

TEST_P(Arithmetic, AnOperandKeepsTheValueThatWasLoaded) {
  const int size = vector_bytes();
  const Bytes before = random_bytes(random_, 2 * size);
  for (const bool overwrite : {false, true}) {
    ir::Builder b(size);
    const ir::Address at = pointer_argument(b, 0);
    const ir::Address to = pointer_argument(b, 1);
    const ir::Vector zero = b.zero();
    const ir::Vector loaded = b.load(at, size);
    overwrite ? b.store(at, zero, size) : b.advance(at.base, size);
    b.store(to, b.binary(ir::Opcode::add, DType::i32, zero, loaded), size);
    Bytes memory = before;
    Bytes output(size);
    run(std::move(b), {word(memory.data()), word(output.data())});
    EXPECT_EQ(output, Bytes(before.begin(), before.begin() + size));
  }
}

TEST_P(Arithmetic, InfinityAndNanPropagate) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Bytes factors(vector_bytes());
  set_lane(factors, 0, kInfinity);
  set_lane(factors, 1, 2.0);
  Bytes others = factors;
  set_lane(others, 0, 0.0);
  set_lane(others, 1, -kInfinity);
  try_register_choices(
      factors, others, nullptr,
      [&](ir::Builder& b, ir::Vector x, ir::Vector y, auto) {
        return b.binary(ir::Opcode::multiply_add, DType::f64, x, y, b.zero());
      },
      [&](const Bytes& result) {
        EXPECT_TRUE(std::isnan(get_lane<double>(result, 0)));
        EXPECT_EQ(get_lane<double>(result, 1), -kInfinity);
      });
}

}  // namespace
}  // namespace einsmith::testing
