#pragma once

#include <string_view>

namespace einsmith::runtime {

/// Whether `EINSMITH_CHECK_CACHES` is 1. Then each cache of plans or code makes its entry again at
/// every hit, and compares the two. That finds what a maker reads beside its key.
bool checks_caches();

/// Throws the error for two entries that differ. `entry` is what the cache holds, as in "a kernel".
[[noreturn]] void report_stale(std::string_view entry);

}  // namespace einsmith::runtime
