#pragma once

#include "blas/kernels/variant.h"

namespace einsmith::blas {

/// Copies panels of a few rows, whose elements are adjacent in the destination. Strides are in
/// bytes.
struct PanelCopy {
  enum Scaling : std::uint8_t {
    kPlain,
    kByAlpha,
    kAdds,  // to the destination
    kAddsByAlpha,
    kByPanel,    // each has one factor
    kByElement,  // each of a panel has one factor, the same in all panels
  };

  /// A triangle, with its diagonal, is of one panel that has as many columns as rows.
  enum Part : std::uint8_t { kWhole, kLower, kUpper };

  static constexpr int kStepBytes = 16;

  struct Arguments {
    const void* from;
    Index from_stride;  // between its columns, or if `transposes` between its rows
    void* to;
    Index to_stride;
    Index steps;  // of one column, or if `transposes` of `kStepBytes` of each row
    Index panels;
    Index from_panel;
    Index to_panel;
    const void* factors;  // or alpha
  };

  DType type;
  std::uint8_t rows;  // if `transposes`, at most a vector's
  bool transposes;
  std::uint8_t last_columns;  // that follow the steps, if `transposes`
  bool conjugates;
  Scaling scaling;
  Part part;  // whole if `transposes`

  [[nodiscard]] bool adds() const { return scaling == kAdds || scaling == kAddsByAlpha; }
  [[nodiscard]] bool multiplies() const { return scaling != kPlain && scaling != kAdds; }
  [[nodiscard]] cpu::ir::Function emit() const;
  void run_plainly(const Arguments& arguments) const;
};

}  // namespace einsmith::blas
