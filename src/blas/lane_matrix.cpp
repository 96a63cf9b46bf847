#include "blas/lane_matrix.h"

#include <cstring>
#include <numeric>

#include "blas/kernels/cache.h"

namespace einsmith::blas {
namespace {

using Count = LaneSolver::Count;
using tuning::kMostLaneOrder;

constexpr auto kCounts = [] {
  std::array<Count, kMostLaneOrder + 1> counts{};
  for (Index n = 0; n <= kMostLaneOrder; ++n) counts[n] = {n / Count::kGroup, n % Count::kGroup};
  return counts;
}();

/// Odd, so that a row's elements spread over the sets of the cache.
Index padded(Index rows) { return rows | 1; }

}  // namespace

template <class T>
Index LaneMatrix<T>::room(Index rows, Index columns) {
  return padded(rows) * padded(columns) * kParts<T> * lanes();
}

template <class T>
LaneMatrix<T>::LaneMatrix(const MatrixForm& form, Real<T>* memory)
    : form_(form),
      memory_(memory),
      row_stride_(kParts<T> * lanes()),
      column_stride_(padded(form.stored_rows) * row_stride_) {
  if (form.is_transposed) std::swap(row_stride_, column_stride_);
}

template <class T>
void LaneMatrix<T>::copy(std::span<const T* const> matrices, bool goes_back) const {
  constexpr Index kStep = LaneCopy::kStepBytes / kBytes<Real<T>>;
  const Index reals = form_.stored_rows * kParts<T>;
  LaneCopy::Arguments arguments;
  for (Index lane = 0, all = lanes(); lane < all; ++lane) {
    arguments.matrices[lane] = matrices[std::min(lane, std::ssize(matrices) - 1)];
  }
  arguments.ld = form_.ld * kBytes<T>;
  arguments.columns = form_.stored_columns;
  arguments.steps = reals / kStep;
  arguments.lanes = memory_;
  arguments.lanes_column = std::max(row_stride_, column_stride_) * kBytes<Real<T>>;
  run_variant(LaneCopy{dtype_of<Real<T>>(), goes_back, static_cast<std::uint8_t>(reals % kStep)},
              arguments);
}

template <class T>
LaneSolver::Arguments LaneMatrix<T>::arguments(bool goes_up) const {
  constexpr Index kReal = kBytes<Real<T>>;
  return {.order = form_.rows(),
          .matrix = at(goes_up ? form_.rows() - 1 : 0, 0),
          .row_stride = (goes_up ? -row_stride_ : row_stride_) * kReal,
          .column_stride = column_stride_ * kReal,
          .group_stride = Count::kGroup * column_stride_ * kReal,
          .count = &kCounts[form_.columns()],
          .first_count = kCounts.data()};
}

template <class T>
void LaneMatrix<T>::factor(int* pivots, Index count) const {
  using Vectors = std::array<Real<T>, kMostLaneOrder * 64 / sizeof(Real<T>)>;
  alignas(64) Vectors masks;
  alignas(64) Vectors distances;
  LaneSolver::Arguments all = arguments(false);
  all.masks = masks.data();
  all.pivots = distances.data();
  run_variant(LaneSolver{dtype_of<T>(), LaneSolver::Kind::factor, pivots != nullptr}, all);
  const int order = form_.rows();
  const int stride = lanes();
  for (Index lane = 0; pivots != nullptr && lane < count; ++lane, pivots += order) {
    for (int k = 1; k < order; ++k) {
      pivots[k - 1] = k + static_cast<int>(distances[(k - 1) * stride + lane]);
    }
    pivots[order - 1] = order;
  }
}

template <class T>
void LaneMatrix<T>::find_zeros(int* info, Index count) const {
  const Index imaginary = kIsComplex<T> ? lanes() : 0;
  std::fill_n(info, count, 0);
  for (Index k = form_.rows(); k > 0; --k) {
    const Real<T>* const parts = at(k - 1, k - 1);
    for (Index lane = 0; lane < count; ++lane) {
      if (parts[lane] == 0 && parts[imaginary + lane] == 0) info[lane] = k;
    }
  }
}

template <class T>
void LaneMatrix<T>::set_permutation(const int* pivots, Index count) const {
  const Index order = form_.rows();
  std::memset(memory_, 0, padded(order) * order * kParts<T> * lanes() * sizeof(Real<T>));
  std::array<int, kMostLaneOrder> columns;
  for (Index lane = 0, all = lanes(); lane < all; ++lane) {
    const int* const own = pivots == nullptr ? pivots : pivots + std::min(lane, count - 1) * order;
    std::iota(columns.begin(), columns.begin() + order, 0);
    for (Index k = 0; own != nullptr && k < order; ++k) std::swap(columns[k], columns[own[k] - 1]);
    for (Index k = 0; k < order; ++k) at(k, columns[k])[lane] = 1;
  }
}

template <class T>
void LaneMatrix<T>::solve(Op op, const LaneMatrix& factors) const {
  const bool transposes = op != Op::none;
  // An upper triangle, walked backwards, is a lower one.
  for (const bool goes_up : {false, true}) {
    const Index corner = goes_up ? form_.rows() - 1 : 0;
    const Index step = goes_up ? -kBytes<Real<T>> : kBytes<Real<T>>;
    LaneSolver::Arguments all = arguments(goes_up);
    all.triangle = factors.at(corner, corner);
    all.triangle_row_stride = factors.row_stride_ * step;
    all.triangle_column_stride = factors.column_stride_ * step;
    if (transposes) std::swap(all.triangle_row_stride, all.triangle_column_stride);
    run_variant(LaneSolver{dtype_of<T>(), LaneSolver::Kind::substitute, false,
                           goes_up == transposes, kIsComplex<T> && op == Op::adjoint},
                all);
  }
}

#define EINSMITH_INSTANTIATE(T) template class LaneMatrix<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
