#pragma once

#include <einsmith/export.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace einsmith {

/// Where a tensor's memory lies. A call runs where its operands are.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda, opencl };

  Kind kind = Kind::cpu;
  int index = 0;

  [[nodiscard]] bool is_cpu() const { return kind == Kind::cpu; }
  bool operator==(const Device&) const = default;
};

/// Reads "cpu", "cuda" or "opencl", with or without an index as in "cuda:1". It need not exist.
EINSMITH_EXPORT Device device_named(std::string_view name);
/// An index of 0 is left out.
EINSMITH_EXPORT std::string name_of(Device device);

struct DeviceList {
  struct Entry {
    Device device;
    std::string model;
    std::uint64_t memory_bytes = 0;
  };

  std::vector<Entry> present;        // the CPU first
  std::vector<std::string> missing;  // a line for each driver or library that was not found
};

/// Loads the drivers that it finds. After that, a forked child cannot use them.
EINSMITH_EXPORT DeviceList list_devices();

/// Calls on a GPU return before their work is done. This waits for it, and throws if it failed.
EINSMITH_EXPORT void synchronize(Device device);

/// These order einsmith's work on a CUDA device with that of a `cudaStream_t`, and return at once.
/// What is launched later on the one that waits comes after all that the other holds now.
EINSMITH_EXPORT void wait_for_stream(Device device, void* stream);
EINSMITH_EXPORT void make_stream_wait(Device device, void* stream);

}  // namespace einsmith
