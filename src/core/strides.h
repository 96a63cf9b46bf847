#pragma once

#include <einsmith/dims.h>
#include <einsmith/tensor.h>

#include <cstdint>
#include <string_view>

namespace einsmith::core {

/// No array may span more, which leaves room to add offsets without overflow.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 62;

/// The bytes of a dense array, whose sizes must not be negative. Throws that `subject` is too large
/// if they pass `kMaxBytes`, or would without its axes of size 0.
std::int64_t dense_bytes(std::string_view subject, const Dims& shape, DType dtype);

Dims row_major_strides(const Dims& shape);
Dims column_major_strides(const Dims& shape);

/// As NumPy's F_CONTIGUOUS flag.
bool is_column_major(const Tensor& tensor);

/// Whether the address ranges of the two meet. Interleaved tensors count as overlapping.
bool may_overlap(const Tensor& a, const Tensor& b);

/// Whether two indices lead to one element. Exact, but that it gives up and says yes where
/// interleaved axes hold millions of elements.
bool overlaps_itself(const Dims& shape, const Dims& strides);

}  // namespace einsmith::core
