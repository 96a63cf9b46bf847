#pragma once

// Between NumPy arrays and tensors.

#include <einsmith/tensor.h>

#include <algorithm>
#include <array>
#include <optional>

#include "support/errors.h"
#include "support/numpy_api.h"

namespace einsmith::python {

inline PyArrayObject* as_array(nb::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

/// NumPy has these only from ml_dtypes.
inline constexpr std::array kMlDTypes = {DType::bf16, DType::f8_e4m3fn, DType::f8_e5m2};
inline bool needs_ml_dtypes(DType dtype) { return std::ranges::count(kMlDTypes, dtype) > 0; }

/// Empty for a type that einsmith does not have. Byte order is ignored.
std::optional<DType> dtype_from_numpy(PyArray_Descr* descr);
/// Where ml_dtypes is needed and missing, it is PyTorch's type.
nb::object dtype_to_numpy(DType dtype);

/// `numpy.asanyarray`, but it refuses by name what has a meaning beyond its elements, such as a
/// mask or units, and what is sparse.
nb::object to_array(std::string_view call, std::string_view what, nb::handle object);

/// Only that refusal. It looks into lists and tuples.
void refuse_richer(std::string_view call, std::string_view what, nb::handle object);

/// Raises that `what`, which is this array, has a type that einsmith does not have.
[[noreturn]] void refuse_dtype(std::string_view call, const std::string& what, nb::handle array);

/// Whether a tensor can describe the array: native byte order, and strides in whole elements.
bool is_borrowable(PyArrayObject* array);

/// A borrowable array of the same shape and type, uninitialised.
nb::object borrowable_like(PyArrayObject* array, DType dtype);

void copy_array(nb::handle from, nb::handle to);

/// The tensor does not keep the array alive.
Tensor borrow_array(PyArrayObject* array, DType dtype);
/// The same, for an array whose type is known to be one of einsmith's.
Tensor borrow_array(nb::handle array);

/// An array on the tensor's memory, which the tensor's owner, or else `source`, keeps alive.
nb::object wrap_tensor(const Tensor& tensor, nb::handle source = {});

/// An array that owns the memory of a new result.
nb::object wrap_new_tensor(const Tensor& tensor);

/// The same bits, as a type of the same size.
Tensor with_dtype(const Tensor& tensor, DType dtype);

/// A NumPy scalar with the value of a tensor of no axes.
nb::object wrap_scalar(const Tensor& tensor);

}  // namespace einsmith::python
