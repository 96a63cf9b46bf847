// Level 1: what writes to vectors.

#include "blas/vectors.h"

#include <cstring>

#include "blas/checks.h"
#include "blas/kernels/cache.h"
#include "blas/sharing.h"

namespace einsmith::blas {
namespace {

using Kind = VectorRun::Kind;

template <class T>
bool overlap(const VectorView<const T>& x, const VectorView<const T>& y) {
  const auto span = [](const VectorView<const T>& vector) {
    const Index first = reinterpret_cast<std::intptr_t>(vector.data);
    const Index last = first + (vector.size - 1) * vector.stride * kBytes<T>;
    return Range{std::min(first, last), std::max(first, last) + kBytes<T>};
  };
  return !span(x).within(span(y)).empty();
}

/// Callers of BLAS do shift vectors and repeat an output element, so such calls stay in order.
template <class X, class T, class Map>
[[gnu::noinline]] void share_map(const VectorView<X>& x, const VectorView<T>& y, const Map& map) {
  constexpr Index kUnit = 256;
  const bool is_same = x.data == y.data && x.stride == y.stride;
  if (x.stride == 0 || y.stride == 0 || (!is_same && overlap<T>(x, y))) return map(x, y);
  share_range(2.0 * static_cast<double>(y.size * kBytes<T>) / tuning::kBytesPerThread, {0, y.size},
              kUnit, [&](Range part) { map(part_of(x, part), part_of(y, part)); });
}

/// Calls `map` with parts of both vectors.
template <class X, class T, class Map>
[[gnu::flatten]] void map_parts(const VectorView<X>& x, const VectorView<T>& y, const Map& map) {
  require_equal("the size of x", x.size, "the size of y", y.size);
  check_memory("x", x);
  check_memory("y", y);
  constexpr Index kFew = tuning::kBytesPerThread / kBytes<T>;
  y.size < kFew ? map(x, y) : share_map(x, y, map);
}

template <class X, class T>
bool runs_kernel(Kind kind, const VectorView<X>& x, const VectorView<T>& y,
                 VectorRun::Arguments& arguments) {
  if (x.stride != 1 || y.stride != 1) return false;
  run_along<T>(kind, x.data, y.data, x.size, kIsComplex<T> && x.is_conjugated, arguments);
  return true;
}

template <class X, class T, class Visit>
void for_each_pair(const VectorView<X>& x, const VectorView<T>& y, Visit visit) {
  X* const from = x.data;
  T* const to = y.data;
  const Index from_stride = x.stride;
  const Index to_stride = y.stride;
#pragma GCC unroll 4
  for (Index n = 0, size = x.size; n < size; ++n) visit(from[n * from_stride], to[n * to_stride]);
}

template <class T>
VectorView<Real<T>> reals_of(const VectorView<T>& x) {
  return {reinterpret_cast<Real<T>*>(x.data), x.size * kParts<T>};
}

}  // namespace

template <class T>
void copy_vector(const VectorView<const T>& x, const VectorView<T>& y) {
  const bool conjugates = kIsComplex<T> && x.is_conjugated;
  if (x.size == 0) return;
  if (x.stride != 1 || y.stride != 1) {
    for_each_pair(x, y, [=](const T& from, T& to) { to = conjugate_if(conjugates, from); });
  } else if (conjugates) {
    copy_block<T>({x.data, 1, x.size, true}, x.size, 1, panels_in(y.data, x.size));
  } else {
    std::memmove(y.data, x.data, x.size * sizeof(T));
  }
}

template <class T>
void rescale(Value<T> beta, const VectorView<T>& y) {
  if (beta == T{1} || y.size == 0) return;
  if (beta != T{}) {
    return std::imag(beta) == 0 ? Views<T>::scale_parts(std::real(beta), y)
                                : Views<T>::scale(beta, y);
  }
  if (y.stride == 1) return void(std::memset(static_cast<void*>(y.data), 0, y.size * sizeof(T)));
  for_each_pair(y, y, [](T& element, T& /*same*/) { element = T{}; });
}

template <Element T>
void Views<T>::copy(const ConstVector& x, const Vector& y) {
  map_parts(x, y, [](const ConstVector& a, const Vector& b) { copy_vector(a, b); });
}

template <Element T>
void Views<T>::swap(const Vector& x, const Vector& y) {
  map_parts(x, y, [](const Vector& a, const Vector& b) {
    VectorRun::Arguments arguments;
    if (runs_kernel(Kind::swap, a, b, arguments)) return;
    for_each_pair(a, b, [](T& first, T& second) { std::swap(first, second); });
  });
}

template <Element T>
void Views<T>::scale(Value<T> alpha, const Vector& x) {
  if (alpha == T{1}) return;
  map_parts(x, x, [alpha](const Vector& a, const Vector& /*same*/) {
    VectorRun::Arguments arguments;
    arguments.xx = alpha;
    if (runs_kernel(Kind::scale, a, a, arguments)) return;
    for_each_pair(a, a, [alpha](T& element, T& /*same*/) { element = times(alpha, element); });
  });
}

template <Element T>
void Views<T>::scale_parts(Real<T> alpha, const Vector& x) {
  check_memory("x", x);
  if (x.stride == 1) return Views<Real<T>>::scale(alpha, reals_of(x));
  for_each_pair(x, x, [alpha](T& element, T& /*same*/) { element *= alpha; });
}

template <Element T>
[[gnu::flatten]] void Views<T>::add(Value<T> alpha, const ConstVector& x, const Vector& y) {
  if (alpha == T{}) return require_equal("the size of x", x.size, "the size of y", y.size);
  map_parts(x, y, [alpha](const ConstVector& a, const Vector& b) {
    VectorRun::Arguments arguments;
    arguments.xx = alpha;
    if (runs_kernel(Kind::add, a, b, arguments)) return;
    for_each_pair(a, b, [alpha, conjugates = a.is_conjugated](const T& from, T& to) {
      to += times(alpha, conjugate_if(conjugates, from));
    });
  });
}

template <Element T>
void Views<T>::rotate(const Vector& x, const Vector& y, Real<T> xx, T xy, T yx, Real<T> yy) {
  const bool is_real = std::imag(xy) == 0 && std::imag(yx) == 0;
  map_parts(x, y, [=](const Vector& a, const Vector& b) {
    if (kIsComplex<T> && is_real && a.stride == 1 && b.stride == 1) {
      return Views<Real<T>>::rotate(reals_of(a), reals_of(b), xx, std::real(xy), std::real(yx), yy);
    }
    VectorRun::Arguments arguments;
    arguments.xx = T{xx};
    arguments.xy = xy;
    arguments.yx = yx;
    arguments.yy = yy;
    if (runs_kernel(Kind::rotate, a, b, arguments)) return;
    const auto by = [=](T factor, T value) {
      return is_real ? std::real(factor) * value : times(factor, value);
    };
    for_each_pair(a, b, [=](T& first, T& second) {
      const T turned = xx * first + by(xy, second);
      second = yy * second + by(yx, first);
      first = turned;
    });
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define EINSMITH_INSTANTIATE(T)                     \
  template decltype(copy_vector<T>) copy_vector<T>; \
  template decltype(rescale<T>) rescale<T>;         \
  template struct Views<T>;
// NOLINTEND(bugprone-macro-parentheses)
EINSMITH_EACH_ELEMENT(EINSMITH_INSTANTIATE)

}  // namespace einsmith::blas
