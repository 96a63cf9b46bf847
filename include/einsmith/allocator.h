#pragma once

#include <einsmith/export.h>

#include <cstddef>
#include <memory>

namespace einsmith {

/// Gives that many bytes, aligned to 64, or null to leave the request to the library.
using Allocator = std::shared_ptr<void> (*)(std::size_t bytes);

/// While it lives, each new tensor that this thread makes on the CPU asks `allocator` for its
/// memory, and has that as its `owner`. So another library can own the results of a call. Of nested
/// scopes, only the innermost is asked; a null `allocator` asks nobody.
class EINSMITH_EXPORT AllocatorScope {
 public:
  explicit AllocatorScope(Allocator allocator);
  ~AllocatorScope();
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;

 private:
  Allocator outer_;
};

}  // namespace einsmith
