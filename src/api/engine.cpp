#include "api/engine.h"

#include <cstdlib>
#include <string_view>

namespace einsmith::api {

bool fuses_by_default() {
  static const bool fuses = [] {
    const char* value = std::getenv("EINSMITH_FUSION");
    return value == nullptr || std::string_view(value) != "0";
  }();
  return fuses;
}

}  // namespace einsmith::api
