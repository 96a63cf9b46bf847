#pragma once

// The inner loops of sparse products, in vector code. `T` is float or double.

#include <cstdint>

namespace einsmith::sparse {

/// Longer rows are summed in pieces, for balance and for accuracy.
constexpr std::int64_t kLongestRow = 2048;

/// out[r, :] = the sum, over the entries n of row r, of values[n] * dense[columns[n], :]
template <class T, class Index>
struct RowProduct {
  const Index* begins;  // of each row's entries
  const Index* ends;
  std::int64_t entries;
  const Index* columns;
  const T* values;
  std::int64_t value_stride;
  const T* dense;  // row-major, as `out` is
  std::int64_t dense_rows;
  std::int64_t width;
  T* out;
};

enum class Outcome : std::uint8_t {
  done,
  has_long_rows,  // those over `kLongestRow` have come out as 0
  bad_index,      // a row lies outside the entries, or a column is out of range
};

template <class T, class Index>
Outcome multiply_rows(const RowProduct<T, Index>& product, std::int64_t first, std::int64_t last);

/// out[n * out_stride] = the dot product of row left_rows[n] of one matrix and right_rows[n] of
/// another
template <class T>
struct RowDots {
  const T* left;
  const T* right;
  std::int64_t pitch;  // from one row to the next
  std::int64_t width;
  const std::int64_t* left_rows;
  const std::int64_t* right_rows;
  T* out;
  std::int64_t out_stride;
};

template <class T>
void dot_rows(const RowDots<T>& dots, std::int64_t begin, std::int64_t end);

}  // namespace einsmith::sparse
