#pragma once

#include <span>

#include "blas/block.h"
#include "blas/kernels/lanes.h"

namespace einsmith::blas {

/// Matrices of at most `tuning::kMostLaneOrder` rows and columns, one in each vector lane.
template <class T>
class LaneMatrix {
 public:
  static int lanes() { return geometry<Real<T>>().lanes; }
  /// How many reals of memory one needs.
  static Index room(Index rows, Index columns);

  /// For matrices of that form. The memory is aligned to a vector.
  LaneMatrix(const MatrixForm& form, Real<T>* memory);

  /// With fewer matrices than lanes, the last is repeated.
  void load(std::span<const T* const> matrices) const { copy(matrices, false); }
  void store(std::span<T* const> matrices) const { copy(matrices, true); }

  /// `pivots` has a row for each of the first `count` lanes, or is null.
  void factor(int* pivots, Index count) const;
  /// Gives each lane's first zero on the diagonal, from 1, or else 0.
  void find_zeros(int* info, Index count) const;
  /// Makes each matrix the P of these pivots.
  void set_permutation(const int* pivots, Index count) const;
  /// Applies op(L U)^-1.
  void solve(Op op, const LaneMatrix& factors) const;

 private:
  [[nodiscard]] Real<T>* at(Index row, Index column) const {
    return memory_ + row * row_stride_ + column * column_stride_;
  }
  [[nodiscard]] LaneSolver::Arguments arguments(bool goes_up) const;
  void copy(std::span<const T* const> matrices, bool goes_back) const;

  MatrixForm form_;
  Real<T>* memory_;
  Index row_stride_;
  Index column_stride_;
};

}  // namespace einsmith::blas
