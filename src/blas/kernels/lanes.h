#pragma once

// Kernels for small matrices that lie side by side, one in each lane. An element of all of them
// takes one vector, and a complex one two. Strides are in bytes.

#include "blas/kernels/variant.h"

namespace einsmith::blas {

/// Moves matrices into the lanes, or back.
struct LaneCopy {
  static constexpr int kStepBytes = 16;
  static constexpr int kMostLanes = 16;

  struct Arguments {
    std::array<const void*, kMostLanes> matrices;
    Index ld;
    Index columns;
    Index steps;  // of `kStepBytes` of a column
    void* lanes;
    Index lanes_column;
  };

  DType real_type;
  bool goes_back;
  std::uint8_t rest;  // reals of a column that follow the steps

  [[nodiscard]] cpu::ir::Function emit() const;
};

struct LaneSolver {
  enum class Kind : std::uint8_t {
    factor,      // the matrix in place
    substitute,  // matrix = L^-1 matrix, for a lower triangle L
  };

  /// So many columns, as groups of `kGroup` and single ones.
  struct Count {
    static constexpr int kGroup = 4;
    Index groups;
    Index singles;
  };

  struct Arguments {
    Index order;
    void* matrix;
    Index row_stride;
    Index column_stride;
    Index group_stride;
    const Count* count;  // of its columns, in a table of all counts from 0 up
    // For `factor`.
    const Count* first_count;
    void* masks;   // room for a vector for each row
    void* pivots;  // gets a vector for each step: how far below the diagonal its pivot was
    // For `substitute`.
    const void* triangle;
    Index triangle_row_stride;
    Index triangle_column_stride;
  };

  DType type;
  Kind kind;
  bool pivots = false;
  bool is_unit = false;
  bool conjugates = false;

  [[nodiscard]] cpu::ir::Function emit() const;
};

}  // namespace einsmith::blas
