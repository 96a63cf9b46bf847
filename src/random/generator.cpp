#include <einsmith/random.h>

#include <mutex>
#include <random>

#include "runtime/fork_safe_mutex.h"

namespace einsmith::random {
namespace {

std::uint64_t seed_from_system() {
  std::random_device source;
  return std::uint64_t{source()} << 32 | source();
}

// Made at load time, so that no child is forked while another thread is making it.
[[maybe_unused]] const Generator& made_early = default_generator();

}  // namespace

Generator::Generator() : state_{seed_from_system(), 0}, forks_when_seeded_(runtime::fork_count()) {}

Generator::State& Generator::present_state() const {
  if (forks_when_seeded_ && *forks_when_seeded_ != runtime::fork_count()) {
    state_ = {seed_from_system(), 0};
    forks_when_seeded_ = runtime::fork_count();
  }
  return state_;
}

Generator::State Generator::state() const {
  const std::lock_guard lock(runtime::fork_safe_mutex());
  return present_state();
}

void Generator::set_state(State state) {
  const std::lock_guard lock(runtime::fork_safe_mutex());
  state_ = state;
  forks_when_seeded_.reset();
}

Generator::State Generator::advance(std::uint64_t count) {
  const std::lock_guard lock(runtime::fork_safe_mutex());
  const State before = present_state();
  state_.offset += count;
  return before;
}

Generator& default_generator() {
  static Generator generator;
  return generator;
}

}  // namespace einsmith::random
