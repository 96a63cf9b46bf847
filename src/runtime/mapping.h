#pragma once

#include <cstddef>
#include <memory>

namespace einsmith::runtime {

struct Unmap {
  std::size_t bytes;
  void operator()(std::byte* mapping) const;
};

/// Pages straight from the system.
using Mapping = std::unique_ptr<std::byte, Unmap>;

inline std::size_t bytes_of(const Mapping& mapping) {
  return mapping ? mapping.get_deleter().bytes : 0;
}

/// Asks for huge pages. Null if the system refuses the memory.
Mapping map_pages(std::size_t bytes);

}  // namespace einsmith::runtime
