#pragma once

#include <einsmith/export.h>

#include <functional>

namespace einsmith {

/// Sets the most threads that one call uses, the caller included, from 1 to 1024, for the whole
/// process. The default is EINSMITH_NUM_THREADS, else OMP_NUM_THREADS, else the number of CPUs that
/// the affinity mask and the cgroup quota allow.
EINSMITH_EXPORT void set_num_threads(int threads);
EINSMITH_EXPORT int get_num_threads();

/// While it lives, long calls made on this thread ask `should_stop` about every 50 ms, on this
/// thread. If it returns true, the call throws `ErrorCode::interrupted`; if it throws, the call
/// throws that. It may itself call einsmith. Of nested scopes, only the innermost is asked.
class EINSMITH_EXPORT InterruptScope {
 public:
  explicit InterruptScope(std::function<bool()> should_stop);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  std::function<bool()> should_stop_;
  const std::function<bool()>* outer_;
};

}  // namespace einsmith
