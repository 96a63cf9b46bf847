#pragma once

// One attempt at a draw for each of a batch of elements, in vector code.

#include <array>
#include <cstdint>

namespace einsmith::random {

/// Each array may be read and written up to a whole number of the widest vectors.
struct Batch {
  static constexpr int kCapacity = 512;
  static constexpr int kWidestVector = 8;
  template <class T>
  using Array = std::array<T, kCapacity + kWidestVector>;

  alignas(64) Array<double> first;  // the parameters
  alignas(64) Array<double> second;
  alignas(64) Array<std::uint64_t> place;  // in the generator's stream
  alignas(64) Array<double> draw;          // NaN where the attempt was rejected
  std::uint64_t seed;
  std::uint32_t attempt;
  int count;
};

/// Rejection needs a mean of at least this. Below it, the distribution function is inverted.
constexpr double kLeastMeanForRejection = 10;

enum class Method : std::uint8_t {
  gamma,             // of a positive finite shape
  log_gamma_factor,  // the logarithm of what turns a draw of shape + 1 into one of a shape under 1
  poisson_by_inversion,
  poisson_by_rejection,
  // These take a whole count, and a probability of at most 1/2.
  binomial_by_inversion,
  binomial_by_rejection,
};

void propose(Method method, Batch& batch);

}  // namespace einsmith::random
