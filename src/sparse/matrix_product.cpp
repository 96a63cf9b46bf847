// Gustavson's method: one pass counts the entries of each row, and another sums them in a dense
// row.

#include "sparse/matrix_product.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <complex>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/dtype_traits.h"
#include "core/limits.h"
#include "cpu/simd/loops.h"
#include "runtime/buffer.h"
#include "runtime/tasks.h"
#include "sparse/rows.h"

namespace einsmith::sparse {
namespace {

using runtime::Buffer;
using Complex = std::complex<double>;

constexpr std::int64_t kMostInI32 = std::numeric_limits<std::int32_t>::max();

template <class T>
T times(T a, T b) {
  return a * b;
}
/// As in the dense kernels, without the C library's second look at a NaN.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <class T, class Index>
struct TypedRows {
  explicit TypedRows(const Rows& rows)
      : starts(elements<Index>(rows.starts)),
        columns(elements<Index>(rows.columns)),
        values(elements<T>(rows.values)) {}

  Index* starts;
  Index* columns;
  T* values;
};

/// The type in which the values are multiplied.
DType working_type(DType dtype) {
  if (core::is_complex(dtype)) return DType::c128;
  return core::is_float(dtype) ? dtype : DType::u64;
}

Rows converted(const Rows& rows, DType index_type, DType dtype) {
  return {ops::plain(rows.starts, index_type), ops::plain(rows.columns, index_type),
          ops::plain(rows.values, dtype)};
}

/// Calls `body(T(), left, right)` with both in the working type and with one type of index.
template <class Body>
Rows in_working_types(const Rows& left, const Rows& right, const Body& body) {
  const DType dtype = working_type(left.values.dtype());
  const DType index_type =
      left.starts.dtype() == right.starts.dtype() ? left.starts.dtype() : DType::i64;
  const Rows a = converted(left, index_type, dtype);
  const Rows b = converted(right, index_type, dtype);
  Rows product = dtype == DType::f32    ? body(float{}, a, b)
                 : dtype == DType::f64  ? body(double{}, a, b)
                 : dtype == DType::c128 ? body(Complex{}, a, b)
                                        : body(std::uint64_t{}, a, b);
  product.values = ops::plain(product.values, left.values.dtype());
  return product;
}

/// Calls `task(thread, is_first, first, last)` on runs of rows. In its first call, a thread should
/// clear its memory.
template <class Index, class Task>
void share_rows_among(int threads, const Index* starts, std::int64_t rows, const Task& task) {
  const std::int64_t work = starts[rows] + rows;
  const std::int64_t chunks = std::min<std::int64_t>(rows, 256 * threads);
  std::atomic<std::int64_t> next = 0;
  // With two tasks or more there is a team, which hears of an interrupt.
  cpu::simd::share_loop(std::max(threads, 2), 1, [&](std::int64_t thread, std::int64_t /*end*/) {
    if (thread >= threads) return;
    bool is_first = true;
    for (std::int64_t n = next++; n < chunks && !runtime::is_stopped(); n = next++) {
      task(thread, std::exchange(is_first, false),
           row_at(starts, rows, runtime::share_start(work, n, chunks)),
           row_at(starts, rows, runtime::share_start(work, n + 1, chunks)));
    }
  });
}

/// Where each row of the product starts.
template <class Index>
Tensor count_entries(const Rows& left, const Rows& right, std::int64_t columns, int threads) {
  const std::int64_t rows = left.starts.size() - 1;
  Tensor starts = Tensor::empty({rows + 1}, DType::i64);
  auto* const start = elements<std::int64_t>(starts);
  const std::int64_t spacing = core::round_up(columns, 16);
  const Buffer<Index> marks(threads * spacing);
  const TypedRows<void, Index> a(left);
  const TypedRows<void, Index> b(right);
  share_rows_among(
      threads, a.starts, rows,
      [&, a, b, start](std::int64_t thread, bool is_first, std::int64_t first, std::int64_t last) {
        Index* const last_row = marks.data() + thread * spacing;  // that had the column
        if (is_first) std::fill_n(last_row, columns, -1);
        for (std::int64_t row = first; row < last; ++row) {
          std::int64_t count = 0;
          for (std::int64_t n = a.starts[row], end = a.starts[row + 1]; n < end; ++n) {
            visit_indices(b.columns, b.starts[a.columns[n]], b.starts[a.columns[n] + 1],
                          [&](std::int64_t /*at*/, std::int64_t column) {
                            count += last_row[column] != row ? 1 : 0;
                            last_row[column] = static_cast<Index>(row);
                            return true;
                          });
          }
          start[row + 1] = count;
        }
      });
  start[0] = 0;
  std::partial_sum(start, start + rows + 1, start);
  return starts;
}

/// Puts the distinct columns of a row in order.
class ColumnSorter {
 public:
  static constexpr int kLanes = 16;  // `list` has so many spare elements

