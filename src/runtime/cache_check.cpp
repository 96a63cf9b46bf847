#include "runtime/cache_check.h"

#include <cstdlib>

#include "core/message.h"
#include "runtime/made_once.h"

namespace einsmith::runtime {

bool checks_caches() {
  return made_once([] {
    const char* value = std::getenv("EINSMITH_CHECK_CACHES");
    return value != nullptr && std::string_view(value) == "1";
  });
}

void report_stale(std::string_view entry) {
  core::fail(ErrorCode::internal, entry, " in a cache differs from one that is made anew");
}

}  // namespace einsmith::runtime
