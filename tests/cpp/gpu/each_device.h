#pragma once

#include <einsmith/device.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

namespace einsmith::testing {

/// Runs `check` on each GPU, or on the one that EINSMITH_TEST_DEVICE names. There must be one.
inline void on_each_device(const std::function<void(Device)>& check) {
  std::vector<Device> devices;
  if (const char* name = std::getenv("EINSMITH_TEST_DEVICE")) {
    devices = {device_named(name)};
  } else {
    for (const DeviceList::Entry& entry : list_devices().present) {
      if (!entry.device.is_cpu()) devices.push_back(entry.device);
    }
  }
  ASSERT_FALSE(devices.empty()) << ::testing::PrintToString(list_devices().missing);
  for (const Device device : devices) {
    SCOPED_TRACE(name_of(device));
    check(device);
  }
}

/// EINSMITH_TEST_SEEDS asks for a longer run. Each seed compiles a kernel or two.
inline int count_seeds(int by_default) {
  const char* text = std::getenv("EINSMITH_TEST_SEEDS");
  return text != nullptr ? std::stoi(text) : by_default;
}

}  // namespace einsmith::testing