  explicit ColumnSorter(std::int64_t columns)
      : bits_(core::divide_up(columns, 64)), words_(core::divide_up(columns, 64 * 64)) {}

  template <class Index>
  void sort(std::int32_t* list, std::int64_t count, Index* sorted) {
    constexpr std::int64_t kMostRanked = 192;
    if (count <= kMostRanked) return by_ranks(list, count, sorted);
    if (std::ssize(words_) <= 4 * count) return by_bits(list, count, sorted);
    std::sort(list, list + count);
    std::copy_n(list, count, sorted);
  }

 private:
  /// A column's place is the number of lesser ones, which vectors count without a branch.
  template <class Index>
  static void by_ranks(const std::int32_t* list, std::int64_t count, Index* sorted) {
    using Vector [[gnu::vector_size(32)]] = std::int32_t;
    for (std::int64_t first = 0; first < count; first += kLanes) {
      Vector low;
      Vector high;
      std::memcpy(&low, list + first, sizeof low);
      std::memcpy(&high, list + first + kLanes / 2, sizeof high);
      Vector low_ranks = {};
      Vector high_ranks = {};
      for (std::int64_t n = 0; n < count; ++n) {
        low_ranks -= list[n] < low;
        high_ranks -= list[n] < high;
      }
      std::array<std::int32_t, kLanes> ranks;
      std::memcpy(ranks.data(), &low_ranks, sizeof low);
      std::memcpy(ranks.data() + kLanes / 2, &high_ranks, sizeof high);
      for (std::int64_t k = 0; k < std::min<std::int64_t>(kLanes, count - first); ++k)
        sorted[ranks[k]] = list[first + k];
    }
  }

  template <class Index>
  void by_bits(const std::int32_t* list, std::int64_t count, Index* sorted) {
    for (std::int64_t n = 0; n < count; ++n) {
      bits_[list[n] >> 6] |= std::uint64_t{1} << (list[n] & 63);
      words_[list[n] >> 12] |= std::uint64_t{1} << (list[n] >> 6 & 63);
    }
    for (std::int64_t group = 0; group < std::ssize(words_); ++group) {
      for (std::uint64_t used = std::exchange(words_[group], 0); used != 0; used &= used - 1) {
        const std::int64_t word = 64 * group + std::countr_zero(used);
        for (std::uint64_t set = std::exchange(bits_[word], 0); set != 0; set &= set - 1)
          *sorted++ = static_cast<Index>(64 * word + std::countr_zero(set));
      }
    }
  }

