#include "tensor_type.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "arguments.h"
#include "arrays.h"
#include "dims.h"
#include "torch.h"

namespace einsmith::python {
namespace {

constexpr const char* kTensorDoc = R"(An array whose axes may have names.

`Tensor(data, names=None)` shares the memory of a NumPy array or a PyTorch tensor. A call that is
given one returns one. `numpy()`, `numpy.asarray` and `torch.from_dlpack` share its memory too.)";

/// The last owner may go on any thread.
std::shared_ptr<void> owner_of(nb::handle object) {
  return {object.inc_ref().ptr(), [](void* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(static_cast<PyObject*>(held));
          }};
}

Tensor owned_by(const Tensor& lent, nb::handle object) {
  Tensor held =
      Tensor::borrow(lent.data(), lent.dtype(), lent.shape(), lent.strides(), owner_of(object));
  held.set_read_only(lent.read_only());
  return held;
}

void check_distinct(std::string_view call, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (name.empty() || std::ranges::count(names, name) == 1) continue;
    fail(PyExc_ValueError, call, "'" + name + "' names two axes");
  }
}

Tensor named(Tensor tensor, std::vector<std::string> names) {
  tensor.set_axis_names(std::move(names));
  return tensor;
}

}  // namespace

bool is_tensor(nb::handle object) { return nb::isinstance<Tensor>(object); }

Kind kind_of(nb::handle object) {
  if (PyArray_Check(object.ptr())) return Kind::numpy;
  return is_torch(object) ? Kind::torch : is_tensor(object) ? Kind::tensor : Kind::numpy;
}

nb::object wrap_as(Kind kind, const Tensor& tensor, nb::handle source) {
  if (kind == Kind::numpy) return wrap_tensor(tensor, source);
  if (kind == Kind::torch) return wrap_as_torch(tensor, source);
  return nb::cast(tensor.owner() ? tensor : owned_by(tensor, source));
}

nb::object to_borrowable(std::string_view call, std::string_view what, nb::handle object) {
  nb::object array =
      PyArray_Check(object.ptr()) ? nb::borrow(object) : checked(PyArray_FROM_O(object.ptr()));
  const std::optional<DType> dtype = dtype_from_numpy(PyArray_DESCR(as_array(array)));
  if (!dtype) refuse_dtype(call, std::string(what), array);
  if (is_borrowable(as_array(array))) return array;
  nb::object copy = borrowable_like(as_array(array), *dtype);
  copy_array(array, copy);
  return copy;
}

Tensor hold(std::string_view call, std::string_view what, nb::handle object) {
  const Kind kind = kind_of(object);
  if (kind == Kind::tensor) return nb::cast<const Tensor&>(object);
  const nb::object array =
      kind == Kind::torch ? torch_to_numpy(object, std::string(call) + ": " + std::string(what))
                          : to_borrowable(call, what, object);
  const Tensor lent =
      borrow_array(as_array(array), dtype_from_numpy(PyArray_DESCR(as_array(array))).value());
  if (kind != Kind::torch) return owned_by(lent, array);
  return owned_by(with_dtype(lent, dtype_from_torch(object.attr("dtype"), "")), array);
}

std::vector<std::string> read_names(std::string_view call, nb::handle names) {
  std::vector<std::string> read;
  if (names.is_none()) return read;
  for (const nb::handle name : read_sequence(call, "names", names)) {
    if (!name.is_none() && (!PyUnicode_Check(name.ptr()) || read_text(name).empty())) {
      fail(PyExc_TypeError, call,
           "a name must be None or a string that is not empty, not " + show(name));
    }
    read.emplace_back(name.is_none() ? "" : read_text(name));
  }
  check_distinct(call, read);
  return read;
}

nb::tuple names_to_tuple(std::span<const std::string> names, int rank) {
  nb::list list;
  for (int axis = 0; axis < rank; ++axis) {
    list.append(names.empty() || names[axis].empty() ? nb::none() : nb::cast(names[axis]));
  }
  return nb::tuple(list);
}

std::vector<std::string> refined_names(std::span<const std::string> own, int rank,
                                       const nb::tuple& given) {
  const nb::tuple before = names_to_tuple(own, rank);
  nb::list all;
  bool has_ellipsis = false;
  for (const nb::handle name : given) {
    const bool is_ellipsis = name.is(Py_Ellipsis) || (is_text(name) && read_text(name) == "...");
    if (!is_ellipsis) {
      all.append(name);
    } else if (std::exchange(has_ellipsis, true)) {
      fail(PyExc_ValueError, "refine_names", show(given) + " has more than one ellipsis");
    }
    for (auto n = static_cast<int>(given.size()); is_ellipsis && n <= rank; ++n)
      all.append(before[all.size()]);
  }
  std::vector<std::string> names = read_names("refine_names", all);
  bool fits = std::ssize(names) == rank;
  for (std::size_t axis = 0; fits && axis < own.size(); ++axis) {
    fits = own[axis].empty() || own[axis] == names[axis];
  }
  if (!fits)
    fail(PyExc_ValueError, "refine_names", show(given) + " does not refine " + show(before));
  return names;
}

void bind_tensor_type(nb::module_& module) {
  using namespace nb::literals;
  const auto numpy = [](const Tensor& self) { return wrap_tensor(self); };
  nb::class_<Tensor>(module, "Tensor", kTensorDoc)
      .def(
          "__init__",
          [](Tensor* self, nb::handle data, nb::handle names) {
            const Tensor held = hold("Tensor", "data", data);
            new (self) Tensor(names.is_none() ? held : named(held, read_names("Tensor", names)));
          },
          "data"_a, "names"_a = nb::none())
      .def_prop_ro("shape", [](const Tensor& self) { return to_tuple(self.shape()); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("dtype", [](const Tensor& self) { return dtype_to_numpy(self.dtype()); })
      .def_prop_ro("device", [](const Tensor& /*self*/) { return "cpu"; })
      .def_prop_ro(
          "names",
          [](const Tensor& self) { return names_to_tuple(self.axis_names(), self.rank()); })
      .def(
          "refine_names",
          [](const Tensor& self, const nb::args& names) {
            return named(self, refined_names(self.axis_names(), self.rank(), names));
          },
          "A view in which axes that had no name have these.")
      .def("numpy", numpy, "A NumPy array on the same memory.")
      .def(
          "__array__",
          [numpy](const Tensor& self, nb::handle dtype, nb::handle copy) {
            return nb::module_::import_("numpy").attr("asarray")(numpy(self), dtype,
                                                                 "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__",
           [numpy](const Tensor& self, const nb::kwargs& options) {
             // NumPy exports no bfloat16.
             const nb::object array =
                 self.dtype() == DType::bf16 ? wrap_as_torch(self, {}) : numpy(self);
             return array.attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__",
           [](const Tensor& /*self*/) { return nb::make_tuple(/*the CPU*/ 1, 0); })
      .def("__repr__", [numpy](const Tensor& self) {
        return nb::str("Tensor({!r}, names={!r})")
            .format(numpy(self), names_to_tuple(self.axis_names(), self.rank()));
      });
}

}  // namespace einsmith::python
