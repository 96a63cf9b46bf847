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

struct RowLengths {
  bool are_valid;
  bool has_long_ones;
  /// Short, and mostly as long as the row before, so that a loop's end is predicted.
  bool are_regular;
};

template <class T, class Index>
RowLengths survey(const RowProduct<T, Index>& p, std::int64_t first, std::int64_t last) {
  using Unsigned = std::make_unsigned_t<Index>;
  constexpr std::int64_t kLongestRegular = 32;
  const auto length = [&](std::int64_t row) {
    return static_cast<Index>(static_cast<Unsigned>(p.ends[row]) -
                              static_cast<Unsigned>(p.begins[row]));
  };
  Index signs = p.begins[first] | p.ends[first] | length(first);
  Index longest = length(first);
  Unsigned changes = 0;
  for (std::int64_t row = first + 1; row < last; ++row) {
    signs |= p.ends[row] | length(row);
    longest = std::max(longest, length(row));
    changes += length(row) != length(row - 1) ? 1 : 0;
  }
  return {signs >= 0 && p.ends[last - 1] <= p.entries, longest > kLongestRow,
          longest <= kLongestRegular && static_cast<std::int64_t>(changes) <= (last - first) / 4};
}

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

/// A product of regular rows with a few columns, in one pass that also
/// checks the indices. `kHalves` vectors, which may overlap, cover a row of the result.
template <int kStep, int kHalves, class T, class Index>
HWY_NOINLINE bool multiply_regular(const RowProduct<T, Index> p, std::int64_t first,
                                   std::int64_t last) {
  constexpr std::int64_t kEntriesAhead = 256;
  const hn::CappedTag<T, kStep> tag;
  const std::int64_t width = kHalves == 1 ? kStep : p.width;
  const auto limit = static_cast<std::uint64_t>(p.dense_rows);
  for (std::int64_t row = first; row < last; ++row) {
    const std::int64_t begin = p.begins[row];
    const std::int64_t end = p.ends[row];
    const std::int64_t later = std::min(begin + kEntriesAhead, p.entries);
    hwy::Prefetch(p.values + later);
    hwy::Prefetch(p.columns + later);
    auto low = hn::Zero(tag);
    auto high = hn::Zero(tag);
    T single = 0;
    HWY_UNROLL(4)
    for (std::int64_t n = begin; n < end; ++n) {
      const std::int64_t column = p.columns[n];
      if (HWY_UNLIKELY(static_cast<std::uint64_t>(column) >= limit)) return false;
      const T* const from = p.dense + column * width;
      if constexpr (kStep == 1) {
        single += p.values[n] * *from;
      } else {
        const auto value = hn::Set(tag, p.values[n]);
        low = hn::MulAdd(value, hn::LoadU(tag, from), low);
        if constexpr (kHalves == 2)
          high = hn::MulAdd(value, hn::LoadU(tag, from + width - kStep), high);
      }
    }
    if constexpr (kStep == 1) {
      p.out[row] = single;
    } else {
      hn::StoreU(low, tag, p.out + row * width);
      if constexpr (kHalves == 2) hn::StoreU(high, tag, p.out + (row + 1) * width - kStep);
    }
  }
  return true;
}

/// For a width of at most two vectors of `kStep` lanes.
template <int kStep, class T, class Index>
bool multiply_narrow(const RowProduct<T, Index>& p, std::int64_t first, std::int64_t last) {
  if constexpr (kStep > 1) {
    if (p.width < kStep) return multiply_narrow<kStep / 2>(p, first, last);
    if (p.width > kStep) return multiply_regular<kStep, 2>(p, first, last);
  }
  return multiply_regular<kStep, 1>(p, first, last);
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
  constexpr std::int64_t kEntriesAhead = 8;
  constexpr std::int64_t kOfLine = 64 / sizeof(T);
  const RowDots<T> p = dots;
  const std::int64_t prefetched = std::min(p.width, 4 * kOfLine);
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
      const T* const later =
          p.right + p.right_rows[std::min(n + k + kEntriesAhead, end - 1)] * p.pitch;
      for (std::int64_t at = 0; at < prefetched; at += kOfLine) hwy::Prefetch(later + at);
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
Outcome multiply(const Product& product, std::int64_t first, std::int64_t last) {
  constexpr std::size_t kCachedBytes = 1 << 20;
  constexpr int kStep = kLanes<std::remove_pointer_t<decltype(product.out)>, 8>;
  const RowLengths lengths = survey(product, first, last);
  if (!lengths.are_valid) return Outcome::bad_index;
  if (lengths.are_regular && product.value_stride == 1 && product.width > 0 &&
      product.width <= (kStep > 1 ? 2 * kStep : 1)) {
    return multiply_narrow<kStep>(product, first, last) ? Outcome::done : Outcome::bad_index;
  }
  // The check brings these rows' columns into the cache, so memory is still read once.
  if (!are_in_range(product, first, last)) return Outcome::bad_index;
  if (product.width == 1) {
    multiply_vector(product, first, last);
  } else if (product.dense_rows * product.width * sizeof(*product.dense) > kCachedBytes) {
    multiply_panels<64, true>(product, first, last);
  } else {
    multiply_panels<64, false>(product, first, last);
  }
  return lengths.has_long_ones ? Outcome::has_long_rows : Outcome::done;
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
Outcome multiply_rows(const RowProduct<T, Index>& product, std::int64_t first, std::int64_t last) {
  using Product = RowProduct<T, Index>;
  return EINSMITH_SIMD(multiply<Product>)(product, first, last);
}

template <class T>
void dot_rows(const RowDots<T>& dots, std::int64_t begin, std::int64_t end) {
  EINSMITH_SIMD(dot<T>)(dots, begin, end);
}

template Outcome multiply_rows(const RowProduct<float, std::int32_t>&, std::int64_t, std::int64_t);
template Outcome multiply_rows(const RowProduct<float, std::int64_t>&, std::int64_t, std::int64_t);
template Outcome multiply_rows(const RowProduct<double, std::int32_t>&, std::int64_t, std::int64_t);
template Outcome multiply_rows(const RowProduct<double, std::int64_t>&, std::int64_t, std::int64_t);
template void dot_rows(const RowDots<float>&, std::int64_t, std::int64_t);
template void dot_rows(const RowDots<double>&, std::int64_t, std::int64_t);

}  // namespace einsmith::sparse
#endif
