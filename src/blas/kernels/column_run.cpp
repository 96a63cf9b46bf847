#include <algorithm>
#include <cstddef>
#include <utility>

#include "blas/kernels/emitter.h"
#include "blas/kernels/run.h"

namespace einsmith::blas {
namespace {

using ColumnArguments = ColumnRun::Arguments;

struct Lanes {
  int first;
  int end;

  bool operator==(const Lanes&) const = default;
};

/// A column's lanes of a vector, with or without the diagonal.
using OwnLanes = std::function<Lanes(int column, bool with_diagonal)>;

class GroupWriter {
 public:
  GroupWriter(Emitter& emitter, const ColumnRun& run) : e_(emitter), run_(run) {}

  void write() {
    for (int n = 0; n < run_.columns; ++n) {
      columns_.push_back(e_.word(offsetof(ColumnArguments, columns) + n * sizeof(void*)));
    }
    if (run_.actions != ColumnRun::kSpreads) row_in_ = e_.word(offsetof(ColumnArguments, row_in));
    if (does(ColumnRun::kSpreads | ColumnRun::kUpdatesAgain)) {
      row_out_ = e_.word(offsetof(ColumnArguments, row_out));
    }
    first_column_ = e_.set(0);
    e_.loop(e_.word(offsetof(ColumnArguments, groups)), [&] {
      write_group();
      for (const Scalar column : columns_) {
        e_.advance(column, e_.field(offsetof(ColumnArguments, group_stride)));
      }
      e_.advance(first_column_, run_.columns * e_.element_bytes());
    });
  }

 private:
  [[nodiscard]] bool does(int actions) const { return (run_.actions & actions) != 0; }
  [[nodiscard]] bool conjugates(ColumnRun::Conjugate what) const {
    return (run_.conjugates & what) != 0;
  }
  Scalar group_of(std::size_t vector) { return e_.add_word(first_column_, e_.field(vector)); }

  std::vector<Factor> load_factors(std::size_t vector, std::size_t scale) {
    const Scalar from = group_of(vector);
    const Factor alpha = e_.factor_at(e_.field(scale));
    std::vector<Factor> factors;
    for (int n = 0; n < run_.columns; ++n) {
      const Address address = {from, {}, n * e_.element_bytes()};
      factors.push_back(
          run_.scales ? e_.factor_of(e_.times(e_.broadcast(address, e_.element_bytes()), alpha))
                      : e_.factor_at(address));
    }
    return factors;
  }

  void write_group() {
    if (does(ColumnRun::kSpreads | ColumnRun::kUpdates)) {
      factors_ =
          load_factors(offsetof(ColumnArguments, column_in), offsetof(ColumnArguments, alpha));
    }
    if (does(ColumnRun::kUpdatesAgain)) {
      more_factors_ =
          load_factors(offsetof(ColumnArguments, column_out), offsetof(ColumnArguments, beta));
    }
    if (does(ColumnRun::kGathers)) {
      // Few columns alone would leave the multiply-adds waiting for each other.
      copies_ = run_.actions == ColumnRun::kGathers || run_.columns == 1 ? run_.unrolled() : 1;
      if (e_.is_complex()) copies_ = std::min(copies_, 2);
      sums_.resize(copies_ * run_.columns * e_.parts());
      for (Vector& sum : sums_) sum = e_.zero();
    }
    row_ = e_.set(0);
    if ((run_.steps & ColumnRun::kAbove) != 0) visit_steps(true);
    const auto take = [&](int vectors) {
      for (int n = 0; n < vectors; ++n) visit(n, n * e_.lanes(), e_.lanes());
      e_.advance(row_, vectors * e_.vector_bytes());
    };
    if (run_.unrolled() > 1) {
      e_.loop(e_.word(offsetof(ColumnArguments, length.bodies)), [&] { take(run_.unrolled()); });
    }
    e_.loop(e_.word(offsetof(ColumnArguments, length.vectors)), [&] { take(1); });
    if (run_.rest > 0) visit(0, 0, run_.rest);
    if ((run_.steps & ColumnRun::kBelow) != 0) visit_steps(false);
    if (does(ColumnRun::kGathers)) add_sums();
  }

