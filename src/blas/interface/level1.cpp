#include <array>

#include "blas/device/on_device.h"
#include "blas/interface/call.h"
#include "blas/rotations.h"

namespace einsmith::blas {
namespace {

/// Routines of one vector take it as empty unless its increment is positive.
template <class T>
VectorView<T> lone_vector(T* x, Index n, Index inc) {
  return vector_at(x, inc > 0 ? n : 0, inc);
}

void check_pointers(std::initializer_list<const void*> pointers) {
  require(std::ranges::count(pointers, nullptr) == 0, "a rotation's value is a null pointer");
}

}  // namespace

template <Element T>
[[gnu::flatten]] void copy(const Handle& handle, Index n, const T* x, Index incx, T* y,
                           Index incy) {
  EINSMITH_UNLESS_ON_CPU(copy, n, x, incx, y, incy);
  launch(handle, [=] { Views<T>::copy(vector_at(x, n, incx), vector_at(y, n, incy)); });
}

template <Element T>
[[gnu::flatten]] void swap(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy) {
  EINSMITH_UNLESS_ON_CPU(swap, n, x, incx, y, incy);
  launch(handle, [=] { Views<T>::swap(vector_at(x, n, incx), vector_at(y, n, incy)); });
}

template <Element T>
[[gnu::flatten]] void axpy(const Handle& handle, Index n, Value<T> alpha, const T* x, Index incx,
                           T* y, Index incy) {
  EINSMITH_UNLESS_ON_CPU(axpy, n, alpha, x, incx, y, incy);
  launch(handle, [=] { Views<T>::add(alpha, vector_at(x, n, incx), vector_at(y, n, incy)); });
}

template <Element T>
[[gnu::flatten]] void scal(const Handle& handle, Index n, Value<T> alpha, T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(scal, n, alpha, x, incx);
  launch(handle, [=] { Views<T>::scale(alpha, lone_vector(x, n, incx)); });
}

template <ComplexElement T>
[[gnu::flatten]] void rscal(const Handle& handle, Index n, Real<T> alpha, T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(rscal, n, alpha, x, incx);
  launch(handle, [=] { Views<T>::scale_parts(alpha, lone_vector(x, n, incx)); });
}

template <RealElement T>
[[gnu::flatten]] T dot(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                       Index incy) {
  EINSMITH_UNLESS_ON_CPU(dot, n, x, incx, y, incy);
  return await(handle, [=] { return Views<T>::dot(vector_at(x, n, incx), vector_at(y, n, incy)); });
}

template <ComplexElement T>
[[gnu::flatten]] T dotu(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                        Index incy) {
  EINSMITH_UNLESS_ON_CPU(dotu, n, x, incx, y, incy);
  return await(handle, [=] { return Views<T>::dot(vector_at(x, n, incx), vector_at(y, n, incy)); });
}

template <ComplexElement T>
[[gnu::flatten]] T dotc(const Handle& handle, Index n, const T* x, Index incx, const T* y,
                        Index incy) {
  EINSMITH_UNLESS_ON_CPU(dotc, n, x, incx, y, incy);
  return await(handle, [=] {
    return Views<T>::dot(vector_at(x, n, incx).conjugated(), vector_at(y, n, incy));
  });
}

template <Element T>
[[gnu::flatten]] Real<T> nrm2(const Handle& handle, Index n, const T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(nrm2, n, x, incx);
  return await(handle, [=] { return Views<T>::norm(lone_vector(x, n, incx)); });
}

template <Element T>
[[gnu::flatten]] Real<T> asum(const Handle& handle, Index n, const T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(asum, n, x, incx);
  return await(handle, [=] { return Views<T>::sum_magnitudes(lone_vector(x, n, incx)); });
}

template <Element T>
[[gnu::flatten]] Index iamax(const Handle& handle, Index n, const T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(iamax, n, x, incx);
  return await(handle, [=] { return Views<T>::find_largest(lone_vector(x, n, incx)) + 1; });
}

template <Element T>
[[gnu::flatten]] Index iamin(const Handle& handle, Index n, const T* x, Index incx) {
  EINSMITH_UNLESS_ON_CPU(iamin, n, x, incx);
  return await(handle, [=] { return Views<T>::find_smallest(lone_vector(x, n, incx)) + 1; });
}

template <Element T>
[[gnu::flatten]] void rot(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                          Real<T> c, Value<T> s) {
  EINSMITH_UNLESS_ON_CPU(rot, n, x, incx, y, incy, c, s);
  launch(handle, [=] {
    Views<T>::rotate(vector_at(x, n, incx), vector_at(y, n, incy), c, s, -conjugate_if(true, s), c);
  });
}

template <ComplexElement T>
[[gnu::flatten]] void rrot(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                           Real<T> c, Real<T> s) {
  EINSMITH_UNLESS_ON_CPU(rrot, n, x, incx, y, incy, c, s);
  rot<T>(handle, n, x, incx, y, incy, c, s);
}

template <Element T>
[[gnu::flatten]] void rotg(const Handle& handle, T* a, T* b, Real<T>* c, T* s) {
  EINSMITH_UNLESS_ON_CPU(rotg, a, b, c, s);
  check_pointers({a, b, c, s});
  await(handle, [=] { make_rotation(*a, *b, *c, *s); });
}

template <RealElement T>
[[gnu::flatten]] void rotm(const Handle& handle, Index n, T* x, Index incx, T* y, Index incy,
                           const T* param) {
  EINSMITH_UNLESS_ON_CPU(rotm, n, x, incx, y, incy, param);
  check_pointers({param});
  if (handle.only_checks) return;
  const T flag = param[0];
  if (flag == -2) return;
  const T xx = flag == 0 ? 1 : param[1];
  const T yx = flag > 0 ? -1 : param[2];
  const T xy = flag > 0 ? 1 : param[3];
  const T yy = flag == 0 ? 1 : param[4];
  launch(handle,
         [=] { Views<T>::rotate(vector_at(x, n, incx), vector_at(y, n, incy), xx, xy, yx, yy); });
}

template <RealElement T>
[[gnu::flatten]] void rotmg(const Handle& handle, T* d1, T* d2, T* x1, Value<T> y1, T* param) {
  EINSMITH_UNLESS_ON_CPU(rotmg, d1, d2, x1, y1, param);
  check_pointers({d1, d2, x1, param});
  await(handle, [=] { make_modified_rotation(*d1, *d2, *x1, y1, param); });
}

EINSMITH_FOR_ALL(copy)
EINSMITH_FOR_ALL(swap)
EINSMITH_FOR_ALL(axpy)
EINSMITH_FOR_ALL(scal)
EINSMITH_FOR_ALL(nrm2)
EINSMITH_FOR_ALL(asum)
EINSMITH_FOR_ALL(iamax)
EINSMITH_FOR_ALL(iamin)
EINSMITH_FOR_ALL(rot)
EINSMITH_FOR_ALL(rotg)
EINSMITH_FOR_REAL(dot)
EINSMITH_FOR_REAL(rotm)
EINSMITH_FOR_REAL(rotmg)
EINSMITH_FOR_COMPLEX(rscal)
EINSMITH_FOR_COMPLEX(dotu)
EINSMITH_FOR_COMPLEX(dotc)
EINSMITH_FOR_COMPLEX(rrot)

}  // namespace einsmith::blas
