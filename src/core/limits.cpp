#include "core/limits.h"

#include "core/message.h"

namespace einsmith::core {

void check_limit(std::string_view subject, std::size_t count, std::string_view unit,
                 std::size_t limit) {
  if (count <= limit) return;
  fail(ErrorCode::limit, subject, " has ", count, " ", unit, "; the limit is ", limit);
}

}  // namespace einsmith::core
