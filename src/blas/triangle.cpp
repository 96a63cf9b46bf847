// Level 3 with a triangular matrix. Each form becomes X = alpha X T or X = alpha X T^-1, in which
// the rows of X are independent, and so can lie in the vector lanes.

#include <limits>

#include "blas/checks.h"
#include "blas/kernels/cache.h"
#include "blas/product.h"
#include "blas/sharing.h"
#include "blas/vectors.h"

namespace einsmith::blas {
namespace {

constexpr Index kMostLeafOrder = 128;
constexpr Index kPackedBytes = 16 << 10;  // of X at a time, or one panel

template <class T>
struct Triangle {
  Block<const T> block;
  Index order;
  bool is_upper;
  bool is_unit;
  bool solves;

  [[nodiscard]] Triangle part(Range range) const {
    return {block.from(range.begin, range.begin), range.size(), is_upper, is_unit, solves};
  }
};

/// A triangle that fits the cache, and the rows of X that one thread takes through it. A lower
/// triangle is walked backwards, which makes it an upper one.
template <class T>
class Leaf {
 public:
  Leaf(const Triangle<T>& triangle, T alpha)
      : t_(triangle), sizes_(geometry<T>()), alpha_(alpha), direction_(t_.is_upper ? 1 : -1) {}

  [[gnu::flatten]] void run(const Block<T>& x, Index rows) {
    const Index height = sizes_.microtile_rows;
    const bool packs_t = rows > 2 * height && !is_small(t_.block.ld());
    const Index panel = height * t_.order;
    const Index panels = rows <= height ? 1 : std::max<Index>(kPackedBytes / kBytes<T> / panel, 1);
    // An odd number of vectors.
    const Index t_ld = ((t_.order + sizes_.lanes) & -sizes_.lanes) | sizes_.lanes;
    T* const scratch = scratch_for<T>(panels * panel + t_ld * (t_.order + 1));
    if (scratch == nullptr) return run_on_stack(x, rows);
    if (packs_t) pack_triangle(scratch + panels * panel + t_ld, t_ld);
    run_with(scratch, panels, x, rows);
  }

 private:
  [[nodiscard]] Index place(Index n) const { return t_.is_upper ? n : t_.order - 1 - n; }

  [[nodiscard]] bool is_small(Index ld) const {
    return t_.order <= sizes_.microtile_columns ||
           t_.order * ld * kBytes<T> <= tuning::kUnpackedBytes;
  }

  [[gnu::noinline, gnu::cold]] void run_on_stack(const Block<T>& x, Index rows) {
    constexpr Index kMostMicroTileBytes = Index{3} * 64;
    static_assert((kMostMicroTileBytes + kBytes<T>)*kMostLeafOrder <= kStackScratchBytes);
    alignas(64) std::array<std::byte, kStackScratchBytes> bytes;
    Leaf(*this).run_with(reinterpret_cast<T*>(bytes.data()), 1, x, rows);
  }

  /// The scratch has room for so many panels of X, and then for the diagonal's reciprocals.
  void run_with(T* scratch, Index panels, const Block<T>& x, Index rows) {
    const Index height = sizes_.microtile_rows;
    const Index panel = height * t_.order;
    reciprocals_ = scratch + panels * panel;
    if (t_.solves && !t_.is_unit) find_reciprocals();
    const bool packs_x = x.row_stride != 1 || !is_small(x.column_stride);
    if (!packs_x) return run_panels(panels_in(x.data, x.column_stride), rows, panels);

    const Panels<T> packed = {scratch, height, height, panel};
    for (Index top = 0; top < rows; top += panels * height) {
      const Index count = std::min(panels * height, rows - top);
      copy_block<T>(x.from(top, 0), count, t_.order, packed);
      run_panels(packed, count, panels);
      for (Index row = 0; row < count; row += height) {
        const Block<const T> from = {scratch + row * t_.order, 1, height};
        const Panels<T> to = panels_in(&x(top + row, 0), x.ld());
        const Index own = std::min(height, count - row);
        x.row_stride == 1 ? copy_block(from, own, t_.order, to)
                          : copy_block(from.transposed(), t_.order, own, to);
      }
    }
  }

