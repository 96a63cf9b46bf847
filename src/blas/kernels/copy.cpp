#include "blas/kernels/copy.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "blas/kernels/emitter.h"

namespace einsmith::blas {
namespace {

using CopyArguments = PanelCopy::Arguments;

class CopyWriter {
 public:
  CopyWriter(Emitter& emitter, const PanelCopy& copy) : e_(emitter), copy_(copy) {}

  void write() {
    const Scalar from = e_.word(offsetof(CopyArguments, from));
    const Scalar to = e_.word(offsetof(CopyArguments, to));
    const Scalar factors = e_.word(offsetof(CopyArguments, factors));
    e_.loop(e_.word(offsetof(CopyArguments, panels)), [&] {
      if (by_element()) {
        factors_ = e_.offset({factors});
      } else if (copy_.multiplies()) {
        alpha_ = e_.factor_at({factors});
      }
      if (copy_.scaling == PanelCopy::kByPanel) e_.advance(factors, e_.element_bytes());
      const Scalar source = e_.offset({from});
      const Scalar target = e_.offset({to});
      copy_.transposes ? transpose_panel(source, target) : copy_panel(source, target);
      e_.advance(from, e_.field(offsetof(CopyArguments, from_panel)));
      e_.advance(to, e_.field(offsetof(CopyArguments, to_panel)));
    });
  }

 private:
  [[nodiscard]] bool by_element() const { return copy_.scaling == PanelCopy::kByElement; }

  void put(Scalar to, int row, int count, Vector value) {
    const Address address = {to, {}, row * e_.element_bytes()};
    value = e_.conjugate_if(copy_.conjugates, value);
    if (copy_.multiplies()) value = e_.padded(value, count);
    if (copy_.scaling == PanelCopy::kAdds) {
      value = e_.add(e_.load_elements(address, count), value);
    } else if (copy_.scaling == PanelCopy::kAddsByAlpha) {
      value = e_.plus_times(e_.load_elements(address, count), value, alpha_);
    } else if (by_element()) {
      const Address factors = {factors_, {}, row * e_.element_bytes()};
      value = e_.times(value, e_.factor_of(e_.load_elements(factors, count)));
    } else if (copy_.multiplies()) {
      value = e_.times(value, alpha_);
    }
    e_.store_elements(address, value, count);
  }

  void copy_column(Scalar from, Scalar to, int first, int end) {
    for (int row = first; row < end; row += e_.lanes()) {
      const int count = std::min(e_.lanes(), end - row);
      put(to, row, count, e_.load_elements({from, {}, row * e_.element_bytes()}, count));
    }
    if (by_element()) e_.advance(factors_, copy_.rows * e_.element_bytes());
    e_.advance(from, e_.field(offsetof(CopyArguments, from_stride)));
    e_.advance(to, e_.field(offsetof(CopyArguments, to_stride)));
  }

  void copy_panel(Scalar from, Scalar to) {
    if (copy_.part == PanelCopy::kWhole) {
      return e_.loop(e_.word(offsetof(CopyArguments, steps)),
                     [&] { copy_column(from, to, 0, copy_.rows); });
    }
    const bool is_upper = copy_.part == PanelCopy::kUpper;
    for (int column = 0; column < copy_.rows; ++column) {
      copy_column(from, to, is_upper ? 0 : column, is_upper ? column + 1 : copy_.rows);
    }
  }

  void transpose_panel(Scalar from, Scalar to) {
    Columns rows(e_, from, e_.field(offsetof(CopyArguments, from_stride)), copy_.rows);
    const auto copy_columns = [&](int count) {
      for (const Vector column : e_.load_transposed(e_.element_bytes(), copy_.rows, count,
                                                    [&](int row) { return rows[row]; })) {
        put(to, 0, copy_.rows, column);
        e_.advance(to, e_.field(offsetof(CopyArguments, to_stride)));
      }
    };
    e_.loop(e_.word(offsetof(CopyArguments, steps)), [&] {
      copy_columns(PanelCopy::kStepBytes / e_.element_bytes());
      rows.advance(PanelCopy::kStepBytes);
    });
    if (copy_.last_columns > 0) copy_columns(copy_.last_columns);
  }

  Emitter& e_;
  const PanelCopy& copy_;
  Factor alpha_;
  Scalar factors_;
};

}  // namespace

cpu::ir::Function PanelCopy::emit() const {
  Emitter emitter(type);
  CopyWriter(emitter, *this).write();
  return std::move(emitter).finish();
}

}  // namespace einsmith::blas
