#include <einsmith/device.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "core/message.h"

namespace einsmith {
namespace {

constexpr std::array<std::string_view, 3> kKinds = {"cpu", "cuda", "opencl"};

}  // namespace

Device device_named(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isspace(letter) == 0) plain.push_back(static_cast<char>(std::tolower(letter)));
  }
  const std::size_t colon = plain.find(':');
  const auto* const kind = std::ranges::find(kKinds, plain.substr(0, colon));
  Device device{static_cast<Device::Kind>(kind - kKinds.begin())};
  bool is_good = kind != kKinds.end();
  if (colon != std::string::npos) {
    const char* const end = plain.data() + plain.size();
    const auto [stop, error] = std::from_chars(plain.data() + colon + 1, end, device.index);
    is_good = is_good && error == std::errc() && stop == end && device.index >= 0;
  }
  if (is_good && (!device.is_cpu() || device.index == 0)) return device;
  core::fail(ErrorCode::invalid_argument, "'", name,
             "' is no device; write 'cpu', 'cuda' or 'opencl', or add an index as in 'cuda:1'");
}

std::string name_of(Device device) {
  const auto kind = static_cast<std::size_t>(device.kind);
  return core::concat(kind < kKinds.size() ? kKinds[kind] : "unknown",
                      device.index == 0 ? "" : core::concat(":", device.index));
}

}  // namespace einsmith
