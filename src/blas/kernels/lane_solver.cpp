#include <cstddef>
#include <utility>

#include "blas/kernels/emitter.h"
#include "blas/kernels/lanes.h"

namespace einsmith::blas {
namespace {

using SolverArguments = LaneSolver::Arguments;
using Count = LaneSolver::Count;

/// One element of each lane's matrix: the real parts, and then any imaginary ones.
using Number = std::vector<Vector>;

/// A quotient is `a * turn / size`, which neither overflows nor underflows needlessly.
struct Divisor {
  Number turn;  // only for a complex type
  Vector size;
};

class SolverWriter {
 public:
  SolverWriter(Emitter& emitter, const LaneSolver& solver)
      : e_(emitter),
        solver_(solver),
        row_stride_(e_.field(offsetof(SolverArguments, row_stride))),
        column_stride_(e_.field(offsetof(SolverArguments, column_stride))) {}

  void factor() {
    const Scalar diagonal = e_.word(offsetof(SolverArguments, matrix));
    const Scalar row_start = e_.offset({diagonal});
    const Scalar below = e_.word(offsetof(SolverArguments, order));
    const Scalar count_left = e_.word(offsetof(SolverArguments, first_count));
    const Scalar count_right = e_.word(offsetof(SolverArguments, count));
    const Scalar pivots = e_.word(offsetof(SolverArguments, pivots));
    const Scalar steps = e_.offset({below, {}, -1});
    e_.loop(steps, [&] {
      e_.advance(below, -1);
      e_.advance(count_left, sizeof(Count));
      e_.advance(count_right, -Index{sizeof(Count)});
      if (solver_.pivots) {
        choose_pivots(diagonal, below, pivots);
        for_each_group(row_start, count_left,
                       [&](Scalar top, int width) { eliminate(top, width, below, {}); });
      }
      const Divisor divisor = divisor_of(load({diagonal}));
      const Scalar row = e_.offset({diagonal});
      e_.loop(e_.offset({below}), [&] {
        e_.advance(row, row_stride_);
        store({row}, divide(load({row}), divisor));
      });
      for_each_group(e_.add_word(diagonal, column_stride_), count_right,
                     [&](Scalar top, int width) { eliminate(top, width, below, diagonal); });
      e_.advance(row_start, row_stride_);
      e_.advance(diagonal, row_stride_);
      e_.advance(diagonal, column_stride_);
    });
  }

  void substitute() {
    for_each_group(e_.word(offsetof(SolverArguments, matrix)),
                   e_.word(offsetof(SolverArguments, count)), [&](Scalar top, int width) {
                     const Scalar solved = e_.set(0);
                     const Scalar row = e_.word(offsetof(SolverArguments, triangle));
                     const Scalar own = e_.offset({top});
                     e_.loop(e_.word(offsetof(SolverArguments, order)), [&] {
                       solve_row(top, own, width, row, solved);
                       e_.advance(solved, 1);
                       e_.advance(own, row_stride_);
                       e_.advance(row, e_.field(offsetof(SolverArguments, triangle_row_stride)));
                     });
                   });
  }

 private:
  Number load(Address address) {
    Number number(e_.parts());
    for (int part = 0; part < e_.parts(); ++part) {
      number[part] = e_.load(address + part * e_.vector_bytes(), e_.vector_bytes());
    }
    return number;
  }

  void store(Address address, const Number& number) {
    for (int part = 0; part < e_.parts(); ++part) {
      e_.store(address + part * e_.vector_bytes(), number[part], e_.vector_bytes());
    }
  }

  /// In place, `kept` becomes `chosen` where the mask is set.
  void replace(const Number& kept, Vector mask, const Number& chosen) {
    for (int part = 0; part < e_.parts(); ++part) {
      e_.select(mask, chosen[part], kept[part], kept[part]);
    }
  }

  void subtract_product(const Number& from, const Number& a, const Number& b) {
    for (int part = 0; part < e_.parts(); ++part) {
      e_.minus_product(from[part], a[0], b[part], from[part]);
    }
    if (!e_.is_complex()) return;
    e_.add_product(from[0], a[1], b[1]);
    e_.minus_product(from[1], a[1], b[0], from[1]);
  }

  Vector magnitude(const Number& a) {
    return e_.is_complex() ? e_.add(e_.absolute(a[0]), e_.absolute(a[1])) : e_.absolute(a[0]);
  }

  /// In factoring, a zero counts as 1, so that its column stays as it is.
  Divisor divisor_of(Number a) {
    if (solver_.kind == LaneSolver::Kind::factor) {
      a[0] = e_.select(e_.apply(Opcode::equal, magnitude(a), e_.zero()), e_.number(1), a[0]);
    }
    if (!e_.is_complex()) return {{}, a[0]};
    const Vector size = e_.apply(Opcode::max, e_.absolute(a[0]), e_.absolute(a[1]));
    const Vector x = e_.apply(Opcode::divide, a[0], size);
    const Vector y = e_.apply(Opcode::divide, a[1], size);
    const Vector scale =
        e_.apply(Opcode::divide, e_.number(1), e_.plus_product(e_.multiply(x, x), y, y));
    return {{e_.multiply(x, scale), e_.multiply(y, scale)}, size};
  }

  Number divide(Number a, const Divisor& divisor) {
    if (const Number& turn = divisor.turn; e_.is_complex()) {
      a = {e_.plus_product(e_.multiply(a[0], turn[0]), a[1], turn[1]),
           e_.minus_product(e_.multiply(a[1], turn[0]), a[0], turn[1])};
    }
    for (Vector& part : a) part = e_.apply(Opcode::divide, part, divisor.size);
    return a;
  }

