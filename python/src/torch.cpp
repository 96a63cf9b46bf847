#include "torch.h"

#include <nanobind/stl/string.h>

#include "arrays.h"
#include "dims.h"

namespace einsmith::python {
namespace {

nb::object helper(const char* name) { return nb::module_::import_("einsmith._torch").attr(name); }

}  // namespace

bool is_torch(nb::handle object, const char* class_name) {
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!torch.is_valid()) return false;
  const nb::object type = nb::getattr(torch, class_name, nb::none());
  return type.is_type() && nb::isinstance(object, type);
}

nb::object torch_dtype_to_numpy(nb::handle dtype, const std::string& name) {
  return helper("numpy_dtype")(dtype, name);
}

Tensor borrow_torch(nb::handle tensor, const std::string& name) {
  const nb::object layout = helper("describe")(tensor, name);
  const nb::object descr = layout.attr("dtype");
  Tensor borrowed =
      Tensor::borrow(reinterpret_cast<void*>(nb::cast<std::uintptr_t>(layout.attr("address"))),
                     dtype_from_numpy(reinterpret_cast<PyArray_Descr*>(descr.ptr())).value(),
                     read_dims(name, "its shape", layout.attr("shape")),
                     read_dims(name, "its strides", layout.attr("strides")));
  borrowed.set_conjugated(nb::cast<bool>(layout.attr("conjugated")));
  borrowed.set_negated(nb::cast<bool>(layout.attr("negated")));
  return borrowed;
}

nb::object wrap_as_torch(const Tensor& tensor, nb::handle source) {
  if (tensor.owner()) return helper("from_numpy")(wrap_tensor(tensor));
  return source.attr("as_strided")(to_tuple(tensor.shape()), to_tuple(tensor.strides()));
}

void mark_torch_written(nb::handle tensor) { helper("mark_written")(tensor); }

}  // namespace einsmith::python
