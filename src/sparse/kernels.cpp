#include "sparse/kernels.h"

#include <algorithm>
#include <array>

#include "cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sparse/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace einsmith::sparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

namespace {

template <class T, int kMostLanes>
constexpr int kLanes = hn::MaxLanes(hn::CappedTag<T, kMostLanes>());

HWY_INLINE bool is_outside(std::int64_t index, std::int64_t extent) {
  return static_cast<std::uint64_t>(index) >= static_cast<std::uint64_t>(extent);
}

/// So many vectors of each row of the result, from `column` on. They stay in registers.
template <int kVectors, class Tag, class T, class Index>
HWY_NOINLINE bool multiply_panel(Tag tag, const RowProduct<T, Index> p, std::int64_t first,
                                 std::int64_t last, std::int64_t column) {
  constexpr int kStep = hn::MaxLanes(Tag());
  const T* const dense = p.dense + column;
  for (std::int64_t row = first; row < last; ++row) {
    const std::int64_t end = p.ends[row] - p.begins[row] > kLongestRow ? 0 : p.ends[row];
    hn::Vec<Tag> sums[kVectors];
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k) sums[k] = hn::Zero(tag);
    for (std::int64_t n = p.begins[row]; n < end; ++n) {
      if (HWY_UNLIKELY(is_outside(p.columns[n], p.dense_rows))) return false;
      const T* const from = dense + p.columns[n] * p.width;
      const auto value = hn::Set(tag, p.values[n * p.value_stride]);
      HWY_UNROLL(8)
      for (int k = 0; k < kVectors; ++k)
        sums[k] = hn::MulAdd(value, hn::LoadU(tag, from + k * kStep), sums[k]);
    }
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k)
      hn::StoreU(sums[k], tag, p.out + row * p.width + column + k * kStep);
  }
  return true;
}

/// With the widest vectors that fit. The last one overlaps the one before, so none needs a mask.
template <int kMostLanes, class T, class Index>
bool multiply_panels(const RowProduct<T, Index>& p, std::int64_t first, std::int64_t last) {
  constexpr int kStep = kLanes<T, kMostLanes>;
  if constexpr (kStep > 1) {
    if (p.width < kStep) return multiply_panels<kStep / 2>(p, first, last);
  }
  const hn::CappedTag<T, kStep> tag;
  bool is_valid = true;
  for (std::int64_t column = 0; is_valid && column < p.width;) {
    const std::int64_t vectors = (p.width - column) / kStep;
    if constexpr (kStep == kLanes<T, 64>) {
      if (vectors >= 2) {
        const int taken = vectors >= 8 ? 8 : vectors >= 4 ? 4 : 2;
        is_valid = taken == 8   ? multiply_panel<8>(tag, p, first, last, column)
                   : taken == 4 ? multiply_panel<4>(tag, p, first, last, column)
                                : multiply_panel<2>(tag, p, first, last, column);
        column += taken * kStep;
        continue;
      }
    }
    is_valid = multiply_panel<1>(tag, p, first, last, vectors > 0 ? column : p.width - kStep);
    column += kStep;
  }
  return is_valid;
}

/// The dot products of four pairs of rows at a time, which hide each other's latency.
template <int kMostLanes, class T>
void dot_quads(const RowDots<T>& dots, std::int64_t begin, std::int64_t end) {
  constexpr int kStep = kLanes<T, kMostLanes>;
  if constexpr (kStep > 1) {
    if (dots.width < kStep) return dot_quads<kStep / 2>(dots, begin, end);
  }
  const RowDots<T> p = dots;
  const hn::CappedTag<T, kStep> tag;
  const std::int64_t whole = p.width / kStep * kStep;
  const auto counted = hn::FirstN(tag, kStep - (p.width - whole));
  for (std::int64_t n = begin; n < end; n += 4) {
    std::array<const T*, 4> left;
    std::array<const T*, 4> right;
    hn::Vec<decltype(tag)> sums[4];
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) {
      left[k] = p.left + p.left_rows[std::min(n + k, end - 1)] * p.width;
      right[k] = p.right + p.right_rows[std::min(n + k, end - 1)] * p.width;
      sums[k] = hn::Zero(tag);
    }
    for (std::int64_t at = 0; at < whole; at += kStep) {
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k) {
        sums[k] = hn::MulAdd(hn::LoadU(tag, left[k] + at), hn::LoadU(tag, right[k] + at), sums[k]);
      }
    }
    HWY_UNROLL(4)
    for (int k = 0; k < 4; ++k) {
      if (whole < p.width) {
        const auto tail = hn::Mul(hn::LoadU(tag, left[k] + p.width - kStep),
                                  hn::LoadU(tag, right[k] + p.width - kStep));
        sums[k] = hn::Add(sums[k], hn::IfThenZeroElse(counted, tail));
      }
      p.out[std::min(n + k, end - 1) * p.out_stride] = hn::GetLane(hn::SumOfLanes(tag, sums[k]));
    }
  }
}

}  // namespace

template <class Product>
bool multiply(const Product& product, std::int64_t first, std::int64_t last) {
  return multiply_panels<64>(product, first, last);
}

template <class T>
void dot(const RowDots<T>& dots, std::int64_t begin, std::int64_t end) {
  dot_quads<64>(dots, begin, end);
}

}  // namespace einsmith::sparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace einsmith::sparse {

template <class T, class Index>
bool multiply_rows(const RowProduct<T, Index>& product, std::int64_t first, std::int64_t last) {
  using Product = RowProduct<T, Index>;
  return EINSMITH_SIMD(multiply<Product>)(product, first, last);
}

template <class T>
void dot_rows(const RowDots<T>& dots, std::int64_t begin, std::int64_t end) {
  EINSMITH_SIMD(dot<T>)(dots, begin, end);
}

template bool multiply_rows(const RowProduct<float, std::int32_t>&, std::int64_t, std::int64_t);
template bool multiply_rows(const RowProduct<float, std::int64_t>&, std::int64_t, std::int64_t);
template bool multiply_rows(const RowProduct<double, std::int32_t>&, std::int64_t, std::int64_t);
template bool multiply_rows(const RowProduct<double, std::int64_t>&, std::int64_t, std::int64_t);
template void dot_rows(const RowDots<float>&, std::int64_t, std::int64_t);
template void dot_rows(const RowDots<double>&, std::int64_t, std::int64_t);

}  // namespace einsmith::sparse
#endif
