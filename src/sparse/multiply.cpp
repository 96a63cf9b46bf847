#include "sparse/multiply.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/dtype_traits.h"
#include "core/message.h"
#include "cpu/simd/loops.h"
#include "cpu/simd/sort.h"
#include "sparse/checks.h"
#include "sparse/groups.h"
#include "sparse/kernels.h"
#include "sparse/rows.h"
#include "sparse/scatter.h"

namespace einsmith::sparse {
namespace {

using runtime::Buffer;

/// A matrix row by row, in plain parts whose two kinds of index are of one type. `starts` is known
/// to rise, but the columns are not known to be in range.
struct Rows {
  Tensor starts;
  Tensor columns;
  Tensor values;
};

std::int64_t cost_of_entry(std::int64_t width) { return 1 + width / 16; }

/// The pieces of each long row are multiplied apart, and added in double precision.
template <class T, class Index>
bool multiply_long_rows(const RowProduct<T, Index>& whole, std::int64_t rows) {
  std::vector<std::int64_t> long_rows;
  std::vector<Index> begins;
  std::vector<Index> ends;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (whole.ends[row] - whole.begins[row] <= kLongestRow) continue;
    long_rows.push_back(row);
    for (std::int64_t n = whole.begins[row]; n < whole.ends[row]; n += kLongestRow) {
      begins.push_back(static_cast<Index>(n));
      ends.push_back(static_cast<Index>(std::min<std::int64_t>(n + kLongestRow, whole.ends[row])));
    }
  }
  const Buffer<T> partial(std::ssize(begins) * whole.width);
  RowProduct<T, Index> pieces = whole;
  pieces.begins = begins.data();
  pieces.ends = ends.data();
  pieces.out = partial.data();
  std::atomic<bool> is_valid = true;
  runtime::share_chunks(std::ssize(begins), 4, [&](std::int64_t first, std::int64_t last) {
    if (!multiply_rows(pieces, first, last)) is_valid = false;
  });
  const T* piece = partial.data();
  for (const std::int64_t row : long_rows) {
    std::vector<double> sums(whole.width);
    for (std::int64_t n = whole.begins[row]; n < whole.ends[row]; n += kLongestRow) {
      for (double& sum : sums) sum += *piece++;
    }
    std::ranges::copy(sums, whole.out + row * whole.width);
  }
  return is_valid;
}

/// `part` picks the real or the imaginary part of complex values. The tensors count as real ones.
template <class T, class Index>
bool multiply_floats(const Rows& matrix, const Index* starts, int part, const Tensor& dense,
                     const Tensor& out) {
  const std::int64_t parts = core::is_complex(dense.dtype()) ? 2 : 1;
  const RowProduct<T, Index> product{starts,
                                     starts + 1,
                                     elements<Index>(matrix.columns),
                                     elements<T>(matrix.values) + part,
                                     parts,
                                     elements<T>(dense),
                                     dense.shape()[0],
                                     dense.shape()[1] * parts,
                                     elements<T>(out)};
  std::atomic<bool> is_valid = true;
  std::atomic<bool> has_long_rows = false;
  share_rows(starts, out.shape()[0], cost_of_entry(product.width),
             [&](std::int64_t first, std::int64_t last) {
               if (!multiply_rows(product, first, last)) is_valid = false;
               Index spare = 0;
               for (std::int64_t row = first; row < last; ++row)
                 spare |= Index{kLongestRow} - (starts[row + 1] - starts[row]);
               if (spare < 0) has_long_rows = true;
             });
  return is_valid && (!has_long_rows || multiply_long_rows(product, out.shape()[0]));
}

template <class Index>
bool multiply_integers(const Rows& matrix, const Index* starts, const Tensor& dense,
                       const Tensor& out) {
  const auto* const columns = elements<Index>(matrix.columns);
  const Tensor values = ops::plain(matrix.values, DType::u64);
  const std::int64_t width = out.shape()[1];
  std::atomic<bool> is_valid = true;
  share_rows(starts, out.shape()[0], width, [&, width](std::int64_t first, std::int64_t last) {
    for (std::int64_t row = first; row < last; ++row) {
      auto* const sums = elements<std::uint64_t>(out) + row * width;
      std::fill_n(sums, width, 0);
      for (std::int64_t n = starts[row]; n < starts[row + 1]; ++n) {
        if (columns[n] < 0 || columns[n] >= dense.shape()[0]) return is_valid.store(false);
        const std::uint64_t value = elements<std::uint64_t>(values)[n];
        const auto* const from = elements<std::uint64_t>(dense) + columns[n] * width;
        for (std::int64_t k = 0; k < width; ++k) sums[k] += value * from[k];
      }
    }
  });
  return is_valid;
}

/// `source` is where the rows came from, and names an entry that is out of range.
Tensor multiply_by_rows(const Rows& matrix, const Tensor& given, const SparseTensor& source) {
  const DType dtype = given.dtype();
  const DType real = core::real_part(dtype);
  const Tensor dense = ops::plain(given, core::is_float(real) ? dtype : DType::u64);
  const auto product = [&](int part) {
    Tensor out = Tensor::empty({matrix.starts.size() - 1, dense.shape()[1]}, dense.dtype());
    const bool is_valid = with_indices(matrix.starts, [&](const auto* starts) {
      if (real == DType::f32) return multiply_floats<float>(matrix, starts, part, dense, out);
      if (real == DType::f64) return multiply_floats<double>(matrix, starts, part, dense, out);
      return multiply_integers(matrix, starts, dense, out);
    });
    if (is_valid) return out;
    check_in_range(source);
    core::fail(ErrorCode::invalid_argument, "the indices were changed during the call");
  };
  Tensor out = product(0);
  if (!core::is_complex(dtype)) return ops::plain(out, dtype);
  // The imaginary parts of the values give a second product, which is turned by i.
  const Tensor sums = ops::as_real_pairs(out);
  const Tensor turned = ops::as_real_pairs(product(1));
  ops::run(
      "y[r,c,p] += (2 * p - 1) * t[r,c,p]",
      {{"y", sums}, {"t", ops::view_at(turned, 1, turned.shape(), {turned.strides()[0], 2, -1})}});
  return out;
}

/// The product with a vector of floats, from entries in any order, which go to `rows[entry]`.
/// `add_terms(begin, end, add)` calls `add(entry, column)` for those entries.
template <class Index, class AddTerms>
Tensor multiply_scattered(const Tensor& values, const Tensor& given, const Index* rows,
                          std::int64_t row_count, const AddTerms& add_terms) {
  constexpr std::int64_t kEntriesAhead = 24;
  constexpr std::int64_t kCachedRows = 1 << 16;
  const Tensor vector = ops::plain(given);
  Tensor out = Tensor::empty({row_count, 1}, values.dtype());
  const auto run = [&]<class T>(T* to) {
    const auto* const value = elements<T>(values);
    const auto* const x = elements<T>(vector);
    const Buffer<double> sums = scattered_sums<double>(
        values.size(), row_count, [&](std::int64_t begin, std::int64_t end, double* table) {
          const auto add = [=](std::int64_t entry, std::int64_t column) {
            table[rows[entry]] += value[entry] * x[column];
          };
          const std::int64_t middle =
              row_count > kCachedRows ? std::max(end - kEntriesAhead, begin) : begin;
          add_terms(begin, middle, [=](std::int64_t entry, std::int64_t column) {
            __builtin_prefetch(table + rows[entry + kEntriesAhead]);
            add(entry, column);
          });
          add_terms(middle, end, add);
        });
    cpu::simd::for_each_below(
        row_count, [to, sum = sums.data()](std::int64_t n) { to[n] = static_cast<T>(sum[n]); });
  };
  values.dtype() == DType::f32 ? run(elements<float>(out)) : run(elements<double>(out));
  return out;
}

Tensor transposed_csr_times_vector(const SparseTensor& tensor, const Tensor& vector) {
  check_in_range(tensor);
  return with_indices(tensor.crow_indices(), [&]<class Index>(const Index* starts) {
    const auto add_terms = [&](std::int64_t n, std::int64_t end, const auto& add) {
      std::int64_t row = std::upper_bound(starts, starts + tensor.shape()[0], n) - starts - 1;
      for (; n < end; ++row) {
        for (const std::int64_t last = std::min<std::int64_t>(starts[row + 1], end); n < last; ++n)
          add(n, row);
      }
    };
    return multiply_scattered(tensor.values(), vector, elements<Index>(tensor.col_indices()),
                              tensor.shape()[1], add_terms);
  });
}

/// Long rows are multiplied in pieces, which are added in double precision.
template <class T>
void dot_in_pieces(const RowDots<T>& whole, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kLongestPiece = 1 << 14;
  if (whole.width <= kLongestPiece) return dot_rows(whole, begin, end);
  std::vector<double> sums(end - begin);
  for (std::int64_t at = 0; at < whole.width; at += kLongestPiece) {
    RowDots<T> piece = whole;
    piece.left += at;
    piece.right += at;
    piece.width = std::min(kLongestPiece, whole.width - at);
    dot_rows(piece, begin, end);
    for (std::int64_t n = begin; n < end; ++n) {
      T& out = whole.out[n * whole.out_stride];
      sums[n - begin] += out;
      out = static_cast<T>(sums[n - begin]);
    }
  }
}

}  // namespace

