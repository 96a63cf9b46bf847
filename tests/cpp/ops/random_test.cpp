// tests/python has the tests of the distributions.

#include <einsmith/random.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <numeric>

#include "ops/values.h"
#include "random/proposals.h"

namespace einsmith::testing {
namespace {

using Counter = std::array<std::uint32_t, 4>;

Counter plain_philox(Counter x, std::uint64_t seed) {
  auto low_key = static_cast<std::uint32_t>(seed);
  auto high_key = static_cast<std::uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * x[0];
    const std::uint64_t second = std::uint64_t{0xcd9e8d57} * x[2];
    x = {static_cast<std::uint32_t>(second >> 32) ^ x[1] ^ low_key,
         static_cast<std::uint32_t>(second),
         static_cast<std::uint32_t>(first >> 32) ^ x[3] ^ high_key,
         static_cast<std::uint32_t>(first)};
  }
  return x;
}

TEST(Random, TheStreamIsPhilox) {
  // Two of the known answers that Philox's authors publish with Random123.
  ASSERT_EQ(plain_philox({0, 0, 0, 0}, 0),
            (Counter{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  ASSERT_EQ(plain_philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (Counter{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));

  random::Batch batch{.seed = 0x0123456789abcdef, .attempt = 0, .count = 21};
  batch.first.fill(0.5);
  std::iota(batch.place.begin(), batch.place.end(), std::uint64_t{0x5fffffff6});
  random::propose(random::Method::log_gamma_factor, batch);
  for (int n = 0; n < batch.count; ++n) {
    const std::uint64_t place = batch.place[n];
    const Counter words = plain_philox(
        {static_cast<std::uint32_t>(place), static_cast<std::uint32_t>(place >> 32), 0, 2},
        batch.seed);
    const std::uint64_t fraction = (std::uint64_t{words[1]} << 32 | words[0]) >> 12;
    EXPECT_NEAR(std::exp(batch.draw[n] / 2), (static_cast<double>(fraction) + 0.5) * 0x1p-52,
                1e-15);
  }
}

void expect_moments(const Tensor& draws, double mean, double variance) {
  double sum = 0;
  double squares = 0;
  for (const double draw : values_of<double>(draws)) {
    sum += draw - mean;
    squares += (draw - mean) * (draw - mean);
  }
  const auto count = static_cast<double>(draws.size());
  EXPECT_NEAR(sum / count, 0, 5 * std::sqrt(variance / count));
  EXPECT_NEAR(squares / count, variance, 0.1 * variance);
}

TEST(Random, DrawsHaveTheirMoments) {
  const auto filled = [](double value) { return tensor_of(std::vector<double>(50'001, value)); };
  for (const double mean : {0.5, 4.0, 90.0}) {
    const Tensor rates = filled(mean);
    random::Generator generator(7);
    const Tensor draws = random::poisson(rates, generator);
    expect_moments(draws, mean, mean);
    expect_moments(random::standard_gamma(rates, generator), mean, mean);
    expect_moments(random::binomial(filled(4 * mean), filled(0.25), generator), mean, 0.75 * mean);
    EXPECT_EQ(generator.state().offset, 3 * rates.size());
  }
}

TEST(Random, TheGradientOfABetaWithASecondParameterOfOne) {
  // Its distribution function is x^a.
  for (const double a : {0.1, 3.0, 500.0}) {
    const std::vector<double> x = {0.01, 0.5, 0.99};
    const auto slopes = values_of<double>(
        random::dirichlet_grad(tensor_of(x), tensor_of<double>({a}), tensor_of<double>({a + 1})));
    for (std::size_t n = 0; n < x.size(); ++n) {
      EXPECT_NEAR(slopes[n], -x[n] * std::log(x[n]) / (a * (1 - x[n])), 1e-10 * slopes[n]);
    }
  }
}

}  // namespace
}  // namespace einsmith::testing
