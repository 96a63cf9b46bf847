#include "runtime/fork_safe_mutex.h"

#include <pthread.h>

namespace einsmith::runtime {
namespace {

// Neither is a local static: a child would wait for ever on one that was being initialised.
constinit std::mutex mutex;
[[maybe_unused]] const int registered =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

}  // namespace

std::mutex& fork_safe_mutex() { return mutex; }

}  // namespace einsmith::runtime
