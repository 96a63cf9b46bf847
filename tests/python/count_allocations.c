/* Preloaded into a process, it counts the calls to glibc's allocator. */
#include <errno.h>
#include <stddef.h>

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

_Atomic long allocations;

void* malloc(size_t bytes) { return ++allocations, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return ++allocations, __libc_calloc(count, bytes); }
void* realloc(void* block, size_t bytes) { return ++allocations, __libc_realloc(block, bytes); }
void* aligned_alloc(size_t unit, size_t bytes) {
  return ++allocations, __libc_memalign(unit, bytes);
}

int posix_memalign(void** block, size_t unit, size_t bytes) {
  *block = aligned_alloc(unit, bytes);
  return *block != NULL ? 0 : ENOMEM;
}
