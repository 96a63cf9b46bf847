#include "runtime/memory.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <thread>

#include "core/refusal.h"
#include "runtime/freed_blocks.h"
#include "runtime/lru_cache.h"
#include "runtime/workspace.h"

namespace einsmith::runtime {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20;

TEST(Allocate, GivesSeparateAlignedBlocks) {
  for (const std::size_t bytes : {std::size_t{1}, 4 * kMegabyte - 1, 4 * kMegabyte + 1}) {
    for (int round = 0; round < 2; ++round) {  // the second may get freed blocks
      const auto first = allocate(bytes);
      const auto second = allocate(bytes);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first.get()) % 64, 0U);
      std::memset(first.get(), 1, bytes);
      std::memset(second.get(), 2, bytes);
      EXPECT_EQ(std::memchr(first.get(), 2, bytes), nullptr);
    }
  }
}

TEST(Allocate, RefusesMoreThanTheHostHas) {
  EXPECT_REFUSED(out_of_memory, "70368744177664 bytes: this process may use",
                 allocate(std::size_t{1} << 46));
}

TEST(ThreadScratch, ServesADestructorThatRunsAfterItsOwn) {
  struct LastCall {
    ~LastCall() {
      std::byte* scratch = thread_scratch(kMegabyte);
      std::memset(scratch, 7, kMegabyte);
      *seen = scratch[kMegabyte - 1];
    }
    std::byte* seen = nullptr;
  };
  std::byte seen{};
  std::thread([&seen] {
    thread_local LastCall call;  // made first, so destroyed last
    call.seen = &seen;
    std::memset(thread_scratch(kMegabyte), 1, kMegabyte);
  }).join();
  EXPECT_EQ(seen, std::byte{7});
}

TEST(Workspace, IsKeptForTheNextCallButNotSharedWithANestedOne) {
  const std::byte* kept = Workspace(5000).data();
  const auto other = allocate(5000);  // would take the block, had it been freed
  const Workspace outer(100);
  EXPECT_EQ(outer.data(), kept);
  const Workspace inner(100);
  EXPECT_NE(inner.data(), kept);
  EXPECT_EQ(Workspace(0).data(), nullptr);
}

TEST(FreedBlocks, GivesBackTheBestFitOnce) {
  FreedBlocks freed;
  for (const int size : {10, 9, 12, 7}) freed.keep(map_pages(size * kMegabyte), 100 * kMegabyte);
  EXPECT_EQ(bytes_of(freed.take(8 * kMegabyte)), 9 * kMegabyte);
  EXPECT_EQ(bytes_of(freed.take(8 * kMegabyte)), 10 * kMegabyte);
  EXPECT_FALSE(freed.take(8 * kMegabyte));
  EXPECT_EQ(bytes_of(freed.take(12 * kMegabyte)), 12 * kMegabyte);
  freed.clear();
  EXPECT_FALSE(freed.take(7 * kMegabyte));
}

TEST(FreedBlocks, IsBoundedInBytesAndInNumber) {
  FreedBlocks freed;
  for (const int size : {2, 4, 6, 11}) freed.keep(map_pages(size * kMegabyte), 10 * kMegabyte);
  EXPECT_FALSE(freed.take(2 * kMegabyte));
  EXPECT_FALSE(freed.take(11 * kMegabyte));
  EXPECT_TRUE(freed.take(4 * kMegabyte));
  EXPECT_TRUE(freed.take(6 * kMegabyte));

  for (int n = 0; n < 20; ++n) freed.keep(map_pages(kMegabyte), 100 * kMegabyte);
  std::size_t kept = 0;
  while (freed.take(kMegabyte)) ++kept;
  EXPECT_EQ(kept, FreedBlocks::kMaxBlocks);
}

TEST(LruCache, ForgetsWhatWasUsedLongestAgo) {
  LruCache<int> cache(4);
  cache.insert("a", std::make_shared<int>(1));
  cache.insert("b", std::make_shared<int>(2), 2);
  cache.insert("c", std::make_shared<int>(3));
  cache.insert("a", std::make_shared<int>(9));
  EXPECT_EQ(*cache.find("a"), 1);
  cache.insert("d", std::make_shared<int>(4));
  cache.insert("too heavy", std::make_shared<int>(5), 5);
  EXPECT_FALSE(cache.find("b"));
  EXPECT_FALSE(cache.find("too heavy"));
  EXPECT_EQ(cache.size(), 3U);
}

}  // namespace
}  // namespace einsmith::runtime
