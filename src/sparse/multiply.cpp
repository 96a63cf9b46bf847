#include "sparse/multiply.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/dtype_traits.h"
#include "runtime/buffer.h"
#include "sparse/checks.h"
#include "sparse/kernels.h"
#include "sparse/rows.h"
#include "sparse/scattered_product.h"

namespace einsmith::sparse {
namespace {

using runtime::Buffer;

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
    if (multiply_rows(pieces, first, last) == Outcome::bad_index) is_valid = false;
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
                                     matrix.values.size(),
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
               const Outcome outcome = multiply_rows(product, first, last);
               if (outcome == Outcome::bad_index) is_valid = false;
               if (outcome == Outcome::has_long_rows) has_long_rows = true;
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
      if (starts[row] < 0 || starts[row] > starts[row + 1] || starts[row + 1] > values.size())
        return is_valid.store(false);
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

/// Nothing if an index is out of range.
std::optional<Tensor> multiply_by_rows(const Rows& matrix, const Tensor& given) {
  const DType dtype = given.dtype();
  const DType real = core::real_part(dtype);
  const Tensor dense = ops::plain(given, core::is_float(real) ? dtype : DType::u64);
  const std::int64_t rows = matrix.starts.size() - 1;
  const auto product = [&](int part) {
    const Tensor out = Tensor::empty({rows, dense.shape()[1]}, dense.dtype());
    const bool is_valid = with_indices(matrix.starts, [&](const auto* starts) {
      if (starts[0] != 0 || starts[rows] != matrix.values.size()) return false;
      if (real == DType::f32) return multiply_floats<float>(matrix, starts, part, dense, out);
      if (real == DType::f64) return multiply_floats<double>(matrix, starts, part, dense, out);
      return multiply_integers(matrix, starts, dense, out);
    });
    return is_valid ? std::optional(out) : std::nullopt;
  };
  std::optional<Tensor> out = product(0);
  if (!out) return out;
  if (!core::is_complex(dtype)) return ops::plain(*out, dtype);
  // The imaginary parts of the values give a second product, which is turned by i.
  const std::optional<Tensor> second = product(1);
  if (!second) return std::nullopt;
  const Tensor sums = ops::as_real_pairs(*out);
  const Tensor turned = ops::as_real_pairs(*second);
  ops::run(
      "y[r,c,p] += (2 * p - 1) * t[r,c,p]",
      {{"y", sums}, {"t", ops::view_at(turned, 1, turned.shape(), {turned.strides()[0], 2, -1})}});
  return out;
}

MatrixView view_of(const SparseTensor& matrix) {
  if (matrix.layout() == Layout::csr) {
    return {MatrixView::Format::csr, matrix.shape(), matrix.crow_indices(), matrix.col_indices(),
            matrix.values()};
  }
  return {MatrixView::Format::coo, matrix.shape(), ops::selected(matrix.indices(), 0, 0),
          ops::selected(matrix.indices(), 0, 1), matrix.values()};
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

std::optional<Tensor> multiply_as_stored(const MatrixView& matrix, const Tensor& dense) {
  // Wider rows repay a sort, after which their sums stay in registers.
  constexpr std::int64_t kWidestScattered = 16;
  if (matrix.format == MatrixView::Format::csr)
    return multiply_by_rows({matrix.rows, matrix.columns, matrix.values}, dense);
  if (!core::is_float(dense.dtype()) || dense.shape()[1] == 0 ||
      dense.shape()[1] > kWidestScattered)
    return std::nullopt;
  if (matrix.format == MatrixView::Format::csc) return scatter_columns(matrix, ops::plain(dense));
  const GatheredRows factor{ops::plain(dense), matrix.columns};
  return scatter_entries(matrix.values, matrix.rows, matrix.shape[0], {&factor, 1});
}

Tensor multiply(const SparseTensor& tensor, const Dims& row_axes, const Dims& column_axes,
                const Tensor& dense) {
  if (tensor.rank() == 2 && row_axes.size() == 1 && column_axes == Dims{1 - row_axes[0]}) {
    const MatrixView matrix = row_axes[0] == 0 ? view_of(tensor) : transposed(view_of(tensor));
    if (std::optional<Tensor> product = multiply_as_stored(matrix, dense)) return *product;
  }
  Dims row_shape;
  for (const std::int64_t axis : row_axes) row_shape.push_back(tensor.shape()[axis]);
  const std::int64_t rows = Tensor::placeholder(row_shape, dense.dtype()).size();
  const Tensor indices = coordinates(tensor);
  const MatrixView matrix{MatrixView::Format::coo,
                          {rows, dense.shape()[0]},
                          linear_keys(indices, tensor.shape(), row_axes),
                          linear_keys(indices, tensor.shape(), column_axes),
                          tensor.values()};
  std::optional<Tensor> product = multiply_as_stored(matrix, dense);
  if (!product) {
    product =
        multiply_by_rows(sorted_into_rows(matrix.rows, rows, matrix.columns, matrix.values), dense);
  }
  if (!product) refuse_changed_indices();
  return *product;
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