  Vector& sum(int copy, int column, int part) {
    return sums_[(copy % copies_ * run_.columns + column) * e_.parts() + part];
  }

  void visit_steps(bool is_above) {
    const int side = is_above ? ColumnRun::kDiagonalAbove : ColumnRun::kDiagonalBelow;
    const bool has_diagonal = (run_.steps & side) != 0;
    const int height = run_.columns - (has_diagonal ? 0 : 1);
    for (int top = 0; top < height; top += e_.lanes()) {
      const int count = std::min(e_.lanes(), height - top);
      visit(0, is_above ? top - height : run_.rest + top, count,
            [=](int column, bool with_diagonal) {
              const int shift = has_diagonal && with_diagonal != is_above ? 1 : 0;
              const int edge = std::clamp(column + shift - top, 0, count);
              return is_above ? Lanes{edge, count} : Lanes{0, edge};
            });
    }
  }

  /// Takes `count` rows, of which a column may have only some.
  void visit(int n, int row, int count, const OwnLanes& own = {}) {
    const auto at = [&](Scalar base, int lane = 0) {
      return Address{base, row_, (row + lane) * e_.element_bytes()};
    };
    if (own && does(ColumnRun::kUpdates)) return update_steps(at, own);
    const auto load_row = [&](Scalar base) {
      if (!base.valid()) return Vector{};
      const Vector value = e_.load_elements(at(base), count);
      return does(ColumnRun::kUpdates) ? e_.padded(value, count) : value;
    };
    const Vector x = load_row(row_in_);
    const Vector y = load_row(row_out_);
    const Vector swapped_x = x.valid() && e_.is_complex() ? e_.swap_parts(x) : Vector{};
    if (does(ColumnRun::kUpdates)) return update(at, count, x, swapped_x, y);

    std::array<Vector, 2> chains;  // for a complex type, by the real and the imaginary parts
    const auto extend = [&](Vector& chain, Vector a, Vector factor) {
      chain = chain.valid() ? e_.plus_product(chain, a, factor) : e_.multiply(a, factor);
    };
    for (int column = 0; column < run_.columns; ++column) {
      const Lanes lanes = own ? own(column, true) : Lanes{0, count};
      if (lanes.first == lanes.end) continue;
      // Both factors are cleared, since either may be infinite. What lies above a column's first
      // row belongs to the column before, so it can be read.
      const auto only = [&](Lanes kept, Vector value) {
        return own ? e_.apply(Opcode::bit_and, value, e_.mask_of(kept.first, kept.end)) : value;
      };
      const auto cleared = [&](Vector value) { return only(lanes, value); };
      const Vector a = cleared(e_.load_elements(at(columns_[column]), lanes.end));
      const Lanes gathered = own && does(ColumnRun::kSpreads) ? own(column, false) : lanes;
      if (does(ColumnRun::kGathers) && gathered.first < gathered.end) {
        const Vector part = gathered == lanes ? a : only(gathered, a);
        e_.add_product(sum(n, column, 0), part, only(gathered, x));
        if (e_.is_complex()) e_.add_product(sum(n, column, 1), part, only(gathered, swapped_x));
      }
      if (!does(ColumnRun::kSpreads)) continue;
      const Vector spread = own ? a : e_.padded(a, count);
      extend(chains[e_.is_complex() ? 0 : column % 2], spread, cleared(factors_[column].real));
      if (e_.is_complex()) extend(chains[1], spread, cleared(factors_[column].imaginary));
    }
    if (!does(ColumnRun::kSpreads)) return;
    if (!chains[0].valid()) std::swap(chains[0], chains[1]);
    Vector term = chains[0];
    if (e_.is_complex()) {
      // The factors' signs suit exchanged parts, so here they are the wrong way round.
      const Vector crossed = e_.swap_parts(chains[1]);
      term = conjugates(ColumnRun::kSpread) ? e_.conjugate_if(true, e_.add(term, crossed))
                                            : e_.apply(Opcode::subtract, term, crossed);
    } else if (chains[1].valid()) {
      term = e_.add(term, chains[1]);
    }
    e_.store_elements(at(row_out_), e_.add(y, term), count);
  }

