#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/targets/harness.h"

namespace einsmith::testing {
namespace {

EINSMITH_TEST_ON_EVERY_TARGET(Convert);

/// Powers of two with their neighbours, and the ties of f32 and f64 with theirs.
std::vector<std::uint64_t> hard_integers(Random& random) {
  std::vector<std::uint64_t> values;
  for (int power = 0; power < 64; ++power) {
    const std::uint64_t top = std::uint64_t{1} << power;
    for (const std::uint64_t centre :
         {top, top + (top >> 24), top + 3 * (top >> 24), top + (top >> 53), random() >> power}) {
      for (const std::uint64_t value : {centre - 1, centre, centre + 1}) {
        values.insert(values.end(), {value, -value});
      }
    }
  }
  return values;
}

template <class Float>
Bytes hard_floats(Random& random) {
  using Limits = std::numeric_limits<Float>;
  std::vector<Float> values{0, Limits::denorm_min(), Limits::max(), Limits::infinity(),
                            Limits::quiet_NaN()};
  for (int power = -2; power <= 65; ++power) {
    const Float top = std::ldexp(Float{1}, power);
    values.insert(values.end(),
                  {top, std::nextafter(top, Float{0}), top + Float{0.5}, top + 1,
                   top + top / (1 << 24), std::ldexp(static_cast<Float>(random()), power - 64)});
  }
  Bytes bytes(2 * values.size() * sizeof(Float));
  for (std::size_t n = 0; n < values.size(); ++n) {
    set_lane(bytes, 2 * n, values[n]);
    set_lane(bytes, 2 * n + 1, -values[n]);
  }
  return bytes;
}

Bytes hard_values(Random& random, DType type) {
  if (type == DType::f32) return hard_floats<float>(random);
  if (type == DType::f64) return hard_floats<double>(random);
  Bytes bytes;
  for (const std::uint64_t value : hard_integers(random)) {
    for (int n = 0; n < size_of(type); ++n) bytes.push_back(value >> 8 * n);
  }
  return bytes;
}

Bytes element_of(const Bytes& bytes, DType type, int n) {
  return {bytes.begin() + n * size_of(type), bytes.begin() + (n + 1) * size_of(type)};
}

void expect_converted(DType type, DType source, int count, const Bytes& input,
                      const Bytes& output) {
  for (int n = 0; n < count; ++n) {
    const Bytes element = element_of(input, source, n);
    if (const auto expected = plain_convert(type, source, element)) {
      ASSERT_EQ(element_of(output, type, n), *expected)
          << name_of(source) << ' ' << ::testing::PrintToString(element) << " to " << name_of(type);
    }
  }
}

TEST_P(Convert, HardValuesMatchPlainLoops) {
  for (const DType source : kRealTypes) {
    const Bytes input = hard_values(random_, source);
    for (const DType type : kRealTypes) {
      const int lanes = vector_bytes() / std::max(size_of(type), size_of(source));
      const int rounds = static_cast<int>(input.size()) / size_of(source) / lanes;
      ir::Builder b(vector_bytes());
      const ir::Address from = pointer_argument(b, 0);
      const ir::Address to = pointer_argument(b, 1);
      b.loop(b.set(rounds), [&] {
        const ir::Vector value = b.load(from, lanes * size_of(source));
        b.store(to, b.convert(type, source, value), lanes * size_of(type));
        b.advance(from.base, lanes * size_of(source));
        b.advance(to.base, lanes * size_of(type));
      });
      Bytes output(rounds * lanes * size_of(type));
      run(std::move(b), {word(input.data()), word(output.data())});
      expect_converted(type, source, rounds * lanes, input, output);
    }
  }
}

TEST_P(Convert, EveryF16GoesToF32AndBack) {
  const int lanes = vector_bytes() / 4;
  std::vector<std::uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<float> singles(halves.size());
  std::vector<std::uint16_t> back(halves.size());
  ir::Builder b(vector_bytes());
  const ir::Address from = pointer_argument(b, 0);
  const ir::Address to = pointer_argument(b, 1);
  const ir::Address back_to = pointer_argument(b, 2);
  b.loop(b.set(std::ssize(halves) / lanes), [&] {
    const ir::Vector wide = b.convert(DType::f32, DType::f16, b.load(from, 2 * lanes));
    b.store(to, wide, 4 * lanes);
    b.store(back_to, b.convert(DType::f16, DType::f32, wide), 2 * lanes);
    b.advance(from.base, 2 * lanes);
    b.advance(to.base, 4 * lanes);
    b.advance(back_to.base, 2 * lanes);
  });
  run(std::move(b), {word(halves.data()), word(singles.data()), word(back.data())});
  for (const int bits : halves) {
    const int field = bits >> 10 & 31;
    const int fraction = bits & 1023;
    if (field == 31 && fraction != 0) {
      ASSERT_TRUE(std::isnan(singles[bits]) && (back[bits] & 0x7fff) > 0x7c00) << bits;
      continue;
    }
    const double size = field == 31  ? INFINITY
                        : field == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, field - 25);
    ASSERT_EQ(singles[bits], bits < 0x8000 ? size : -size) << bits;
    ASSERT_EQ(back[bits], bits);
  }
}

TEST_P(Convert, WorksInAnyRegistersWhateverTheOtherLanesHold) {
  for (const DType source : kRealTypes) {
    for (const DType type : kRealTypes) {
      const int lanes = vector_bytes() / std::max(size_of(type), size_of(source));
      Bytes input = random_vector();
      for (int n = 0; n < lanes; ++n) {
        if (source == DType::f32) set_lane(input, n, static_cast<float>(pick(random_, 500)) / 4);
        if (source == DType::f64) set_lane(input, n, pick(random_, 500) / 4.0);
      }
      try_register_choices(
          input, random_vector(), nullptr,
          [&](ir::Builder& b, ir::Vector a, auto, auto) { return b.convert(type, source, a); },
          [&](const Bytes& result) { expect_converted(type, source, lanes, input, result); });
    }
  }
}

}  // namespace
}  // namespace einsmith::testing
