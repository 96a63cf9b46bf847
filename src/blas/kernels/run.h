#pragma once

// Kernels that go once along adjacent elements.

#include "blas/kernels/variant.h"

namespace einsmith::blas {

/// A length, as bodies of `kUnrolled` vectors, single vectors, and a rest that the variant fixes.
struct RunLength {
  static constexpr int kUnrolled = 4;

  Index bodies;
  Index vectors;
};

/// Level 1.
struct VectorRun {
  enum class Kind : std::uint8_t {
    swap,
    scale,   // x *= xx
    add,     // y += xx x
    rotate,  // (x, y) = (xx x + xy y, yx x + yy y), with real xx and yy
    // These leave an element in `result`.
    dot,
    sum_absolute,  // for real types
    sum_squares,
    // These leave a magnitude and then its first position, as reals. They pass over NaN.
    find_largest,
    find_smallest,  // the magnitude is negated
  };

  struct Arguments {
    const void* x;
    const void* y;
    RunLength length;
    AnyNumber xx;
    AnyNumber xy;
    AnyNumber yx;
    AnyNumber yy;
    mutable AnyNumber result;
  };

  DType type;
  Kind kind;
  /// Elements that come first, so that the rest are aligned. A sum's bits do not depend on it.
  std::uint8_t head;
  std::uint8_t rest;
  bool conjugates_x = false;

  [[nodiscard]] cpu::ir::Function emit() const;
  void run_plainly(const Arguments& arguments) const;
};

/// Level 2: groups of columns, which all cover the same rows. Vectors have adjacent elements.
struct ColumnRun {
  static constexpr int kMostColumns = 8;

  enum Action : std::uint8_t {
    kSpreads = 1,       // row_out += alpha A column_in
    kGathers = 2,       // column_out += alpha A^T row_in
    kUpdates = 4,       // A += alpha row_in column_in^T
    kUpdatesAgain = 8,  // A += beta row_out column_out^T, which are then inputs
  };
  enum Conjugate : std::uint8_t { kSpread = 1, kGathered = 2 };
  /// Beyond the common rows, each column has one row less than the last above, or one more below.
  /// The steps on one side may end in the diagonal, which is then not both spread and gathered.
  enum Steps : std::uint8_t { kAbove = 1, kBelow = 2, kDiagonalAbove = 4, kDiagonalBelow = 8 };

  /// Strides are in bytes.
  struct Arguments {
    std::array<const void*, kMostColumns> columns;
    Index groups;
    Index group_stride;
    RunLength length;
    const void* row_in;
    const void* row_out;
    const void* column_in;
    const void* column_out;
    AnyNumber alpha;
    AnyNumber beta;
  };

  DType type;
  std::uint8_t actions;
  std::uint8_t columns;
  std::uint8_t rest;
  std::uint8_t conjugates;
  bool scales;  // whether alpha is used
  std::uint8_t steps = 0;

  /// How many vectors a body takes: with many columns, one is enough.
  [[nodiscard]] int unrolled() const { return columns > 2 ? 1 : RunLength::kUnrolled; }
  [[nodiscard]] cpu::ir::Function emit() const;
  void run_plainly(const Arguments& arguments) const;
};

}  // namespace einsmith::blas