  std::vector<std::uint64_t> bits_;   // one for each column
  std::vector<std::uint64_t> words_;  // one bit for each word of those
};

template <class T, class Index>
void sum_entries(const Rows& left, const Rows& right, std::int64_t columns, int threads,
                 const Rows& product) {
  using Sum = std::conditional_t<std::is_same_v<T, float>, double, T>;
  struct Slot {
    Sum sum;
    std::int64_t last_row;
  };
  const std::int64_t spacing = core::round_up(columns + ColumnSorter::kLanes, 16);
  const Buffer<Slot> all_slots(threads * spacing);
  const Buffer<std::int32_t> lists(threads * spacing);
  std::vector<ColumnSorter> sorters(threads, ColumnSorter(columns));
  const TypedRows<T, Index> a(left);
  const TypedRows<T, Index> b(right);
  const TypedRows<T, Index> c(product);
  share_rows_among(
      threads, a.starts, left.starts.size() - 1,
      [&, a, b, c](std::int64_t thread, bool is_first, std::int64_t first, std::int64_t last) {
        Slot* const slots = all_slots.data() + thread * spacing;
        std::int32_t* const list = lists.data() + thread * spacing;
        if (is_first) std::fill_n(slots, columns, Slot{Sum{}, -1});
        for (std::int64_t row = first; row < last; ++row) {
          std::int64_t count = 0;
          for (std::int64_t n = a.starts[row], end = a.starts[row + 1]; n < end; ++n) {
            const Sum factor = a.values[n];
            const auto add = [&, values = b.values](std::int64_t at, std::int64_t column) {
              const Sum term = times(factor, static_cast<Sum>(values[at]));
              if (slots[column].last_row == row) {
                slots[column].sum += term;
              } else {
                slots[column] = {term, row};
                list[count++] = static_cast<std::int32_t>(column);
              }
              return true;
            };
            visit_indices(b.columns, b.starts[a.columns[n]], b.starts[a.columns[n] + 1], add);
          }
          Index* const sorted = c.columns + c.starts[row];
          T* const sums = c.values + c.starts[row];
          sorters[thread].sort(list, count, sorted);
          for (std::int64_t n = 0; n < count; ++n) sums[n] = static_cast<T>(slots[sorted[n]].sum);
        }
      });
}

template <class T, class Index>
Rows intersect(const Rows& left, const Rows& right) {
  const std::int64_t rows = left.starts.size() - 1;
  const TypedRows<T, Index> a(left);
  const TypedRows<T, Index> b(right);
  // Each run of rows is first written where the left matrix has it, and then moved up.
  const Buffer<Index> columns(left.values.size());
  const Buffer<T> values(left.values.size());
  const Tensor starts = Tensor::empty({rows + 1}, left.starts.dtype());
  auto* const start = elements<Index>(starts);
  share_rows(a.starts, rows, 4,
             [a, b, start, to_column = columns.data(), to_value = values.data()](
                 std::int64_t first, std::int64_t last) {
               std::int64_t found = a.starts[first];
               for (std::int64_t row = first; row < last; ++row) {
                 const std::int64_t before = found;
                 const std::int64_t end = a.starts[row + 1];
                 const std::int64_t other_end = b.starts[row + 1];
                 for (std::int64_t n = a.starts[row], k = b.starts[row];
                      n < end && k < other_end;) {
                   const Index own = a.columns[n];
                   const Index other = b.columns[k];
                   to_column[found] = own;
                   to_value[found] = times(a.values[n], b.values[k]);
                   found += own == other ? 1 : 0;
                   n += own <= other ? 1 : 0;
                   k += other <= own ? 1 : 0;
                 }
                 start[row + 1] = static_cast<Index>(found - before);
               }
             });
  start[0] = 0;
  std::partial_sum(start, start + rows + 1, start);
  Rows product{starts, Tensor::empty({start[rows]}, starts.dtype()),
               Tensor::empty({start[rows]}, left.values.dtype())};
  const TypedRows<T, Index> c(product);
  share_rows(a.starts, rows, 4, [&](std::int64_t first, std::int64_t last) {
    const std::int64_t count = start[last] - start[first];
    std::copy_n(columns.data() + a.starts[first], count, c.columns + start[first]);
    std::copy_n(values.data() + a.starts[first], count, c.values + start[first]);
  });
  return product;
}

}  // namespace

Rows matrix_product(const Rows& left, const Rows& right, std::int64_t columns) {
  constexpr double kTermsOfThread = 1 << 12;
  core::check_limit("a row of a product of sparse operands", columns, "columns", kMostInI32);
  const std::int64_t rows = left.starts.size() - 1;
  const double terms =
      static_cast<double>(left.values.size()) *
      (1 + static_cast<double>(right.values.size()) / static_cast<double>(right.starts.size()));
  const int threads =
      runtime::threads_for(terms / std::max(kTermsOfThread, static_cast<double>(columns) / 4));
  return in_working_types(left, right, [&]<class T>(T /*zero*/, const Rows& a, const Rows& b) {
    const DType dtype = a.values.dtype();
    const bool is_narrow = a.starts.dtype() == DType::i32 && rows <= kMostInI32;
    const Tensor starts =
        is_narrow ? count_entries<std::int32_t>(a, b, columns, threads)
                  : count_entries<std::int64_t>(converted(a, DType::i64, dtype),
                                                converted(b, DType::i64, dtype), columns, threads);
    const std::int64_t entries = elements<std::int64_t>(starts)[rows];
    const DType index_type = is_narrow && entries <= kMostInI32 ? DType::i32 : DType::i64;
    Rows product{ops::plain(starts, index_type), Tensor::empty({entries}, index_type),
                 Tensor::empty({entries}, dtype)};
    const auto sum =
        index_type == DType::i32 ? sum_entries<T, std::int32_t> : sum_entries<T, std::int64_t>;
    sum(converted(a, index_type, dtype), converted(b, index_type, dtype), columns, threads,
        product);
    return product;
  });
}

Rows elementwise_product(const Rows& left, const Rows& right) {
  return in_working_types(left, right, []<class T>(T /*zero*/, const Rows& a, const Rows& b) {
    return a.starts.dtype() == DType::i32 ? intersect<T, std::int32_t>(a, b)
                                          : intersect<T, std::int64_t>(a, b);
  });
}

}  // namespace einsmith::sparse