  void pack_triangle(T* buffer, Index ld) {
    const bool lies_across = t_.block.row_stride != 1;
    const Block<const T> stored = lies_across ? t_.block.transposed() : t_.block;
    copy_block(stored, t_.order, t_.order, panels_in(buffer, ld));
    const Block<const T> copy = {buffer, 1, ld};
    t_.block = lies_across ? copy.transposed() : copy;
  }

  void find_reciprocals() {
    for (Index n = 0; n < t_.order; ++n) {
      const T element = conjugate_if(t_.block.is_conjugated, t_.block(place(n), place(n)));
      reciprocals_[n] = quotient(T{1}, element);
    }
  }

  /// At most `together` panels share a call, so that they stay in the first cache.
  void run_panels(Panels<T> x, Index rows, Index together) {
    while (rows > 0) {
      Index microtiles = 1;
      while (microtiles < together && (microtiles + 1) * x.rows <= rows) ++microtiles;
      run_microtiles(x, std::min(rows, x.rows), microtiles);
      rows -= microtiles * x.rows;
      if (rows > 0) x.data += microtiles * x.panel_stride;
    }
  }

  void run_microtiles(const Panels<T>& x, Index rows, Index microtiles) {
    ProductMicroTile microtile = {dtype_of<T>(), t_.solves ? Finish::solve : Finish::multiply,
                                  static_cast<std::uint8_t>(rows)};
    if (t_.is_unit) microtile.flags |= ProductMicroTile::kUnitDiagonal;
    if (t_.block.is_conjugated) microtile.flags |= ProductMicroTile::kConjugatesB;
    ProductMicroTile::Arguments arguments;
    arguments.a = x.from_column(place(0)).data;
    arguments.a_step = arguments.c_column = direction_ * x.column_stride * kBytes<T>;
    arguments.b_step = direction_ * t_.block.row_stride * kBytes<T>;
    arguments.b_column = direction_ * t_.block.column_stride * kBytes<T>;
    arguments.microtiles = microtiles;
    arguments.a_microtile = arguments.c_microtile = x.panel_stride * kBytes<T>;
    arguments.scales = arguments.scales_c = alpha_ != T{1};
    arguments.alpha = arguments.beta = alpha_;
    // A solve needs the earlier columns new, and a product needs them old.
    for (Index done = 0; done < t_.order; done += sizes_.microtile_columns) {
      microtile.columns = std::min<Index>(sizes_.microtile_columns, t_.order - done);
      const Index j = t_.solves ? done : t_.order - done - microtile.columns;
      arguments.terms = j;
      arguments.b = &t_.block(place(0), place(j));
      arguments.c = x.from_column(place(j)).data;
      arguments.reciprocals = reciprocals_ + j;
      run_variant(microtile, arguments);
    }
  }

