#include "arrays/numpy.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "arrays/array_memory.h"
#include "support/helper.h"

namespace einsmith::python {
namespace {

struct NumPyType {
  DType dtype;
  int number;
};

constexpr std::array<NumPyType, 16> kTypes{{
    {DType::f64, NPY_FLOAT64},
    {DType::f32, NPY_FLOAT32},
    {DType::c128, NPY_COMPLEX128},
    {DType::c64, NPY_COMPLEX64},
    {DType::i64, NPY_INT64},
    {DType::i32, NPY_INT32},
    {DType::i16, NPY_INT16},
    {DType::i8, NPY_INT8},
    {DType::u64, NPY_UINT64},
    {DType::u32, NPY_UINT32},
    {DType::u16, NPY_UINT16},
    {DType::u8, NPY_UINT8},
    {DType::boolean, NPY_BOOL},
    {DType::f16, NPY_HALF},
    // NumPy tells `long long` from `long` even where they are of one size.
    {DType::i64, NPY_LONGLONG},
    {DType::u64, NPY_ULONGLONG},
}};

/// A new reference, for the NumPy functions that steal one.
PyArray_Descr* new_descr(DType dtype) {
  if (needs_ml_dtypes(dtype)) {
    nb::object descr = helper<"_ml_dtypes.numpy_dtype">()(std::string(name_of(dtype)));
    return reinterpret_cast<PyArray_Descr*>(descr.release().ptr());
  }
  return PyArray_DescrFromType(std::ranges::find(kTypes, dtype, &NumPyType::dtype)->number);
}

void refuse_richer_within(std::string_view call, std::string_view what, nb::handle object,
                          int depth) {
  PyObject* const item = object.ptr();
  if (PyArray_CheckExact(item) || PyFloat_CheckExact(item) || PyLong_CheckExact(item) ||
      PyBool_Check(item) || PyComplex_CheckExact(item) || PyArray_IsScalar(item, Generic)) {
    return;
  }
  if (!PyList_Check(item) && !PyTuple_Check(item)) {
    helper<"_foreign.refuse_richer">()(object, std::string(call).append(": ").append(what));
    return;
  }
  if (depth == NPY_MAXDIMS) {
    fail(PyExc_ValueError, call, std::string(what) + " has more than 64 levels of lists");
  }
  for (const nb::handle inner : object) refuse_richer_within(call, what, inner, depth + 1);
}

/// It does not keep the memory alive.
nb::object array_on(const Tensor& tensor) {
  if (!tensor.device().is_cpu()) {
    fail(PyExc_TypeError, "Tensor",
         "it is on " + name_of(tensor.device()) +
             ", where NumPy cannot read it; copy it with to('cpu') first");
  }
  std::array<npy_intp, NPY_MAXDIMS> shape;
  std::array<npy_intp, NPY_MAXDIMS> strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    shape.at(axis) = tensor.shape()[axis];
    strides.at(axis) = tensor.strides()[axis] * size_of(tensor.dtype());
  }
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_descr(tensor.dtype()), tensor.rank(),
                                      shape.data(), strides.data(), tensor.data(),
                                      tensor.read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
}

}  // namespace

void refuse_richer(std::string_view call, std::string_view what, nb::handle object) {
  refuse_richer_within(call, what, object, 0);
}

nb::object to_array(std::string_view call, std::string_view what, nb::handle object) {
  refuse_richer(call, what, object);
  PyObject* const given = object.ptr();
  if (PyArray_Check(given)) return nb::borrow(object);
  if (PyList_Check(given) || PyTuple_Check(given) || PyArray_IsAnyScalar(given)) {
    return checked(PyArray_FROM_O(given));
  }
  return helper<"_foreign.to_array">()(object, std::string(call).append(": ").append(what));
}

std::optional<DType> dtype_from_numpy(PyArray_Descr* descr) {
  const auto* type = std::ranges::find(kTypes, descr->type_num, &NumPyType::number);
  if (type != kTypes.end()) return type->dtype;
  for (const DType dtype : kMlDTypes) {
    if (descr->type_num >= NPY_USERDEF && PyDataType_ELSIZE(descr) == size_of(dtype) &&
        std::string_view(descr->typeobj->tp_name).ends_with(name_of(dtype))) {
      return dtype;
    }
  }
  return std::nullopt;
}

nb::object dtype_to_numpy(DType dtype) {
  if (needs_ml_dtypes(dtype)) return helper<"_ml_dtypes.any_dtype">()(std::string(name_of(dtype)));
  return checked(reinterpret_cast<PyObject*>(new_descr(dtype)));
}

void refuse_dtype(std::string_view call, const std::string& what, nb::handle array) {
  const nb::handle descr = reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array)));
  fail(PyExc_TypeError, call,
       what + " has dtype " + nb::str(descr).c_str() + ", which is not supported");
}

bool is_borrowable(PyArrayObject* array) {
  const npy_intp partial_element = PyArray_ITEMSIZE(array) - 1;  // all sizes are powers of two
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    if (PyArray_DIM(array, axis) > 1 && (PyArray_STRIDE(array, axis) & partial_element) != 0) {
      return false;
    }
  }
  return PyArray_ISNOTSWAPPED(array);
}

nb::object borrowable_like(PyArrayObject* array, DType dtype) {
  return checked(PyArray_NewLikeArray(array, NPY_KEEPORDER, new_descr(dtype), /*subok=*/0));
}

void copy_array(nb::handle from, nb::handle to) {
  if (PyArray_CopyInto(as_array(to), as_array(from)) < 0) throw nb::python_error();
}

Tensor borrow_array(PyArrayObject* array, DType dtype) {
  const int shift = std::countr_zero(static_cast<unsigned>(size_of(dtype)));
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    shape.push_back(PyArray_DIM(array, axis));
    strides.push_back(PyArray_STRIDE(array, axis) >> shift);
  }
  Tensor tensor = Tensor::borrow(PyArray_DATA(array), dtype, shape, strides);
  tensor.set_read_only(!PyArray_ISWRITEABLE(array));
  return tensor;
}

Tensor borrow_array(nb::handle array) {
  return borrow_array(as_array(array), dtype_from_numpy(PyArray_DESCR(as_array(array))).value());
}

nb::object wrap_tensor(const Tensor& tensor, nb::handle source) {
  nb::object array = array_on(tensor);
  if (tensor.owner()) {
    share_memory(array, tensor);
  } else if (PyArray_SetBaseObject(as_array(array), source.inc_ref().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

nb::object wrap_new_tensor(const Tensor& tensor) {
  nb::object array = array_on(tensor);
  adopt_memory(array, tensor);
  return array;
}

Tensor with_dtype(const Tensor& tensor, DType dtype) {
  Tensor other =
      Tensor::borrow(tensor.data(), dtype, tensor.shape(), tensor.strides(), tensor.owner());
  other.set_read_only(tensor.read_only());
  return other;
}

nb::object wrap_scalar(const Tensor& tensor) {
  const nb::object descr = checked(reinterpret_cast<PyObject*>(new_descr(tensor.dtype())));
  return checked(
      PyArray_Scalar(tensor.data(), reinterpret_cast<PyArray_Descr*>(descr.ptr()), nullptr));
}

}  // namespace einsmith::python
