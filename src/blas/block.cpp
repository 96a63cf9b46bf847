#include "blas/block.h"

#include "blas/kernels/cache.h"

namespace einsmith::blas {
namespace {

template <class T>
void copy_straight(const Block<const T>& from, Index rows, Index columns, const Panels<T>& to,
                   PanelCopy variant, const T* factors) {
  // The source is read column by column, which is what prefetchers follow.
  const auto copy = [&](Index first, Index panels, Index height) {
    variant.rows = height;
    const Index row = first * to.rows;
    run_variant(variant, {from.data + row, to.rows * kBytes<T>, to.data + first * to.panel_stride,
                          to.panel_stride * kBytes<T>, panels, columns,
                          from.column_stride * kBytes<T>, to.column_stride * kBytes<T>,
                          variant.scaling == PanelCopy::kByElement ? factors + row : factors});
  };
  const Index whole = rows < to.rows ? 0 : rows / to.rows;
  if (whole > 0) copy(0, whole, to.rows);
  if (rows > whole * to.rows) copy(whole, 1, rows - whole * to.rows);
}

template <class T>
void copy_transposed(const Block<const T>& from, Index rows, Index columns, const Panels<T>& to,
                     PanelCopy variant, const T* factors) {
  constexpr Index kStep = PanelCopy::kStepBytes / kBytes<T>;
  const Geometry& sizes = geometry<T>();
  variant.transposes = true;
  variant.last_columns = columns % kStep;
  const auto copy = [&](Index row, T* target, Index strips, Index height) {
    variant.rows = height;
    run_variant(variant, {&from(row, 0), from.row_stride * kBytes<T>, target,
                          to.column_stride * kBytes<T>, columns / kStep, strips,
                          height * from.row_stride * kBytes<T>, height * kBytes<T>, factors});
  };
  const Index panel_rows = to.panel_stride == to.rows ? rows : to.rows;
  T* panel = to.data;
  for (Index row = 0; row < rows; row += panel_rows, panel += to.panel_stride) {
    const Index height = std::min(panel_rows, rows - row);
    const Index whole = height & -sizes.lanes;
    if (whole > 0) copy(row, panel, whole >> sizes.lane_shift, sizes.lanes);
    if (height > whole) copy(row + whole, panel + whole, 1, height - whole);
  }
}

}  // namespace

template <class T>
[[gnu::flatten]] void copy_block(const Block<const T>& from, Index rows, Index columns,
                                 const Panels<T>& to, PanelCopy::Scaling scaling,
                                 const T* factors) {
  if (rows <= 0 || columns <= 0) return;
  // A complex 1 would turn infinities into NaN.
  if (scaling == PanelCopy::kByAlpha && *factors == T{1}) scaling = PanelCopy::kPlain;
  if (scaling == PanelCopy::kAddsByAlpha && *factors == T{1}) scaling = PanelCopy::kAdds;
  const PanelCopy variant = {
      .type = dtype_of<T>(), .conjugates = from.is_conjugated, .scaling = scaling};
  if (from.row_stride == 1) return copy_straight(from, rows, columns, to, variant, factors);
  copy_transposed(from, rows, columns, to, variant, factors);
}

template <class T>
void copy_half(const Block<const T>& from, Index order, bool is_upper, const Block<T>& to,
               PanelCopy::Scaling scaling) {
  PanelCopy variant = {.type = dtype_of<T>(),
                       .conjugates = from.is_conjugated,
                       .scaling = scaling,
                       .part = is_upper ? PanelCopy::kUpper : PanelCopy::kLower};
  for (Index first = 0; first < order; first += tuning::kUnrolledTriangle) {
    const Index end = std::min(first + tuning::kUnrolledTriangle, order);
    variant.rows = end - first;
    run_variant(variant, {&from(first, first), from.column_stride * kBytes<T>, &to(first, first),
                          to.column_stride * kBytes<T>, 0, 1, 0, 0, nullptr});
    const Range rest = is_upper ? Range{0, first} : Range{end, order};
    if (rest.empty()) continue;
    copy_block(from.from(rest.begin, first), rest.size(), end - first,
               panels_in(&to(rest.begin, first), to.column_stride), scaling);
  }
}

#define EINSMITH_INSTANTIATE(T)                   \
  template decltype(copy_block<T>) copy_block<T>; \
  template decltype(copy_half<T>) copy_half<T>;
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
