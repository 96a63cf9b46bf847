#pragma once

// Every level 2 operation is a sweep over the columns of a stored matrix.

#include "blas/kernels/run.h"
#include "blas/numbers.h"
#include "blas/tuning.h"

#include <einsmith/blas/views.h>

namespace einsmith::blas {

/// Where each column's elements lie, in any storage.
template <class T>
class StoredColumns {
 public:
  /// Of a triangle, the diagonal is left out.
  StoredColumns(const MatrixForm& form, const T* data)
      : data_(const_cast<T*>(data)),
        step_(form.ld),
        below_(form.stored_rows),
        above_(form.stored_columns) {
    const bool is_upper = form.fill == Fill::upper;
    const bool is_triangle = form.structure != Structure::general;
    if (form.storage == Storage::band) {
      start_ = form.above;
      step_ = form.ld - 1;
      below_ = form.below;
      above_ = form.above;
    } else if (form.storage == Storage::packed) {
      step_ = is_upper ? 1 : form.stored_rows - 1;
      growth_ = is_upper ? 1 : -1;
    }
    if (is_triangle) (is_upper ? below_ : above_) = -1;
  }

  /// Indexed by row.
  [[nodiscard]] T* operator[](Index column) const {
    return data_ + (start_ + column * step_ + growth_ * (column * (column - 1) >> 1));
  }
  [[nodiscard]] Range rows_of(Index column) const { return {column - above_, column + below_ + 1}; }
  /// What these rows or columns reach, with the diagonal.
  [[nodiscard]] Range columns_in(Range rows) const {
    return {rows.begin - std::max<Index>(below_, 0), rows.end + std::max<Index>(above_, 0)};
  }
  [[nodiscard]] Range rows_in(Range columns) const {
    return {columns.begin - std::max<Index>(above_, 0), columns.end + std::max<Index>(below_, 0)};
  }

  /// From a column to the next, and how that changes from each to the next.
  [[nodiscard]] Index step_after(Index column) const { return step_ + growth_ * column; }
  [[nodiscard]] Index growth() const { return growth_; }
  [[nodiscard]] Index below() const { return below_; }
  [[nodiscard]] Index above() const { return above_; }

 private:
  T* data_;
  Index start_ = 0;
  Index step_;
  Index growth_ = 0;
  Index below_;
  Index above_;
};

/// How a sweep sees the diagonal of a triangle.
enum class Diagonal : std::uint8_t { skipped, stored, real, unit };

/// The vectors and actions are those of `ColumnRun`.
template <class T>
struct Sweep {
  StoredColumns<T> columns;
  Diagonal diagonal = Diagonal::skipped;
  std::uint8_t actions = 0;
  std::uint8_t conjugates = 0;
  T alpha = 1;
  T beta = 1;
  const T* row_in = nullptr;
  T* row_out = nullptr;
  const T* column_in = nullptr;
  T* column_out = nullptr;

  /// Over what is stored of a rectangle: on this thread, and on as many as that repays.
  void run(Range rows, Range span) const;
  void run_shared(Range rows, Range span) const {
    constexpr Index kFew = 2 * tuning::kBytesPerThread / kBytes<T>;
    rows.size() * span.size() < kFew ? run(rows, span) : split_and_run(rows, span);
  }
  void split_and_run(Range rows, Range span) const;
};

}  // namespace einsmith::blas
