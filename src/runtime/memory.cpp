#include "runtime/memory.h"

#include <einsmith/error.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "runtime/host.h"

namespace einsmith::runtime {
namespace {

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
// From here on, rounding up to whole huge pages adds at most a half.
constexpr std::size_t kLargeBlock = 2 * kHugePage;

thread_local Mapping scratch;

std::size_t round_up(std::size_t value, std::size_t unit) {
  return (value + unit - 1) & ~(unit - 1);
}

std::byte* align_up(void* pointer, std::size_t unit) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  return static_cast<std::byte*>(pointer) + (round_up(address, unit) - address);
}

[[noreturn]] void refuse(std::size_t bytes, const std::string& reason) {
  throw Error(ErrorCode::out_of_memory,
              "cannot allocate " + std::to_string(bytes) + " bytes: " + reason);
}

}  // namespace

// An overcommitting kernel would grant such a request, and kill the process as it fills it.
void require_memory(std::size_t bytes) {
  static constinit std::atomic<std::uint64_t> known_to_fit{kLargeBlock};
  if (bytes <= known_to_fit.load(std::memory_order_relaxed)) return;
  const std::uint64_t usable = usable_memory_bytes();
  if (bytes > usable) refuse(bytes, "this process may use " + std::to_string(usable));
  known_to_fit.store(usable, std::memory_order_relaxed);
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  require_memory(bytes);
  const bool large = bytes >= kLargeBlock;
  const std::size_t alignment = large ? kHugePage : kCacheLine;
  const std::size_t padded = large ? round_up(bytes, kHugePage) : bytes;
  // Aligned by hand: glibc's aligned_alloc skips its per-thread cache and fragments the heap.
  void* block = std::malloc(padded + alignment);
  if (block == nullptr) refuse(bytes, "out of memory");
  std::byte* start = align_up(block, alignment);
  if (large) madvise(start, padded, MADV_HUGEPAGE);
  return {start, [block](std::byte* /*start*/) { std::free(block); }};
}

void Unmap::operator()(std::byte* mapping) const { munmap(mapping, bytes); }

// Not from malloc, whose recycled memory is already on small pages.
std::byte* thread_scratch(std::size_t bytes) {
  const std::size_t padded = round_up(std::max<std::size_t>(bytes, 1), kHugePage) + kHugePage;
  if (!scratch || scratch.get_deleter().bytes < padded) {
    require_memory(bytes);
    scratch.reset();
    void* mapping =
        mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) refuse(bytes, "out of memory");
    madvise(mapping, padded, MADV_HUGEPAGE);
    scratch = Mapping(static_cast<std::byte*>(mapping), Unmap{padded});
  }
  return align_up(scratch.get(), kHugePage);
}

ScratchSetAside::ScratchSetAside() : kept_(std::move(scratch)) {}

ScratchSetAside::~ScratchSetAside() { scratch = std::move(kept_); }

}  // namespace einsmith::runtime
