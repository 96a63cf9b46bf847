#include <cstddef>
#include <utility>

#include "blas/kernels/emitter.h"
#include "blas/kernels/lanes.h"

namespace einsmith::blas {

cpu::ir::Function LaneCopy::emit() const {
  Emitter e(real_type);
  const int side = kStepBytes / e.real_bytes();
  const Scalar column = e.set(0);
  const Scalar lanes_column = e.word(offsetof(Arguments, lanes));
  e.loop(e.word(offsetof(Arguments, columns)), [&] {
    const Scalar place = e.offset({column});
    const Scalar lanes = e.offset({lanes_column});
    const auto in_matrix = [&](int lane) {
      return Address{e.word(offsetof(Arguments, matrices) + lane * sizeof(void*)), place};
    };
    const auto in_lanes = [&](int item) { return Address{lanes, {}, item * e.vector_bytes()}; };
    const auto copy_in = [&](int items) {
      const std::vector<Vector> loaded =
          e.load_transposed(e.real_bytes(), e.lanes(), items, in_matrix);
      for (int item = 0; item < items; ++item) {
        e.store(in_lanes(item), loaded[item], e.vector_bytes());
      }
    };
    const auto copy_back = [&](int items) {
      std::vector<Vector> rows(side);
      for (int item = 0; item < side; ++item) {
        rows[item] = item < items ? e.load(in_lanes(item), e.vector_bytes()) : rows[0];
      }
      rows = e.transpose_blocks(std::move(rows));
      for (int lane = 0; lane < e.lanes(); ++lane) {
        const Address to = in_matrix(lane);
        const Vector row = rows[lane % side];
        const int position = lane / side * kStepBytes;
        e.store_part(to, row, (items == 3 ? 2 : items) * e.real_bytes(), position);
        if (items == 3) e.store_part(to + 8, row, 4, position + 8);
      }
    };
    const auto copy = [&](int items) { goes_back ? copy_back(items) : copy_in(items); };
    e.loop(e.word(offsetof(Arguments, steps)), [&] {
      copy(side);
      e.advance(place, kStepBytes);
      e.advance(lanes, side * e.vector_bytes());
    });
    if (rest > 0) copy(rest);
    e.advance(column, e.field(offsetof(Arguments, ld)));
    e.advance(lanes_column, e.field(offsetof(Arguments, lanes_column)));
  });
  return std::move(e).finish();
}

}  // namespace einsmith::blas