Tensor multiply(const SparseTensor& tensor, const Dims& row_axes, const Dims& column_axes,
                const Tensor& dense) {
  const bool is_csr = tensor.layout() == Layout::csr;
  if (is_csr && row_axes == Dims{0} && column_axes == Dims{1}) {
    check_row_starts(tensor);
    return multiply_by_rows({tensor.crow_indices(), tensor.col_indices(), tensor.values()}, dense,
                            tensor);
  }
  const bool can_scatter = dense.shape()[1] == 1 && core::is_float(dense.dtype());
  if (is_csr && can_scatter && row_axes == Dims{1} && column_axes == Dims{0}) {
    return transposed_csr_times_vector(tensor, dense);
  }

  Dims row_shape;
  for (const std::int64_t axis : row_axes) row_shape.push_back(tensor.shape()[axis]);
  const std::int64_t rows = Tensor::placeholder(row_shape, dense.dtype()).size();
  const Tensor indices = coordinates(tensor);
  const Tensor row_keys = linear_keys(indices, tensor.shape(), row_axes);
  const Tensor columns = linear_keys(indices, tensor.shape(), column_axes);
  if (rises_or_stays(positions_in(row_keys))) {
    return multiply_by_rows({row_starts(positions_in(row_keys), rows), columns, tensor.values()},
                            dense, tensor);
  }
  if (can_scatter) {
    const auto add_terms = [column = elements<std::int64_t>(columns)](
                               std::int64_t begin, std::int64_t end, const auto& add) {
      for (std::int64_t n = begin; n < end; ++n) add(n, column[n]);
    };
    return multiply_scattered(tensor.values(), dense, elements<std::int64_t>(row_keys), rows,
                              add_terms);
  }
  const Buffer<std::uint64_t> sorted(tensor.nnz());
  cpu::simd::for_each_below(
      tensor.nnz(), [to = sorted.data(), key = elements<std::int64_t>(row_keys)](std::int64_t n) {
        to[n] = key[n];
      });
  const Buffer<std::int64_t> order = cpu::simd::sort_stably(sorted, rows);
  const Positions sorted_keys(reinterpret_cast<const std::int64_t*>(sorted.data()), sorted.size());
  return multiply_by_rows({row_starts(sorted_keys, rows), ops::gathered_rows(columns, order),
                           ops::gathered_rows(tensor.values(), order)},
                          dense, tensor);
}

