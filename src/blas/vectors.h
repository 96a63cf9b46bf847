#pragma once

#include "blas/block.h"
#include "blas/kernels/cache.h"
#include "blas/kernels/run.h"

namespace einsmith::blas {

/// Fills in the run's length, and gives its rest.
template <class T>
[[gnu::always_inline]] inline std::uint8_t split_run(Index size, RunLength& length,
                                                     int unrolled = RunLength::kUnrolled) {
  const Geometry& sizes = geometry<T>();
  const auto vectors = static_cast<std::uint64_t>(size) >> sizes.lane_shift;
  length.bodies = unrolled == 1 ? 0 : vectors / RunLength::kUnrolled;
  length.vectors = vectors - length.bodies * RunLength::kUnrolled;
  return size & (sizes.lanes - 1);
}

/// Runs a kernel along adjacent elements. A long run begins with the few that align y.
template <class T>
[[gnu::always_inline]] inline void run_along(VectorRun::Kind kind, const T* x, const T* y,
                                             Index size, bool conjugates_x,
                                             VectorRun::Arguments& arguments) {
  std::uint8_t head = 0;
  if (size * kBytes<T> >= tuning::kLeastAlignedBytes && kind < VectorRun::Kind::find_largest) {
    head = -reinterpret_cast<std::uintptr_t>(y) / sizeof(T) & (geometry<T>().lanes - 1);
  }
  arguments.x = x;
  arguments.y = y;
  const std::uint8_t rest = split_run<T>(size - head, arguments.length);
  run_variant(VectorRun{dtype_of<T>(), kind, head, rest, conjugates_x}, arguments);
}

template <class T>
VectorView<T> part_of(const VectorView<T>& vector, Range range) {
  return {vector.data + range.begin * vector.stride, range.size(), vector.stride,
          vector.is_conjugated};
}

/// On this thread, and unchecked.
template <class T>
void copy_vector(const VectorView<const T>& x, const VectorView<T>& y);

/// y *= beta, where 0 clears y whatever it held.
template <class T>
void rescale(Value<T> beta, const VectorView<T>& y);

/// The elements side by side: where they lie if they are so already, and else in `buffer`. Null if
/// there is no memory for that.
template <class T>
const T* adjacent(const VectorView<const T>& x, Buffer<T>& buffer) {
  if (x.stride == 1 && !(kIsComplex<T> && x.is_conjugated)) return x.data;
  T* const copy = buffer.hold(x.size);
  if (copy != nullptr) copy_vector<T>(x, {copy, x.size});
  return copy;
}

}  // namespace einsmith::blas
