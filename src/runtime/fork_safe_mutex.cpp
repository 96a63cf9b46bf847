#include "runtime/fork_safe_mutex.h"

#include <pthread.h>

#include <atomic>

namespace einsmith::runtime {
namespace {

// None is a local static: a child would wait for ever on one that was being initialised.
constinit std::mutex mutex;
constinit std::atomic<unsigned> forks{0};
[[maybe_unused]] const int registered = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                                                       [] {
                                                         ++forks;
                                                         mutex.unlock();
                                                       });

}  // namespace

std::mutex& fork_safe_mutex() { return mutex; }

unsigned fork_count() { return forks; }

}  // namespace einsmith::runtime
