#include "runtime/mapping.h"

#include <sys/mman.h>

namespace einsmith::runtime {

void Unmap::operator()(std::byte* mapping) const { munmap(mapping, bytes); }

Mapping map_pages(std::size_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages), Unmap{bytes}};
}

}  // namespace einsmith::runtime
