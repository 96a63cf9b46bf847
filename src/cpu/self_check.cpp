#include "cpu/self_check.h"

#include <array>
#include <cstdio>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "cpu/ir/builder.h"
#include "cpu/math/functions.h"
#include "cpu/portable/interpreter.h"

namespace einsmith::cpu {
namespace {

constexpr int kRounds = 3;

/// A product's micro-tile in small: every register sums in a loop, and the stores have a ragged
/// edge. Then comes a function with comparisons, shifts and fused products.
ir::Function sample_kernel(const Target& target) {
  const int bytes = target.vector_bytes;
  ir::Builder b(bytes);
  const ir::Address input{b.load_word(b.argument(0))};
  const ir::Address output{b.load_word(b.argument(1))};

  std::vector<ir::Vector> sums(target.vector_registers - 2);
  for (ir::Vector& sum : sums) sum = b.zero();
  b.loop(b.set(kRounds), [&] {
    const ir::Vector row = b.load(input, bytes - 4);
    for (int n = 0; n < std::ssize(sums); ++n) {
      b.multiply_add(DType::f32, sums[n], row, b.broadcast(input + 4 * n, 4));
    }
    b.advance(input.base, bytes);
  });

  ir::Vector total = b.load(input, bytes);
  const DotInstructions& dots = target.dot_instructions;
  if (dots.of_bf16) {
    b.multiply_add(DType::bf16, total, b.load(input + 4, bytes), b.broadcast(input + 8, 4));
  }
  const ir::Vector integers = b.load(input, bytes);
  for (const auto& [has, type] : {std::pair(dots.of_i16, DType::i16),
                                  {dots.of_signed_bytes, DType::i8},
                                  {dots.of_mixed_bytes, DType::u8}}) {
    if (has) b.multiply_add(type, integers, b.load(input + 5, bytes), b.broadcast(input + 10, 4));
  }
  b.store(output + 3 * bytes, integers, bytes);
  for (const ir::Vector sum : sums) total = b.binary(ir::Opcode::add, DType::f32, total, sum);
  total = b.insert(total, input, 4, bytes - 4);
  std::vector<std::uint8_t> lanes(bytes / 4);
  for (std::size_t n = 0; n < lanes.size(); ++n) lanes[n] = (5 * n + 3) % (2 * lanes.size());
  b.store(output, b.shuffle(4, total, sums.back(), lanes), bytes - 4);
  b.store(output + bytes, b.convert(DType::i16, DType::f32, total), bytes / 2 - 1);
  const math::Real x(b, DType::f32, b.load(input, bytes));
  b.store(output + 2 * bytes, math::swish(x - 5).vector(), bytes);
  return std::move(b).finish();
}

auto output_of(const Kernel& kernel) {
  std::array<float, 128> input;
  for (std::size_t n = 0; n < input.size(); ++n) input[n] = static_cast<float>(n % 11 + 1);
  std::array<std::uint8_t, 256> output{};
  const std::array arguments{reinterpret_cast<std::int64_t>(input.data()),
                             reinterpret_cast<std::int64_t>(output.data())};
  kernel.run(arguments.data());
  return output;
}

}  // namespace

bool passes_self_check(const Target& target) {
  const ir::Function function = sample_kernel(target);
  const auto expected = output_of(*portable::compile(function));
  std::string fault = "wrong results";
  try {
    if (output_of(*target.compile(function)) == expected) return true;
  } catch (const std::bad_alloc&) {
    throw;  // no fault of the target's, so the next call tries again
  } catch (const std::exception& error) {
    fault = error.what();
  }
  std::fprintf(stderr,
               "einsmith: warning: the %s target failed its self-check (%s); using a slower one\n",
               std::string(target.name).c_str(), fault.c_str());
  return false;
}

}  // namespace einsmith::cpu
