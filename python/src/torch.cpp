#include "torch.h"

#include <nanobind/stl/string.h>

#include "arrays.h"
#include "dims.h"
#include "helper.h"

namespace einsmith::python {
namespace {

/// NumPy has no bfloat16, so None stands for it.
DType dtype_of_stand_in(nb::handle descr) {
  if (descr.is_none()) return DType::bf16;
  return dtype_from_numpy(reinterpret_cast<PyArray_Descr*>(descr.ptr())).value();
}

struct Place {
  Device device;
  void* stream = nullptr;
};

/// From None for the CPU, or a CUDA device's index and PyTorch's present stream.
Place read_place(nb::handle place) {
  if (place.is_none()) return {};
  return {{Device::Kind::cuda, nb::cast<int>(place[0])},
          reinterpret_cast<void*>(nb::cast<std::uintptr_t>(place[1]))};
}

}  // namespace

bool is_torch(nb::handle object, const char* class_name) {
  // The commonest case is told by one comparison.
  static PyTypeObject* tensor_type = nullptr;
  const bool wants_tensor = std::string_view(class_name) == "Tensor";
  if (wants_tensor && Py_TYPE(object.ptr()) == tensor_type) return true;
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!torch.is_valid()) return false;
  const nb::object type = nb::getattr(torch, class_name, nb::none());
  if (!type.is_type() || !nb::isinstance(object, type)) return false;
  if (wants_tensor && tensor_type == nullptr) {
    tensor_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  }
  return true;
}

bool is_torch_sparse(nb::handle tensor) {
  return nb::cast<bool>(helper<"_torch.is_sparse">()(tensor));
}

DType dtype_from_torch(nb::handle dtype, const std::string& name) {
  return dtype_of_stand_in(helper<"_torch.numpy_dtype">()(dtype, name));
}

void refuse_gradient(std::string_view call, std::string_view what, nb::handle object) {
  if (PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr()) || !is_torch(object)) return;
  helper<"_torch.check_usable">()(object, std::string(call).append(": ").append(what));
}

Tensor borrow_torch(nb::handle tensor, const std::string& name) {
  const nb::tuple layout(helper<"_torch.describe">()(tensor, name));
  const auto [device, stream] = read_place(layout[6]);
  if (!device.is_cpu()) wait_for_stream(device, stream);
  Tensor borrowed =
      Tensor::borrow(reinterpret_cast<void*>(nb::cast<std::uintptr_t>(layout[0])),
                     dtype_of_stand_in(layout[1]), read_dims(name, "its shape", layout[2]),
                     read_dims(name, "its strides", layout[3]), nullptr, device);
  borrowed.set_conjugated(nb::cast<bool>(layout[4]));
  borrowed.set_negated(nb::cast<bool>(layout[5]));
  return borrowed;
}

nb::object torch_to_numpy(nb::handle tensor, const std::string& name) {
  return helper<"_torch.to_numpy">()(tensor, name);
}

nb::object wrap_as_torch(const Tensor& tensor, nb::handle source) {
  if (tensor.owner() && !tensor.device().is_cpu()) return helper<"_torch.from_dlpack">()(tensor);
  if (tensor.owner() && tensor.dtype() == DType::bf16) {
    return helper<"_torch.bfloat16_from_bits">()(wrap_tensor(with_dtype(tensor, DType::i16)));
  }
  if (tensor.owner()) return helper<"_torch.from_numpy">()(wrap_tensor(tensor));
  return source.attr("as_strided")(to_tuple(tensor.shape()), to_tuple(tensor.strides()));
}

void mark_torch_written(nb::handle tensor) {
  const auto [device, stream] = read_place(helper<"_torch.mark_written">()(tensor));
  if (!device.is_cpu()) make_stream_wait(device, stream);
}

}  // namespace einsmith::python
