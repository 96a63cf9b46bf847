#pragma once

// Netlib's BLAS cannot fail, so each of its routines has a way to do without the heap.

#include <einsmith/error.h>

#include <cstddef>
#include <new>

namespace einsmith::blas {

/// What `make` returns, or an empty value if it runs out of memory.
template <class Make>
[[gnu::noinline]] auto unless_out_of_memory(const Make& make) -> decltype(make()) {
  try {
    return make();
  } catch (const std::bad_alloc&) {
    return {};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    return {};
  }
}

/// A product or a triangle that gets no scratch memory packs into this much of the stack.
inline constexpr std::size_t kStackScratchBytes = 28 << 10;

}  // namespace einsmith::blas
