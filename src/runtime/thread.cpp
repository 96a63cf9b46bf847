#include "runtime/thread.h"

#include <pthread.h>

#include <csignal>
#include <utility>

#include "runtime/affinity.h"
#include "runtime/float_mode.h"

namespace einsmith::runtime {
namespace {

/// Threads started meanwhile inherit the mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

std::thread::id start_thread(std::function<void()> work) {
  const std::optional<CpuSet> cpus = process_cpus();
  const SignalsBlocked blocked;
  const DefaultFloatMode mode;
  std::thread thread(std::move(work));
  // If the system refuses, the thread stays on this one's CPUs, which costs only time.
  if (cpus && cpus != CpuSet::of_thread(0)) {
    pthread_setaffinity_np(thread.native_handle(), sizeof *cpus, cpus->data());
  }
  const std::thread::id id = thread.get_id();
  thread.detach();
  return id;
}

}  // namespace einsmith::runtime