  Triangle<T> t_;
  const Geometry& sizes_;
  T alpha_;
  Index direction_;
  T* reciprocals_ = nullptr;
};

/// Threads that share out adjacent rows write to the same lines, so they need twice the work.
template <class T>
double work_of(Index order, const Block<T>& x, Index rows) {
  return (x.row_stride == 1 ? 0.25 : 0.5) * static_cast<double>(order * order) *
         static_cast<double>(rows) * geometry<T>().fmas_per_term / tuning::kVectorFmasPerThread;
}

/// Halves the triangle until it is a leaf. What lies between the halves is a product.
template <class T>
[[gnu::noinline]] void apply(const Triangle<T>& t, Value<T> alpha, const Block<T>& x, Index rows) {
  if (t.order <= kMostLeafOrder) {
    return share_range(work_of(t.order, x, rows), {0, rows}, geometry<T>().lanes, [&](Range part) {
      Leaf<T>(t, alpha).run(x.from(part.begin, 0), part.size());
    });
  }
  if (is_stopped()) return;
  const Index middle = round_up(t.order / 2, geometry<T>().microtile_rows);
  const Range front = {0, middle};
  const Range back = {middle, t.order};
  const Range source = t.is_upper ? front : back;
  const Range target = t.is_upper ? back : front;
  const auto apply_half = [&](Range half, T factor) {
    apply(t.part(half), factor, x.from(0, half.begin), rows);
  };
  apply_half(t.solves ? source : target, alpha);
  Product<T>{rows,
             target.size(),
             source.size(),
             t.solves ? T{-1} : alpha,
             {x.from(0, source.begin)},
             {t.block.from(source.begin, target.begin).transposed()},
             t.solves ? alpha : T{1},
             x.from(0, target.begin)}
      .run();
  t.solves ? apply_half(target, T{1}) : apply_half(source, alpha);
}

/// Micro-tiles multiply by the diagonal's reciprocals, which must then be normal numbers.
template <class T>
bool has_extreme_diagonal(const Triangle<T>& t) {
  constexpr Real<T> kLeast = 4 * std::numeric_limits<Real<T>>::min();
  constexpr Real<T> kMost = 1 / (kParts<T> * kLeast);
  bool found = false;
  for (Index n = 0; n < t.order; ++n) {
    const T element = t.block(n, n);
    const Real<T> real = std::abs(std::real(element));
    const Real<T> imaginary = std::abs(std::imag(element));
    found |= std::isless(real, kLeast) && std::isless(imaginary, kLeast);
    found |= std::isgreater(real, kMost) || std::isgreater(imaginary, kMost);
  }
  return found;
}

/// Like netlib and the solve for a vector, it may leave a zero undivided, even by a zero.
template <class T>
void solve_in_scalars(const Triangle<T>& t, T alpha, const Block<T>& x, Index rows,
                      bool divides_zeros) {
  for (Index row = 0; alpha != T{1} && row < rows; ++row) {
    rescale(alpha, VectorView<T>{&x(row, 0), t.order, x.column_stride});
  }
  const auto place = [&](Index n) { return t.is_upper ? n : t.order - 1 - n; };
  for (Index n = 0; n < t.order; ++n) {
    const Index j = place(n);
    const auto factor = [&](Index i) { return conjugate_if(t.block.is_conjugated, t.block(i, j)); };
    for (Index row = 0; row < rows; ++row) {
      T value = x(row, j);
      for (Index k = 0; k < n; ++k) value -= times(x(row, place(k)), factor(place(k)));
      const bool divides = !t.is_unit && (divides_zeros || value != T{});
      x(row, j) = divides ? quotient(value, factor(j)) : value;
    }
  }
}

template <class T>
void apply_to_columns(bool solves, T alpha, const MatrixView<const T>& a, const MatrixView<T>& b) {
  check_dense("A", a);
  check_general("B", b);
  require(is_triangular(a), "A must be triangular");
  require_equal("the order of A", a.rows(), "the size of B along it", b.rows());
  if (is_empty(b)) return;
  check_memory("B", b);
  if (alpha == T{}) return Views<T>::add(T{}, b, T{}, b, b);
  check_memory("A", a);
  const Block<T> x = block_of(b).transposed();
  const Index rows = b.columns();
  const Triangle<T> t = {block_of(a).transposed(), a.rows(), !is_upper(a),
                         a.structure == Structure::unit_triangular, solves};
  if (solves &&
      t.order * std::max(t.order, rows) * kParts<T> * kParts<T> <= tuning::kMostScalarUnknowns) {
    return solve_in_scalars(t, alpha, x, rows, a.is_transposed);
  }
  if (rows == 1 || (solves && !t.is_unit && has_extreme_diagonal(t))) {
    for (Index row = 0; row < rows; ++row) {
      const VectorView<T> vector = {&x(row, 0), t.order, x.column_stride};
      rescale(alpha, vector);
      solves ? Views<T>::solve(a, vector) : Views<T>::multiply_in_place(a, vector);
    }
    return;
  }
  // With enough rows for each, threads never meet. With fewer, they share each step.
  constexpr Index kLeastMicroTiles = 2;
  const double work = work_of(t.order, x, rows);
  const bool splits = rows >= threads_for(work) * kLeastMicroTiles * geometry<T>().microtile_rows;
  share_range(splits ? work : 0, {0, rows}, geometry<T>().lanes,
              [&](Range part) { apply(t, alpha, x.from(part.begin, 0), part.size()); });
}

}  // namespace

template <Element T>
[[gnu::flatten]] void Views<T>::multiply_in_place(Value<T> alpha, const ConstMatrix& a,
                                                  const Matrix& b) {
  apply_to_columns(false, alpha, a, b);
}

template <Element T>
[[gnu::flatten]] void Views<T>::solve(Value<T> alpha, const ConstMatrix& a, const Matrix& b) {
  apply_to_columns(true, alpha, a, b);
}

EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE_VIEWS)

}  // namespace einsmith::blas
