// Preloaded into a process, it makes `new` and `mmap` fail on request.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <new>

namespace {

std::atomic<long> allocations_left = LONG_MAX;
std::atomic<long> largest_block = LONG_MAX;
std::atomic<int> refused = 0;

bool refuses(std::size_t bytes) {
  const bool does = allocations_left-- <= 0 || static_cast<long>(bytes) > largest_block;
  if (does) ++refused;
  return does;
}

}  // namespace

#pragma GCC visibility push(default)

/// After so many more allocations all fail, and so does any of over so many bytes.
extern "C" void limit_memory(long allocations, long most_bytes) {
  allocations_left = allocations;
  largest_block = most_bytes;
}

extern "C" int refused_allocations() { return refused; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
extern "C" void* mmap(void* at, std::size_t bytes, int protection, int flags, int file,
                      off_t offset) noexcept {
  if (!refuses(bytes)) {
    return reinterpret_cast<void*>(syscall(SYS_mmap, at, bytes, protection, flags, file, offset));
  }
  errno = ENOMEM;
  return MAP_FAILED;
}

#pragma GCC visibility pop

void* operator new(std::size_t bytes) {
  if (void* block = refuses(bytes) ? nullptr : std::malloc(std::max<std::size_t>(bytes, 1)))
    return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
