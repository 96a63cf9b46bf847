#pragma once

// Samplers, and the gradients of their draws. docs/random.md has the methods. Parameters are f32 or
// f64, and so are the results.

#include <einsmith/export.h>
#include <einsmith/tensor.h>

#include <cstdint>
#include <optional>

namespace einsmith::random {

/// A place in a stream of Philox numbers. Each drawn element takes the next place, and depends on
/// nothing else but the seed and its parameters. Threads may share a generator.
class EINSMITH_EXPORT Generator {
 public:
  struct State {
    std::uint64_t seed = 0;
    std::uint64_t offset = 0;  // how many elements have been drawn

    bool operator==(const State&) const = default;
  };

  /// Seeded by the system, and again in each forked child, until it is given a seed or a state.
  Generator();
  explicit Generator(std::uint64_t seed) : state_{seed, 0} {}

  void manual_seed(std::uint64_t seed) { set_state({seed, 0}); }
  [[nodiscard]] State state() const;
  void set_state(State state);
  /// Skips `count` places, and returns the state from before.
  State advance(std::uint64_t count);

 private:
  /// The state in this process. The caller holds the lock.
  State& present_state() const;

  mutable State state_;
  mutable std::optional<unsigned> forks_when_seeded_;  // only if the system seeded it
};

/// The process's own, which the system seeds until `manual_seed` is called.
EINSMITH_EXPORT Generator& default_generator();
inline void manual_seed(std::uint64_t seed) { default_generator().manual_seed(seed); }

/// Gamma(alpha, 1), raised to at least the smallest normal number.
EINSMITH_EXPORT Tensor standard_gamma(const Tensor& alpha,
                                      Generator& generator = default_generator());
/// Over the last axis. Each element lies strictly between 0 and 1.
EINSMITH_EXPORT Tensor sample_dirichlet(const Tensor& alpha,
                                        Generator& generator = default_generator());
EINSMITH_EXPORT Tensor poisson(const Tensor& rate, Generator& generator = default_generator());
/// The two broadcast.
EINSMITH_EXPORT Tensor binomial(const Tensor& count, const Tensor& prob,
                                Generator& generator = default_generator());

/// The derivative by `alpha` of a Gamma(alpha, 1) draw `x`, at a fixed quantile.
EINSMITH_EXPORT Tensor standard_gamma_grad(const Tensor& alpha, const Tensor& x);
/// The same for a Beta(alpha, total - alpha) draw with its second parameter fixed, over `1 - x`.
EINSMITH_EXPORT Tensor dirichlet_grad(const Tensor& x, const Tensor& alpha, const Tensor& total);

}  // namespace einsmith::random
