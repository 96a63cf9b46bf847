#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/target.h"

namespace einsmith::cpu {

/// A kernel's constants and then its instructions, which work at the start of any page.
struct CodeImage {
  std::vector<std::uint8_t> bytes;
  std::size_t entry = 0;  // where the instructions start
};

/// Copies the image to pages of its own, which are never writable and executable at once. Null if
/// the host refuses.
std::shared_ptr<const Kernel> make_executable(const CodeImage& image);

bool host_allows_generated_code();

}  // namespace einsmith::cpu
