// Level 1: what turns vectors into a number.

#include <limits>
#include <vector>

#include "blas/checks.h"
#include "blas/kernels/cache.h"
#include "blas/range_flags.h"
#include "blas/sharing.h"
#include "blas/vectors.h"

namespace einsmith::blas {
namespace {

using Kind = VectorRun::Kind;

/// Adjacent elements in, and what the kernel leaves out.
template <class Result, class T>
[[gnu::always_inline]] inline Result run_piece(Kind kind, const T* x, const T* y, Index size,
                                               bool conjugates_x = false) {
  VectorRun::Arguments arguments;
  run_along(kind, x, y, size, conjugates_x, arguments);
  Result result;
  __builtin_memcpy(static_cast<void*>(&result), &arguments.result, sizeof(result));
  return result;
}

template <class T, class OfPiece>
[[gnu::noinline]] auto add_many_pieces(Index size, Index piece, int operands,
                                       const OfPiece& of_piece) {
  const auto of_part = [&](Range part) {
    auto total = of_piece(part.within({part.begin, part.begin + piece}));
    for (Index n = part.begin + piece; n < part.end; n += piece) {
      total += of_piece(part.within({n, n + piece}));
    }
    return total;
  };
  const int threads =
      threads_for(static_cast<double>(operands * size * kBytes<T>) / tuning::kBytesPerThread);
  if (threads == 1) return of_part({0, size});
  auto totals = unless_out_of_memory([&] { return std::vector<decltype(of_part({}))>(threads); });
  if (totals.empty()) return of_part({0, size});
  share(threads, threads, [&](Index n) {
    totals[n] = of_part(part_of({0, size}, n, threads, Buffer<T>::kFew));
  });
  for (int n = 1; n < threads; ++n) totals[0] += totals[n];
  return totals[0];
}

/// Adds up `of_piece(range)` over the pieces of a vector, in an order that the sizes fix. A piece
/// that must be copied fits a `Buffer` on the stack.
template <class T, class OfPiece>
auto add_pieces(Index size, bool copies, int operands, const OfPiece& of_piece) {
  const Index piece = copies ? Buffer<T>::kFew : tuning::kPieceElements;
  return size <= piece ? of_piece(Range{0, size})
                       : add_many_pieces<T>(size, piece, operands, of_piece);
}

template <class T>
bool is_one_piece(const VectorView<const T>& x) {
  return x.stride == 1 && x.size <= tuning::kPieceElements;
}

/// As they are stored, and side by side.
template <class T>
const T* elements_of(const VectorView<const T>& x, Range piece, Buffer<T>& buffer) {
  if (x.stride == 1) return x.data + piece.begin;
  return adjacent<T>({x.data + piece.begin * x.stride, piece.size(), x.stride}, buffer);
}

/// Over the real and imaginary parts, each times `scale`.
template <class T>
[[gnu::always_inline]] inline double sum_parts(Kind kind, const VectorView<const T>& x,
                                               Real<T> scale = 1) {
  const auto* const all = reinterpret_cast<const Real<T>*>(x.data);
  if (is_one_piece(x) && scale == 1) return run_piece<Real<T>>(kind, all, all, x.size * kParts<T>);
  return add_pieces<T>(x.size, x.stride != 1 || scale != 1, 1, [&](Range piece) -> double {
    Buffer<T> buffer;
    const T* elements = elements_of(x, piece, buffer);
    if (scale != 1) {
      T* const copy = buffer.hold(piece.size());
      for (Index n = 0; n < piece.size(); ++n) copy[n] = elements[n] * scale;
      elements = copy;
    }
    const auto* parts = reinterpret_cast<const Real<T>*>(elements);
    return run_piece<Real<T>>(kind, parts, parts, piece.size() * kParts<T>);
  });
}

/// Adding keeps the first of the best.
struct Found {
  double score;
  Index position;

  void operator+=(const Found& later) {
    if (later.score > score) *this = later;
  }
};

template <class T>
[[gnu::flatten]] Index find(Kind kind, const VectorView<const T>& x) {
  check_memory("x", x);
  if (x.size <= 1) return x.size - 1;
  // As in netlib's loop, nothing displaces a NaN at the start, and no later one is picked.
  if (std::isnan(magnitude(x.data[0]))) return 0;
  const auto of_piece = [&](Range piece) {
    Buffer<T> buffer;
    const T* elements = elements_of(x, piece, buffer);
    const auto [score, position] =
        run_piece<std::array<Real<T>, 2>>(kind, elements, elements, piece.size());
    return Found{score, piece.begin + static_cast<Index>(position)};
  };
  return add_pieces<T>(x.size, x.stride != 1, 1, of_piece).position;
}

}  // namespace

template <Element T>
T Views<T>::dot(const ConstVector& x, const ConstVector& y) {
  require_equal("the size of x", x.size, "the size of y", y.size);
  check_memory("x", x);
  check_memory("y", y);
  const bool conjugates = kIsComplex<T> && x.is_conjugated != y.is_conjugated;
  if (is_one_piece(x) && y.stride == 1 && !y.is_conjugated)
    return run_piece<T>(Kind::dot, x.data, y.data, x.size, conjugates);
  const auto of_piece = [&](Range piece) -> Wide<T> {
    Buffer<T> first;
    Buffer<T> second;
    return run_piece<T>(Kind::dot, elements_of(x, piece, first), elements_of(y, piece, second),
                        piece.size(), conjugates);
  };
  const T sum(add_pieces<T>(x.size, x.stride != 1 || y.stride != 1, 2, of_piece));
  return conjugate_if(y.is_conjugated, sum);
}

template <Element T>
Real<T> Views<T>::sum_magnitudes(const ConstVector& x) {
  check_memory("x", x);
  return sum_parts(Kind::sum_absolute, x);
}

// Plain squares nearly always do. Where their sum shows that some overflowed, or that those which
// underflowed might count, a second pass scales them by a power of two.
template <Element T>
[[gnu::flatten]] Real<T> Views<T>::norm(const ConstVector& x) {
  using Limits = std::numeric_limits<Real<T>>;
  constexpr double kShift = sizeof(Real<T>) == 4 ? 0x1p90 : 0x1p600;
  constexpr double kLeastSafeSquare = 2 * Limits::min() / Limits::epsilon();
  check_memory("x", x);
  const auto squares_of = [&](Real<T> scale) {
    const RangeFlagsHeld held;
    // Volatile, so that the last addition is not put off until the flags are back.
    const volatile double sum = sum_parts<T>(Kind::sum_squares, x, scale);
    return sum;
  };
  const double squares = squares_of(1);
  const bool is_tiny = std::isless(squares, static_cast<double>(x.size) * kLeastSafeSquare);
  if (!is_tiny && !std::isinf(squares)) return std::sqrt(squares);
  const double scale = is_tiny ? kShift : 1 / kShift;
  return std::sqrt(squares_of(scale)) / scale;
}

template <Element T>
Index Views<T>::find_largest(const ConstVector& x) {
  return find(Kind::find_largest, x);
}

template <Element T>
Index Views<T>::find_smallest(const ConstVector& x) {
  return find(Kind::find_smallest, x);
}

EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE_VIEWS)

}  // namespace einsmith::blas