  template <class At>
  void update(At at, int count, Vector x, Vector swapped_x, Vector y) {
    const Vector swapped_y = y.valid() && e_.is_complex() ? e_.swap_parts(y) : Vector{};
    const auto add = [&](Vector a, Vector row, Vector swapped, const Factor& factor) {
      a = e_.plus_product(a, row, factor.real);
      return swapped.valid() ? e_.plus_product(a, swapped, factor.imaginary) : a;
    };
    // Loads come first, since a store to one column might seem to overlap the next.
    std::vector<Vector> values;
    for (int column = 0; column < run_.columns; ++column) {
      Vector a = add(e_.load_elements(at(columns_[column]), count), x, swapped_x, factors_[column]);
      values.push_back(y.valid() ? add(a, y, swapped_y, more_factors_[column]) : a);
    }
    for (int column = 0; column < run_.columns; ++column) {
      e_.store_elements(at(columns_[column]), values[column], count);
    }
  }

  template <class At>
  void update_steps(At at, const OwnLanes& own) {
    for (int column = 0; column < run_.columns; ++column) {
      const Lanes lanes = own(column, true);
      const int count = lanes.end - lanes.first;
      if (count == 0) continue;
      const auto load = [&](Scalar base) { return e_.load_elements(at(base, lanes.first), count); };
      const auto row = [&](Scalar base) { return e_.padded(load(base), count); };
      Vector a = e_.plus_times(load(columns_[column]), row(row_in_), factors_[column]);
      if (row_out_.valid()) a = e_.plus_times(a, row(row_out_), more_factors_[column]);
      e_.store_elements(at(columns_[column], lanes.first), a, count);
    }
  }

  void add_sums() {
    const auto total = [&](int column, int part) {
      Vector all = sum(0, column, part);
      for (int copy = 1; copy < copies_; ++copy) all = e_.add(all, sum(copy, column, part));
      return all;
    };
    const Scalar to = group_of(offsetof(ColumnArguments, column_out));
    for (int first = 0; first < run_.columns; first += e_.lanes()) {
      const int count = std::min(e_.lanes(), run_.columns - first);
      std::vector<Vector> totals;
      for (int column = first; column < first + count; ++column) {
        totals.push_back(e_.is_complex() ? e_.join_dot(total(column, 0), total(column, 1),
                                                       conjugates(ColumnRun::kGathered))
                                         : total(column, 0));
      }
      const Address address = {to, {}, first * e_.element_bytes()};
      const Vector dots = e_.sum_each(std::move(totals));
      const Vector old = e_.load_elements(address, count);
      e_.store_elements(
          address,
          run_.scales
              ? e_.plus_times(old, dots, e_.factor_at(e_.field(offsetof(ColumnArguments, alpha))))
              : e_.add(old, dots),
          count);
    }
  }

  Emitter& e_;
  const ColumnRun& run_;
  std::vector<Scalar> columns_;
  Scalar row_in_;
  Scalar row_out_;
  Scalar first_column_;  // in bytes, as is `row_`
  Scalar row_;
  std::vector<Factor> factors_;
  std::vector<Factor> more_factors_;
  std::vector<Vector> sums_;
  int copies_ = 1;
};

}  // namespace

cpu::ir::Function ColumnRun::emit() const {
  Emitter emitter(type);
  GroupWriter(emitter, *this).write();
  return std::move(emitter).finish();
}

}  // namespace einsmith::blas
