// Level 2.

#include "blas/checks.h"
#include "blas/long_sums.h"
#include "blas/sweep.h"
#include "blas/unbuffered.h"
#include "blas/vectors.h"

namespace einsmith::blas {
namespace {

template <class T>
Diagonal diagonal_of(const MatrixForm& form) {
  if (form.structure == Structure::general) return Diagonal::skipped;
  if (form.structure == Structure::unit_triangular) return Diagonal::unit;
  return kIsComplex<T> && form.structure == Structure::hermitian ? Diagonal::real
                                                                 : Diagonal::stored;
}

/// y += alpha A x
template <class T>
Sweep<T> product_sweep(T alpha, const MatrixView<const T>& a, const T* x, T* y) {
  Sweep<T> sweep = {{a, a.data}, diagonal_of<T>(a), 0, 0, alpha, T{1}, x, y, x, y};
  const int own = a.is_transposed ? ColumnRun::kGathers : ColumnRun::kSpreads;
  const bool is_mirrored = a.structure != Structure::general && !is_triangular(a);
  sweep.actions = is_mirrored ? ColumnRun::kSpreads | ColumnRun::kGathers : own;
  if constexpr (kIsComplex<T>) {
    static_assert(+ColumnRun::kSpread == +ColumnRun::kSpreads &&
                  +ColumnRun::kGathered == +ColumnRun::kGathers);
    sweep.conjugates = a.is_conjugated ? sweep.actions : 0;
    if (a.structure == Structure::hermitian) sweep.conjugates ^= sweep.actions ^ own;
  }
  return sweep;
}

/// Lets `work` see an output with its elements side by side. False if there is no memory for that.
template <class T, class Work>
[[nodiscard]] bool with_adjacent(const VectorView<T>& y, bool is_read, const Work& work) {
  if (y.stride == 1) {
    work(y.data);
    return true;
  }
  Buffer<T> buffer;
  const VectorView<T> copy = {buffer.hold(y.size), y.size};
  if (copy.data == nullptr) return false;
  if (is_read) copy_vector<T>(y, copy);
  work(copy.data);
  copy_vector<T>(copy, y);
  return true;
}

template <class T>
void check_triangular(const MatrixView<const T>& a, const VectorView<T>& x) {
  check_form("A", a);
  require(is_triangular(a), "A must be triangular");
  require_equal("the order of A", a.rows(), "the size of x", x.size);
  check_memory("A", a);
  check_memory("x", x);
}

/// Substitution, in blocks within blocks. A solved block is spread over the rest of the one around
/// it; or if A is transposed, a block gathers from what is solved.
template <class T>
class Substitution {
 public:
  Substitution(const MatrixView<const T>& a, T* x)
      : sweep_(product_sweep(T{-1}, a, x, x)),
        x_(x),
        is_upper_(a.fill == Fill::upper),
        gathers_(a.is_transposed),
        divides_(a.structure == Structure::triangular),
        conjugates_(a.is_conjugated) {
    sweep_.diagonal = Diagonal::skipped;
  }

  void solve(Range whole) const {
    const auto solve_block = [&](Range block) {
      in_steps(block, geometry<T>().group, [&](Range group) { solve_group(group); });
    };
    width() < tuning::kVectorSolveBlock ? solve_block(whole)
                                        : in_steps(whole, tuning::kVectorSolveBlock, solve_block);
  }

 private:
  [[nodiscard]] Index width() const {
    return std::max(sweep_.columns.below(), sweep_.columns.above());
  }
  [[nodiscard]] bool goes_forward() const { return is_upper_ == gathers_; }

  template <class SolvePart>
  void in_steps(Range whole, Index step, const SolvePart& solve_part) const {
    for (Index done = 0; done < whole.size(); done += step) {
      const Index begin = goes_forward() ? whole.begin + done : whole.end - done - step;
      const Range part = whole.within({begin, begin + step});
      const Range rest = whole.within(is_upper_ ? Range{part.begin - width(), part.begin}
                                                : Range{part.end, part.end + width()});
      if (gathers_) sweep_.run_shared(rest, part);
      solve_part(part);
      if (!gathers_) sweep_.run_shared(rest, part);
    }
  }

  /// With all of a group's triangle stored, its part of x stays in registers.
  template <int kSize, bool kGoesForward, bool kGathers>
  void solve_full_group(Index first) const {
    const auto place = [](int n) { return kGoesForward ? n : kSize - 1 - n; };
    std::array<T, kSize> x;
#pragma GCC unroll 8
    for (int n = 0; n < kSize; ++n) x[n] = x_[first + place(n)];
#pragma GCC unroll 8
    for (int n = 0; n < kSize; ++n) {
      const T* const column = sweep_.columns[first + place(n)] + first;
      const auto a = [&](int k) { return conjugate_if(conjugates_, column[place(k)]); };
#pragma GCC unroll 8
      for (int k = 0; k < (kGathers ? n : 0); ++k) x[n] -= times(a(k), x[k]);
      x_[first + place(n)] = x[n] = divided(x[n], a(n));
#pragma GCC unroll 8
      for (int k = kGathers ? kSize : n + 1; k < kSize; ++k) x[k] -= times(a(k), x[n]);
    }
  }

  /// Like netlib, it leaves a zero undivided where it spreads, even by a zero.
  [[nodiscard]] T divided(T value, T diagonal) const {
    return divides_ && (gathers_ || value != T{}) ? quotient(value, diagonal) : value;
  }

