#pragma once

#include <einsmith/blas/types.h>
#include <einsmith/device.h>
#include <einsmith/error.h>
#include <einsmith/export.h>

#include <string>
#include <string_view>

namespace einsmith {
class Queue;
}  // namespace einsmith

namespace einsmith::blas {

/// How routines run. `Handle{}` is ready to use, and any number of threads may share one.
struct Handle {
  /// Calls are posted to it, and return early unless they give a value. With none they run at once.
  Queue* stream = nullptr;
  /// Only the C interface has scalars by pointer.
  PointerMode pointer_mode = PointerMode::host;
  /// Results are repeatable in both modes.
  AtomicsMode atomics_mode = AtomicsMode::not_allowed;
  /// Of every matrix, as in CBLAS.
  Layout layout = Layout::column_major;

  /// For the library's use: routines then check their sizes and options, and do nothing else.
  bool only_checks = false;

  /// Where vectors and matrices lie. Scalars, lists and results stay on the host.
  Device device = {};
};

/// A routine's argument that is out of its range.
class EINSMITH_EXPORT ArgumentError : public Error {
 public:
  ArgumentError(int position, const std::string& message)
      : Error(ErrorCode::invalid_argument, message), position_(position) {}

  /// From 1, not counting the handle. It is the number that netlib gives to `xerbla`.
  [[nodiscard]] int position() const noexcept { return position_; }

 private:
  int position_;
};

inline Handle create() { return {}; }
/// Throws if there is no such device.
EINSMITH_EXPORT Handle create(Device device);
inline void destroy(Handle& handle) { handle = {}; }
/// 10000 major + 100 minor + patch
EINSMITH_EXPORT int get_version(const Handle& handle = {});

inline void set_stream(Handle& handle, Queue* stream) { handle.stream = stream; }
inline Queue* get_stream(const Handle& handle) { return handle.stream; }
EINSMITH_EXPORT void set_pointer_mode(Handle& handle, PointerMode mode);
inline PointerMode get_pointer_mode(const Handle& handle) { return handle.pointer_mode; }
EINSMITH_EXPORT void set_atomics_mode(Handle& handle, AtomicsMode mode);
inline AtomicsMode get_atomics_mode(const Handle& handle) { return handle.atomics_mode; }

/// These copy x to y, and A to B. Each finds out where its pointers lie, so `set` and `get` are the
/// same. They run on the stream, or at once if there is none.
EINSMITH_EXPORT void set_vector_async(Index n, Index element_bytes, const void* x, Index incx,
                                      void* y, Index incy, Queue* stream);
EINSMITH_EXPORT void set_matrix_async(Index rows, Index columns, Index element_bytes, const void* a,
                                      Index lda, void* b, Index ldb, Queue* stream);
EINSMITH_EXPORT void set_vector(Index n, Index element_bytes, const void* x, Index incx, void* y,
                                Index incy);
EINSMITH_EXPORT void set_matrix(Index rows, Index columns, Index element_bytes, const void* a,
                                Index lda, void* b, Index ldb);
inline constexpr auto& get_vector_async = set_vector_async;
inline constexpr auto& get_matrix_async = set_matrix_async;
inline constexpr auto& get_vector = set_vector;
inline constexpr auto& get_matrix = set_matrix;

/// Writes to the standard error stream that an argument of a routine was illegal.
EINSMITH_EXPORT void xerbla(std::string_view routine, int position);

}  // namespace einsmith::blas
