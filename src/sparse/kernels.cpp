#include "sparse/kernels.h"

#include <algorithm>
#include <array>
#include <type_traits>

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

/// Of the entries from the first of these rows to the last.
template <class T, class Index>
bool are_in_range(const RowProduct<T, Index>& p, std::int64_t first, std::int64_t last) {
  using Unsigned = std::make_unsigned_t<Index>;
  const Index* const end = p.columns + p.ends[last - 1];
  const Index* column = p.columns + p.begins[first];
  if (column == end) return true;
  Unsigned greatest = 0;
  for (; column != end; ++column) greatest = std::max(greatest, static_cast<Unsigned>(*column));
  return static_cast<Index>(greatest) >= 0 && static_cast<Index>(greatest) < p.dense_rows;
}

/// So many vectors of each row of the result, from `column` on. They stay in registers.
template <int kVectors, bool kPrefetches, class Tag, class T, class Index>
HWY_NOINLINE void multiply_panel(Tag tag, const RowProduct<T, Index> p, std::int64_t first,
                                 std::int64_t last, std::int64_t column) {
  constexpr int kStep = hn::MaxLanes(Tag());
  constexpr std::int64_t kEntriesAhead = 12;
  const T* const dense = p.dense + column;
  const std::int64_t last_entry = p.ends[last - 1] - 1;
  const auto add = [&](std::int64_t n, hn::Vec<Tag>* sums) HWY_ATTR {
    if constexpr (kPrefetches) {
      const T* const later = dense + p.columns[std::min(n + kEntriesAhead, last_entry)] * p.width;
      HWY_UNROLL(8)
      for (int k = 0; k < kVectors * kStep; k += 64 / sizeof(T)) hwy::Prefetch(later + k);
    }
    const T* const from = dense + p.columns[n] * p.width;
    const auto value = hn::Set(tag, p.values[n * p.value_stride]);
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k)
      sums[k] = hn::MulAdd(value, hn::LoadU(tag, from + k * kStep), sums[k]);
  };
  for (std::int64_t row = first; row < last; ++row) {
    const std::int64_t end = p.ends[row] - p.begins[row] > kLongestRow ? 0 : p.ends[row];
    hn::Vec<Tag> sums[kVectors];
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k) sums[k] = hn::Zero(tag);
    std::int64_t n = p.begins[row];
    if constexpr (kVectors == 1) {
      // A single sum would wait for itself.
      auto second = hn::Zero(tag);
      for (; n + 1 < end; n += 2) {
        add(n, sums);
        add(n + 1, &second);
      }
      sums[0] = hn::Add(sums[0], second);
    }
    for (; n < end; ++n) add(n, sums);
    HWY_UNROLL(8)
    for (int k = 0; k < kVectors; ++k)
      hn::StoreU(sums[k], tag, p.out + row * p.width + column + k * kStep);
  }
}

template <class T, class Index>
void gather_terms(const RowProduct<T, Index>& p, std::int64_t begin, std::int64_t count, T* terms) {
  const Index* const columns = p.columns + begin;
  const T* const values = p.values + begin;
  const T* const vector = p.dense;
  std::int64_t n = 0;
  if constexpr (sizeof(Index) <= sizeof(T) && (kLanes<T, 64>) > 1) {
    const hn::CappedTag<T, 64> tag;
    const hn::Rebind<Index, decltype(tag)> stored;
    for (; n + kLanes<T, 64> <= count; n += kLanes<T, 64>) {
      const auto offsets = [&]() HWY_ATTR {
        if constexpr (sizeof(Index) == sizeof(T)) {
          return hn::LoadU(stored, columns + n);
        } else {
          return hn::PromoteTo(hn::RebindToSigned<decltype(tag)>(), hn::LoadU(stored, columns + n));
        }
      }();
      hn::StoreU(hn::Mul(hn::LoadU(tag, values + n), hn::GatherIndex(tag, vector, offsets)), tag,
                 terms + n);
    }
  }
  HWY_UNROLL(4)
  for (; n < count; ++n) terms[n] = values[n] * vector[columns[n]];
}

/// A product with a vector. The terms of a stretch of rows are made in one long loop, and each
/// row's are then added by whole vectors, so that short rows cost few wrong branch predictions.
template <class T, class Index>
void multiply_vector(const RowProduct<T, Index> p, std::int64_t first, std::int64_t last) {
  const hn::CappedTag<T, 8> tag;
  constexpr int kStep = kLanes<T, 8>;
  constexpr int kAtOnce = 4 * kStep;
  alignas(64) std::array<T, kLongestRow + kAtOnce> terms;
  for (std::int64_t row = first; row < last;) {
    const std::int64_t begin = p.begins[row];
    std::int64_t stop = row;
    while (stop < last && p.ends[stop] - begin <= kLongestRow) ++stop;
    if (stop == row) {
      p.out[row++] = 0;
      continue;
    }
    const std::int64_t count = p.ends[stop - 1] - begin;
    gather_terms(p, begin, count, terms.data());
    std::fill_n(&terms[count], kAtOnce, T{0});
    for (; row < stop; ++row) {
      const T* term = &terms[p.begins[row] - begin];
      auto sum = hn::Zero(tag);
      std::int64_t left = p.ends[row] - p.begins[row];
      do {
        hn::Vec<decltype(tag)> parts[4];
        HWY_UNROLL(4)
        for (int k = 0; k < 4; ++k) {
          const auto is_own = hn::Lt(hn::Iota(tag, k * kStep), hn::Set(tag, static_cast<T>(left)));
          parts[k] = hn::IfThenElseZero(is_own, hn::LoadU(tag, term + k * kStep));
        }
        sum = hn::Add(sum, hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])));
        term += kAtOnce;
        left -= kAtOnce;
      } while (left > 0);
      p.out[row] = hn::GetLane(hn::SumOfLanes(tag, sum));
    }
  }
}

/// With the widest vectors that fit. The last one overlaps the one before, so none needs a mask.
template <int kMostLanes, bool kPrefetches, class T, class Index>
void multiply_panels(const RowProduct<T, Index>& p, std::int64_t first, std::int64_t last) {
  constexpr int kStep = kLanes<T, kMostLanes>;
  if constexpr (kStep > 2) {
    if (p.width < kStep) return multiply_panels<kStep / 2, kPrefetches>(p, first, last);
  }
  const hn::CappedTag<T, kStep> tag;
  std::int64_t column = 0;
  const auto take = [&](auto vectors) {
    for (; column + vectors * kStep <= p.width; column += vectors * kStep) {
      multiply_panel<vectors, kPrefetches>(tag, p, first, last, column);
    }
  };
  if constexpr (kStep == kLanes<T, 64>) {
    take(std::integral_constant<int, 8>());
    take(std::integral_constant<int, 4>());
    take(std::integral_constant<int, 2>());
  }
  take(std::integral_constant<int, 1>());
  if (column < p.width) multiply_panel<1, kPrefetches>(tag, p, first, last, p.width - kStep);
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
      left[k] = p.left + p.left_rows[std::min(n + k, end - 1)] * p.pitch;
      right[k] = p.right + p.right_rows[std::min(n + k, end - 1)] * p.pitch;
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
  constexpr std::size_t kCachedBytes = 1 << 20;
  if (!are_in_range(product, first, last)) return false;
  if (product.width == 1) {
    multiply_vector(product, first, last);
  } else if (product.dense_rows * product.width * sizeof(*product.dense) > kCachedBytes) {
    multiply_panels<64, true>(product, first, last);
  } else {
    multiply_panels<64, false>(product, first, last);
  }
  return true;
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