Tensor sampled_dots(const Tensor& left, Positions left_rows, const Tensor& right,
                    Positions right_rows) {
  Tensor out = Tensor::empty({std::ssize(left_rows)}, left.dtype());
  if (left.shape()[1] == 0) {
    ops::fill_with_zeros(out);
    return out;
  }
  const Tensor second = ops::plain(right);
  const std::int64_t parts = core::is_complex(left.dtype()) ? 2 : 1;
  const std::int64_t width = left.shape()[1] * parts;
  const auto write = [&](const Tensor& first, int part) {
    const auto run = [&]<class T>(T* to) {
      const RowDots<T> dots{elements<T>(first), elements<T>(second), width,     width,
                            left_rows.data(),   right_rows.data(),   to + part, parts};
      runtime::share_chunks(
          out.size(), core::round_up(1 + (1 << 13) / cost_of_entry(width), 4),
          [&](std::int64_t begin, std::int64_t end) { dot_in_pieces(dots, begin, end); });
    };
    core::real_part(left.dtype()) == DType::f32 ? run(elements<float>(out))
                                                : run(elements<double>(out));
  };
  if (parts == 1) {
    write(ops::plain(left), 0);
    return out;
  }
  // Each part of a complex dot product is a real one, with the first factor rearranged.
  const Tensor pairs = ops::as_real_pairs(ops::plain(left));
  write(ops::run("y[r,c] = conj(x[r,c])", {{"x", left}}), 0);
  write(ops::plain(ops::view_at(pairs, 1, pairs.shape(), {pairs.strides()[0], 2, -1})), 1);
  return out;
}

}  // namespace einsmith::sparse
