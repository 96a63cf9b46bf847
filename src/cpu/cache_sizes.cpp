#include "cpu/cache_sizes.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "core/message.h"

namespace einsmith::cpu {
namespace {

constexpr std::int64_t kLeastCacheBytes = 1024;

template <class T>
T read_first(const std::string& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  T value{};
  file >> value;
  return value;
}

std::int64_t ask_c_library([[maybe_unused]] int level) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  return sysconf(
      std::array{_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE}[level - 1]);
#else
  return 0;
#endif
}

}  // namespace

CacheSizes read_cache_sizes(const std::string& folder) {
  // Linux comes first, as for AMD the C library adds up level 3 caches that no one core can reach.
  std::array<std::int64_t, 4> listed{};
  for (int index = 0;; ++index) {
    const std::string cache = folder + "/index" + std::to_string(index);
    const int level = read_first<int>(cache + "/level");
    if (level <= 0) break;
    if (level > 3 || read_first<std::string>(cache + "/type") == "Instruction") continue;
    listed[level] = std::int64_t{read_first<int>(cache + "/size")} << 10;
  }
  const auto size_at = [&](int level, std::int64_t fallback) {
    const std::int64_t size = listed[level] > 0 ? listed[level] : ask_c_library(level);
    return size > 0 ? size : fallback;
  };
  CacheSizes sizes;
  sizes.l1 = size_at(1, sizes.l1);
  sizes.l2 = std::max(sizes.l1, size_at(2, sizes.l2));
  sizes.l3 = std::max(sizes.l2, size_at(3, sizes.l3));
  return sizes;
}

CacheSizes cache_sizes_in_force() {
  const char* setting = std::getenv("EINSMITH_CACHE_BYTES");
  if (setting == nullptr) return read_cache_sizes();
  std::istringstream text(setting);
  text.imbue(std::locale::classic());
  CacheSizes sizes;
  std::array<char, 2> commas{};
  text >> sizes.l1 >> commas[0] >> sizes.l2 >> commas[1] >> sizes.l3;
  if (text.fail() || !text.eof() || commas != std::array{',', ','} || sizes.l1 < kLeastCacheBytes ||
      sizes.l2 < sizes.l1 || sizes.l3 < sizes.l2) {
    core::fail(ErrorCode::invalid_argument, "EINSMITH_CACHE_BYTES is '", setting,
               "', but must be three rising sizes of ", kLeastCacheBytes, " or more, with commas");
  }
  return sizes;
}

}  // namespace einsmith::cpu