  [[gnu::flatten]] void solve_group(Range group) const {
    constexpr int kSize = ColumnRun::kMostColumns / kParts<T>;
    if (group.size() == kSize && width() >= kSize - 1) {
      if (gathers_)
        return is_upper_ ? solve_full_group<kSize, true, true>(group.begin)
                         : solve_full_group<kSize, false, true>(group.begin);
      return is_upper_ ? solve_full_group<kSize, false, false>(group.begin)
                       : solve_full_group<kSize, true, false>(group.begin);
    }
    for (Index n = 0; n < group.size(); ++n) {
      const Index j = goes_forward() ? group.begin + n : group.end - 1 - n;
      const T* const column = sweep_.columns[j];
      const auto a = [&](Index i) { return conjugate_if(conjugates_, column[i]); };
      const Range rows = sweep_.columns.rows_of(j).within(group);
      T value = x_[j];
      // The term that was solved last comes last, since all else waits for it.
      for (Index k = 0; gathers_ && k < rows.size(); ++k) {
        const Index i = is_upper_ ? rows.begin + k : rows.end - 1 - k;
        value -= times(a(i), x_[i]);
      }
      x_[j] = value = divided(value, a(j));
      for (Index i = rows.begin; !gathers_ && i < rows.end; ++i) x_[i] -= times(a(i), value);
    }
  }

  Sweep<T> sweep_;
  T* x_;
  bool is_upper_;  // as stored
  bool gathers_;
  bool divides_;
  bool conjugates_;
};

template <class T>
void update_matrix(Value<T> alpha, VectorView<const T> x, VectorView<const T> y,
                   const MatrixView<T>& a, bool both_ways) {
  check_form("A", a);
  require(a.structure != Structure::unit_triangular, "a unit diagonal cannot be updated");
  require(!both_ways || a.rows() == a.columns(), "A must be square");
  require_equal("the size of x", x.size, "the height of A", a.rows());
  require_equal("the size of y", y.size, "the width of A", a.columns());
  if (alpha == T{} || is_empty(a)) return;
  check_memory("x", x);
  check_memory("y", y);
  check_memory("A", a);
  if (a.is_transposed) std::swap(x, y);
  std::array<Buffer<T>, 4> buffers;
  Sweep<T> sweep = {{a, a.data}, diagonal_of<T>(a), ColumnRun::kUpdates, 0, alpha};
  sweep.row_in = adjacent(x, buffers[0]);
  sweep.column_in = adjacent(y, buffers[1]);
  if (both_ways) {
    const bool conjugates = sweep.diagonal == Diagonal::real;
    sweep.actions |= ColumnRun::kUpdatesAgain;
    sweep.beta = conjugate_if(conjugates, alpha);
    sweep.row_out =
        const_cast<T*>(conjugates ? adjacent(y.conjugated(), buffers[2]) : sweep.column_in);
    sweep.column_out =
        const_cast<T*>(conjugates ? adjacent(x.conjugated(), buffers[3]) : sweep.row_in);
  }
  const bool lacks_mirrors = both_ways && (sweep.row_out == nullptr || sweep.column_out == nullptr);
  if (sweep.row_in == nullptr || sweep.column_in == nullptr || lacks_mirrors) {
    return Unbuffered<T>::update(alpha, x, y, a, both_ways);
  }
  sweep.run_shared({0, a.stored_rows}, {0, a.stored_columns});
}

}  // namespace

template <Element T>
void Views<T>::multiply(Value<T> alpha, const ConstMatrix& a, const ConstVector& x, Value<T> beta,
                        const Vector& y) {
  check_form("A", a);
  require_equal("the width of A", a.columns(), "the size of x", x.size);
  require_equal("the height of A", a.rows(), "the size of y", y.size);
  check_memory("y", y);
  if (alpha == T{} || is_empty(a)) return rescale(beta, y);
  check_memory("A", a);
  check_memory("x", x);
  Buffer<T> buffer;
  const T* const input = adjacent(x, buffer);
  const auto work = [&](T* output) {
    if (has_long_sums(a)) [[unlikely]] {
      return multiply_in_pieces<T>(alpha, a, dense_view(input, x.size, 1, x.size), beta,
                                   dense_view(output, y.size, 1, y.size));
    }
    const Sweep<T> sweep = product_sweep(alpha, a, input, output);
    rescale(beta, Vector{output, y.size});
    sweep.run_shared({0, a.stored_rows}, {0, a.stored_columns});
  };
  if (input == nullptr || !with_adjacent(y, beta != T{}, work))
    Unbuffered<T>::multiply(alpha, a, x, beta, y);
}

template <Element T>
void Views<T>::multiply_in_place(const ConstMatrix& a, const Vector& x) {
  check_triangular(a, x);
  Buffer<T> buffer;
  const Vector copy = {buffer.hold(x.size), x.size};
  if (copy.data == nullptr) return Unbuffered<T>::multiply_in_place(a, x);
  copy_vector<T>(x, copy);
  multiply(T{1}, a, copy, T{}, x);
}

template <Element T>
void Views<T>::solve(const ConstMatrix& a, const Vector& x) {
  check_triangular(a, x);
  const auto work = [&](T* elements) { Substitution<T>(a, elements).solve({0, x.size}); };
  if (!with_adjacent(x, true, work)) Unbuffered<T>::solve(a, x);
}

template <Element T>
void Views<T>::update(Value<T> alpha, const ConstVector& x, const ConstVector& y, const Matrix& a) {
  update_matrix<T>(alpha, x, y, a, false);
}

template <Element T>
void Views<T>::update_both_ways(Value<T> alpha, const ConstVector& x, const ConstVector& y,
                                const Matrix& a) {
  update_matrix<T>(alpha, x, y, a, true);
}

EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE_VIEWS)

}  // namespace einsmith::blas
