#pragma once

#include <cfenv>

namespace einsmith::runtime {

/// While it lives, this thread rounds to nearest, keeps subnormal numbers and traps on nothing.
/// The caller then gets back its own mode and flags. Whatever is kept for later calls is made under
/// one: else a first caller that flushes subnormals would leave 0 in a plan for the literal 1e-40.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&callers_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t callers_{};
};

}  // namespace einsmith::runtime
