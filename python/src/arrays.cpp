#include "arrays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "helper.h"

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
  if (dtype == DType::bf16) {
    return reinterpret_cast<PyArray_Descr*>(helper<"_bfloat16.numpy_dtype">()().release().ptr());
  }
  return PyArray_DescrFromType(std::ranges::find(kTypes, dtype, &NumPyType::dtype)->number);
}

/// The `base` of a result. A capsule would need a second allocation, for the shared pointer.
struct Memory {
  PyObject base;
  std::shared_ptr<void> owner;
};

void destroy_memory(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  std::destroy_at(&reinterpret_cast<Memory*>(self)->owner);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* memory_type = nullptr;

nb::object memory_of(const std::shared_ptr<void>& owner) {
  nb::object memory = checked(reinterpret_cast<PyObject*>(PyObject_New(Memory, memory_type)));
  std::construct_at(&reinterpret_cast<Memory*>(memory.ptr())->owner, owner);
  return memory;
}

}  // namespace

void make_memory_type() {
  std::array<PyType_Slot, 2> slots{{{Py_tp_dealloc, reinterpret_cast<void*>(destroy_memory)}}};
  PyType_Spec spec{
      "einsmith._Memory", sizeof(Memory), 0,
      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      slots.data()};
  memory_type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

std::optional<DType> dtype_from_numpy(PyArray_Descr* descr) {
  const auto* type = std::ranges::find(kTypes, descr->type_num, &NumPyType::number);
  if (type != kTypes.end()) return type->dtype;
  const bool is_bfloat16 = descr->type_num >= NPY_USERDEF && PyDataType_ELSIZE(descr) == 2 &&
                           std::string_view(descr->typeobj->tp_name).ends_with("bfloat16");
  return is_bfloat16 ? std::optional(DType::bf16) : std::nullopt;
}

nb::object dtype_to_numpy(DType dtype) {
  if (dtype == DType::bf16) return helper<"_bfloat16.any_dtype">()();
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
  nb::object base = tensor.owner() ? memory_of(tensor.owner()) : nb::borrow(source);
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descr(tensor.dtype()), tensor.rank(), shape.data(), strides.data(),
      tensor.data(), tensor.read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) < 0) throw nb::python_error();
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
