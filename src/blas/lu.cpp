// Batches of LU factors. Small matrices lie in the vector lanes, and others go one by one.

#include "blas/batch.h"
#include "blas/lane_matrix.h"
#include "core/message.h"

namespace einsmith::blas {
namespace {

using tuning::kMostLaneOrder;

/// Applies the exchanges of some steps, or undoes them.
template <class T>
void exchange_rows(const MatrixView<T>& a, const int* pivots, Range steps, bool undoes = false) {
  const Block<T> block = block_of(a);
  for (Index j = 0; pivots != nullptr && j < a.columns(); ++j) {
    for (Index n = 0; n < steps.size(); ++n) {
      const Index k = undoes ? steps.end - 1 - n : steps.begin + n;
      std::swap(block(k, j), block(pivots[k] - 1, j));
    }
  }
}

/// Factors some columns, from the diagonal down, by halves.
template <class T>
void factor_columns(const MatrixView<T>& a, Range columns, int* pivots) {
  const Range all = {0, a.rows()};
  if (columns.size() == 1) {
    const Index k = columns.begin;
    const Block<T> block = block_of(a);
    T* const top = &block(k, k);
    if (pivots != nullptr) {
      const Index distance = Views<T>::find_largest({top, all.end - k, block.row_stride});
      pivots[k] = k + distance + 1;
      std::swap(*top, block(k + distance, k));
    }
    const T pivot = *top;
    for (Index i = k + 1; pivot != T{} && i < all.end; ++i)
      block(i, k) = quotient(block(i, k), pivot);
    return;
  }
  const Range left = {columns.begin, columns.begin + columns.size() / 2};
  const Range right = {left.end, columns.end};
  const Range below = {left.end, all.end};
  factor_columns(a, left, pivots);
  exchange_rows(window(a, all, right), pivots, left);
  Views<T>::solve(T{1}, window(a, left, left).as(Structure::unit_triangular, Fill::lower),
                  window(a, left, right));
  Views<T>::multiply(T{-1}, window(a, below, left), window(a, left, right), T{1},
                     window(a, below, right));
  factor_columns(a, right, pivots);
  exchange_rows(window(a, all, left), pivots, right);
}

template <class T>
int first_zero(const MatrixView<const T>& factors) {
  for (Index k = 0; k < factors.rows(); ++k) {
    if (factors.data[k * (factors.ld + 1)] == T{}) return k + 1;
  }
  return 0;
}

template <class T>
void solve_one(Op op, const MatrixView<const T>& factors, const MatrixView<T>& b) {
  const MatrixView<const T> lower = factors.as(Structure::unit_triangular, Fill::lower).with(op);
  const MatrixView<const T> upper = factors.as(Structure::triangular, Fill::upper).with(op);
  Views<T>::solve(T{1}, op == Op::none ? lower : upper, b);
  Views<T>::solve(T{1}, op == Op::none ? upper : lower, b);
}

template <class T>
int invert_one(const MatrixView<const T>& factors, const int* pivots, const MatrixView<T>& c) {
  if (const int zero = first_zero(factors); zero > 0) return zero;
  Views<T>::add(T{}, c, T{}, c, c);
  for (Index k = 0; k < c.rows(); ++k) c.data[k * (c.ld + 1)] = 1;
  exchange_rows(c, pivots, {0, c.rows()});
  solve_one(Op::none, factors, c);
  return 0;
}

template <class Batch>
Index check_square(const char* name, const Batch& batch, Index count) {
  check_general(name, batch.form);
  check_batch(name, batch, count);
  require(!batch.form.is_conjugated, "a batch to factor or invert cannot be conjugated");
  require_equal("the height of a matrix", batch.form.rows(), "its width", batch.form.columns());
  return batch.form.rows();
}

void check_pivots(const int* pivots, Index order, Index count) {
  for (Index n = 0; pivots != nullptr && n < order * count; ++n) {
    if (pivots[n] >= 1 && pivots[n] <= order) continue;
    core::fail(ErrorCode::invalid_argument, "pivot ", n % order, " of matrix ", n / order, " is ",
               pivots[n], ", but must be from 1 to ", order);
  }
}

template <class Int>
Int* pivots_of(Int* pivots, Index order, Index n) {
  return pivots == nullptr ? pivots : pivots + n * order;
}

/// Calls `in_lanes(first, count, memory, more_memory)` with as many small matrices as fill the
/// lanes, or `alone(n)` with each large one.
template <class T, class InLanes, class Alone>
void for_each_matrix(Index count, Index order, Index columns, const InLanes& in_lanes,
                     const Alone& alone) {
  const bool is_small = order <= kMostLaneOrder && columns <= kMostLaneOrder;
  const Index lanes = is_small ? LaneMatrix<T>::lanes() : 1;
  const double terms = static_cast<double>(order * order) * static_cast<double>(order + columns);
  share_batch<T>(count, lanes, terms, [&](Range part) {
    for (Index n = part.begin; !is_small && n < part.end; ++n) alone(n);
    if (!is_small) return;
    const Index room = LaneMatrix<T>::room(order, std::max(order, columns));
    auto* memory = reinterpret_cast<Real<T>*>(runtime::thread_scratch(2 * room * sizeof(Real<T>)));
    for (Index n = part.begin; n < part.end; n += lanes) {
      in_lanes(n, std::min(lanes, part.end - n), memory, memory + room);
    }
  });
}

/// Without `is_factored`, it factors copies.
template <class T>
void invert_all(const typename Views<T>::ConstBatch& a, bool is_factored, const int* pivots,
                const typename Views<T>::Batch& c, int* info) {
  const Index count = std::ssize(c.data);
  const Index order = check_square("A", a, count);
  require_equal("the order of A", order, "the order of C", check_square("C", c, count));
  if (info == nullptr && count > 0) refuse_null("info");
  check_pivots(pivots, order, count);
  if (order == 0) return void(std::fill_n(info, count, 0));
  for (Index n = 0; n < count; ++n) require(a.data[n] != c.data[n], "C must not be A itself");
  const auto in_lanes = [&](Index first, Index size, Real<T>* memory, Real<T>* more) {
    const LaneMatrix<T> factors(a.form, memory);
    const LaneMatrix<T> inverse(c.form, more);
    std::array<int, kMostLaneOrder * LaneCopy::kMostLanes> own;
    factors.load(a.data.subspan(first, size));
    if (!is_factored) factors.factor(own.data(), size);
    factors.find_zeros(info + first, size);
    inverse.set_permutation(is_factored ? pivots_of(pivots, order, first) : own.data(), size);
    inverse.solve(Op::none, factors);
    inverse.store(c.data.subspan(first, size));
  };
  for_each_matrix<T>(count, order, order, in_lanes, [&](Index n) {
    if (is_factored) return void(info[n] = invert_one(a[n], pivots_of(pivots, order, n), c[n]));
    Buffer<T> elements;
    Buffer<int> rows;
    const MatrixView<T> copy = dense_view(elements.hold(order * order), order, order, order);
    int* const own = rows.hold(order);
    if (copy.data == nullptr || own == nullptr) throw std::bad_alloc();
    Views<T>::add(T{1}, a[n], T{}, copy, copy);
    factor_columns(copy, {0, order}, own);
    info[n] = invert_one<T>(copy, own, c[n]);
  });
}

}  // namespace

template <Element T>
void Views<T>::factor(const Batch& a, int* pivots, int* info) {
  const Index count = std::ssize(a.data);
  const Index order = check_square("A", a, count);
  if (info == nullptr && count > 0) refuse_null("info");
  if (order == 0) return void(std::fill_n(info, count, 0));
  const auto in_lanes = [&](Index first, Index size, Real<T>* memory, Real<T>* /*more*/) {
    const LaneMatrix<T> matrix(a.form, memory);
    matrix.load(a.data.subspan(first, size));
    matrix.factor(pivots_of(pivots, order, first), size);
    matrix.find_zeros(info + first, size);
    matrix.store(a.data.subspan(first, size));
  };
  for_each_matrix<T>(count, order, 0, in_lanes, [&](Index n) {
    factor_columns(a[n], {0, order}, pivots_of(pivots, order, n));
    info[n] = first_zero<T>(a[n]);
  });
}

template <Element T>
void Views<T>::solve_factored(Op op, const ConstBatch& factors, const int* pivots, const Batch& b) {
  const Index count = std::ssize(b.data);
  const Index order = check_square("A", factors, count);
  check_general("B", b.form);
  check_batch("B", b, count);
  require_equal("the order of A", order, "the height of B", b.form.rows());
  if (is_empty(b.form)) return;
  check_pivots(pivots, order, count);
  const auto with_exchanges = [&](Index first, Index size, const auto& solve_triangles) {
    if (op != Op::none) solve_triangles();
    for (Index n = first; n < first + size; ++n) {
      exchange_rows(b[n], pivots_of(pivots, order, n), {0, order}, op != Op::none);
    }
    if (op == Op::none) solve_triangles();
  };
  const auto in_lanes = [&](Index first, Index size, Real<T>* memory, Real<T>* more) {
    with_exchanges(first, size, [&] {
      const LaneMatrix<T> triangles(factors.form, memory);
      const LaneMatrix<T> sides(b.form, more);
      triangles.load(factors.data.subspan(first, size));
      sides.load(b.data.subspan(first, size));
      sides.solve(op, triangles);
      sides.store(b.data.subspan(first, size));
    });
  };
  for_each_matrix<T>(count, order, b.form.columns(), in_lanes, [&](Index n) {
    with_exchanges(n, 1, [&] { solve_one(op, factors[n], b[n]); });
  });
}

template <Element T>
void Views<T>::invert_factored(const ConstBatch& factors, const int* pivots, const Batch& c,
                               int* info) {
  invert_all<T>(factors, true, pivots, c, info);
}

template <Element T>
void Views<T>::invert(const ConstBatch& a, const Batch& c, int* info) {
  invert_all<T>(a, false, nullptr, c, info);
}

EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE_VIEWS)

}  // namespace einsmith::blas
