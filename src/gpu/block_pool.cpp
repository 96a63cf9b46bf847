#include "gpu/block_pool.h"

#include <algorithm>
#include <bit>
#include <iterator>

#include "core/rounding.h"

namespace einsmith::gpu {
namespace {

constexpr std::size_t kMostBlocks = 256;

/// Sizes within a sixteenth of each other share blocks.
std::size_t rounded(std::size_t bytes) {
  constexpr std::size_t kSmallest = 512;
  return core::round_up(std::max(bytes, kSmallest),
                        std::max(std::bit_floor(bytes) / 16, kSmallest));
}

}  // namespace

std::optional<BlockPool::Kept> BlockPool::find(std::size_t bytes, Stream stream) {
  const std::lock_guard lock(mutex_);
  kept_.reserve(kMostBlocks + 1);  // so that giving back cannot fail
  const auto found = std::find_if(kept_.rbegin(), kept_.rend(), [&](const Kept& kept) {
    return kept.block.bytes == bytes &&
           (!kept.user || kept.user == stream || kept.user == Stream());
  });
  if (found == kept_.rend()) return std::nullopt;
  const Kept kept = *found;
  kept_.erase(std::next(found).base());
  kept_bytes_ -= bytes;
  return kept;
}

BlockPool::Block BlockPool::take(std::size_t bytes, Stream stream) {
  if (bytes > driver_.memory_bytes) return {};
  bytes = rounded(bytes);
  if (const std::optional<Kept> kept = find(bytes, stream)) {
    if (kept->user && *kept->user != stream) driver_.order(stream, *kept->user);
    return kept->block;
  }
  if (void* data = driver_.allocate(bytes)) return {data, bytes};
  shrink_to(0);
  return {driver_.allocate(bytes), bytes};
}

void BlockPool::give_back(Block block, Stream stream) noexcept {
  const std::size_t most_bytes = driver_.memory_bytes / 8;
  {
    const std::lock_guard lock(mutex_);
    if (block.bytes > most_bytes || kept_.size() > kMostBlocks) return driver_.release(block.data);
    kept_.push_back({block, stream});
    kept_bytes_ += block.bytes;
  }
  shrink_to(most_bytes);
}

void BlockPool::shrink_to(std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  while (kept_bytes_ > bytes || kept_.size() > kMostBlocks) {
    driver_.release(kept_.front().block.data);
    kept_bytes_ -= kept_.front().block.bytes;
    kept_.erase(kept_.begin());
  }
}

void BlockPool::note_idle(Stream stream) {
  const std::lock_guard lock(mutex_);
  for (Kept& kept : kept_) {
    if (kept.user == stream) kept.user.reset();
  }
}

}  // namespace einsmith::gpu