  template <class Body>
  void for_each_group(Scalar first, Scalar count, Body body) {
    const Scalar top = e_.offset({first});
    e_.loop(e_.load_word({count, {}, offsetof(Count, groups)}), [&] {
      body(top, Count::kGroup);
      e_.advance(top, e_.field(offsetof(SolverArguments, group_stride)));
    });
    e_.loop(e_.load_word({count, {}, offsetof(Count, singles)}), [&] {
      body(top, 1);
      e_.advance(top, column_stride_);
    });
  }

  Columns columns_at(Scalar top, int width) {
    return {e_, e_.offset({top}), column_stride_, width};
  }

  /// Leaves a mask for each row below the diagonal, of the lanes whose pivot it is.
  void choose_pivots(Scalar diagonal, Scalar below, Scalar pivots) {
    const Vector one = e_.number(1);
    const Vector best = magnitude(load({diagonal}));
    const Vector chosen = e_.zero();
    const Vector distance = e_.zero();
    const Scalar row = e_.offset({diagonal});
    e_.loop(e_.offset({below}), [&] {
      e_.advance(row, row_stride_);
      e_.add(distance, one, distance);
      const Vector size = magnitude(load({row}));
      e_.select(e_.apply(Opcode::greater, size, best), distance, chosen, chosen);
      e_.apply(Opcode::max, size, best, best);
    });
    e_.store({pivots}, chosen, e_.vector_bytes());
    e_.advance(pivots, e_.vector_bytes());
    const Scalar mask = e_.word(offsetof(SolverArguments, masks));
    e_.loop(e_.offset({below}), [&] {
      e_.store({mask}, e_.apply(Opcode::equal, chosen, one), e_.vector_bytes());
      e_.apply(Opcode::subtract, chosen, one, chosen);
      e_.advance(mask, e_.vector_bytes());
    });
  }

  template <class Body>
  void for_each_row_below(Scalar top, int width, Scalar below, Body body) {
    Columns row = columns_at(top, width);
    const Scalar masks = e_.word(offsetof(SolverArguments, masks));
    e_.loop(e_.offset({below}), [&] {
      row.advance(row_stride_);
      body(row, e_.load({masks}, e_.vector_bytes()));
      e_.advance(masks, e_.vector_bytes());
    });
  }

  /// Exchanges the top row with each lane's pivot row. Given the column of `multipliers`, it also
  /// takes those multiples of the new top row from the rows below.
  void eliminate(Scalar top, int width, Scalar below, Scalar multipliers) {
    const Columns top_row = columns_at(top, width);
    std::vector<Number> old_top(width);
    std::vector<Number> pivot(width);
    for (int n = 0; n < width; ++n) {
      old_top[n] = load(top_row[n]);
      pivot[n] = load(top_row[n]);
    }
    if (solver_.pivots && multipliers.valid()) {
      for_each_row_below(top, width, below, [&](const Columns& row, Vector mask) {
        for (int n = 0; n < width; ++n) replace(pivot[n], mask, load(row[n]));
      });
    }
    const Scalar multiplier = multipliers.valid() ? e_.offset({multipliers}) : Scalar{};
    for_each_row_below(top, width, below, [&](const Columns& row, Vector mask) {
      if (multiplier.valid()) e_.advance(multiplier, row_stride_);
      const Number factor = multiplier.valid() ? load({multiplier}) : Number{};
      for (int n = 0; n < width; ++n) {
        const Number element = load(row[n]);
        if (!multiplier.valid()) replace(pivot[n], mask, element);
        if (solver_.pivots) replace(element, mask, old_top[n]);
        if (multiplier.valid()) subtract_product(element, factor, pivot[n]);
        store(row[n], element);
      }
    });
    for (int n = 0; solver_.pivots && n < width; ++n) store(top_row[n], pivot[n]);
  }

  void solve_row(Scalar top, Scalar own, int width, Scalar triangle_row, Scalar solved) {
    const Columns own_row = columns_at(own, width);
    std::vector<Number> sums(width);
    for (int n = 0; n < width; ++n) sums[n] = load(own_row[n]);
    Columns row = columns_at(top, width);
    const Scalar place = e_.offset({triangle_row});
    const auto coefficient = [&] {
      Number a = load({place});
      if (solver_.conjugates) a[1] = e_.negate(a[1]);
      return a;
    };
    e_.loop(e_.offset({solved}), [&] {
      const Number a = coefficient();
      for (int n = 0; n < width; ++n) subtract_product(sums[n], a, load(row[n]));
      row.advance(row_stride_);
      e_.advance(place, e_.field(offsetof(SolverArguments, triangle_column_stride)));
    });
    const Divisor divisor = divisor_of(coefficient());
    for (int n = 0; n < width; ++n)
      store(row[n], solver_.is_unit ? sums[n] : divide(sums[n], divisor));
  }

  Emitter& e_;
  const LaneSolver& solver_;
  Address row_stride_;
  Address column_stride_;
};

}  // namespace

cpu::ir::Function LaneSolver::emit() const {
  Emitter emitter(type);
  SolverWriter writer(emitter, *this);
  kind == Kind::factor ? writer.factor() : writer.substitute();
  return std::move(emitter).finish();
}

}  // namespace einsmith::blas
