// `Plan` is made with the C API, because nanobind's classes cannot be called by vectorcall.

#include "plan.h"

#include <einsmith/plan.h>
#include <nanobind/stl/string.h>
#include <structmember.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>

#include "arguments.h"
#include "arrays.h"
#include "call.h"
#include "dims.h"
#include "vectorcall.h"

namespace einsmith::python {
namespace {

struct Planned {
  Plan plan;
  std::optional<Casting> casting;
};

struct PlanObject {
  PyObject base;
  vectorcallfunc vectorcall;
  const Planned* planned;  // owned
};

const Planned& planned_of(PyObject* self) { return *reinterpret_cast<PlanObject*>(self)->planned; }

PyObject* call_plan(PyObject* self, PyObject* const* arguments, std::size_t flagged_count,
                    PyObject* names) {
  return guarded([&] {
    const Planned& planned = planned_of(self);
    const std::span operands(arguments, PyVectorcall_NARGS(flagged_count));
    const Keywords keywords =
        read_keywords("plan", names, arguments + operands.size(), /*only_out=*/true);
    Call call("plan", operands.size(), planned.casting);
    for (PyObject* operand : operands) call.add_operand(operand);
    const std::optional<Tensor> out = call.set_out(keywords.out);
    return call.run(
        [&] { return out ? planned.plan(call.operands(), *out) : planned.plan(call.operands()); });
  });
}

bool is_shape(nb::handle object) {
  if (!PyTuple_Check(object.ptr())) return false;
  const std::span items(PySequence_Fast_ITEMS(object.ptr()), PyTuple_GET_SIZE(object.ptr()));
  return std::ranges::all_of(items, is_integer);
}

PyObject* make_plan(PyObject* module, PyObject* const* arguments, Py_ssize_t count,
                    PyObject* names) {
  return guarded([&] {
    const Positionals given("plan", std::span(arguments, count));
    const Keywords keywords = read_keywords("plan", names, arguments + count);
    Options options = read_options("plan", keywords);
    Call call("plan", given.operand_count(), options.casting);
    for (std::size_t n = 0; n < given.operand_count(); ++n) {
      const nb::handle operand = given.operand(n);
      if (is_shape(operand)) {
        call.add_placeholder(read_dims("plan", "a shape", operand),
                             options.dtype.value_or(DType::f64));
      } else {
        call.add_operand(operand);
      }
    }
    options.out = call.set_out(keywords.out);

    std::unique_ptr<Planned> planned;
    run_without_gil([&] {
      const auto make = [&](const auto& subscripts) {
        return plan(subscripts, call.operands(), options);
      };
      planned =
          std::make_unique<Planned>(Planned{std::visit(make, given.subscripts()), options.casting});
    });
    const nb::object type = nb::handle(module).attr("Plan");
    nb::object self = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
    auto* object = reinterpret_cast<PlanObject*>(self.ptr());
    object->vectorcall = call_plan;
    object->planned = planned.release();
    return self;
  });
}

void destroy_plan(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete reinterpret_cast<PlanObject*>(self)->planned;
  type->tp_free(self);
  Py_DECREF(type);
}

nb::list path_of(const Plan& plan) {
  nb::list path;
  for (const std::vector<int>& step : plan.path()) path.append(to_tuple(step));
  return path;
}

nb::object repr_of(const Plan& plan) {
  return nb::str("<einsmith.Plan: {} result of shape {}, {:.3g} flops>")
      .format(dtype_to_numpy(plan.dtype()), to_tuple(plan.shape()), plan.flops());
}

/// Makes a getter, a method without arguments or a unary slot of a function on a `Plan`.
template <auto kRead, class... Unused>
PyObject* expose(PyObject* self, Unused... /*unused*/) {
  return guarded(
      [&]() -> nb::object { return nb::cast(std::invoke(kRead, planned_of(self).plan)); });
}

nb::object shape_of(const Plan& plan) { return to_tuple(plan.shape()); }
nb::object dtype_of_result(const Plan& plan) { return dtype_to_numpy(plan.dtype()); }

constexpr const char* kPlanTypeDoc =
    R"(An einsum with its order chosen and its code made; `plan` returns one.

Call it as `p(*operands, out=None)`, from any number of threads at once. The operands must have the
shapes and dtypes that were planned for. Other strides are planned again, with the same path.)";

constexpr const char* kPlanFunctionDoc =
    R"(plan(*operands, out=None, dtype=None, order='K', casting='safe', optimize=True, strict=False)
--

Plans an `einsum` for repeated use, and returns a `Plan`.

The arguments are those of `einsum`, but a tuple of integers stands for a row-major operand of that
shape, whose type is `dtype`, or float64 without one. Of `out` only the layout is used: pass the
destination again with each call.)";

nb::object make_type() {
  static std::array<PyGetSetDef, 6> properties{{
      {"path", expose<path_of, void*>, nullptr, "The order of contraction, in opt_einsum's form."},
      {"flops", expose<&Plan::flops, void*>, nullptr,
       "2 for each real multiply-add, 8 for each complex one."},
      {"workspace_bytes", expose<&Plan::workspace_bytes, void*>, nullptr,
       "The memory that a call needs beyond operands, result and packing buffers."},
      {"shape", expose<shape_of, void*>, nullptr, "The shape of the result."},
      {"dtype", expose<dtype_of_result, void*>, nullptr, "The type of the result."},
  }};
  static std::array<PyMethodDef, 2> methods{{
      {"explain", expose<&Plan::explain, PyObject*>, METH_NOARGS,
       "explain($self)\n--\n\nThe steps and their kernels, as text for people to read."},
  }};
  static std::array<PyMemberDef, 2> members{{
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(PlanObject, vectorcall), READONLY},
  }};
  std::array<PyType_Slot, 8> slots{{
      {Py_tp_doc, const_cast<char*>(kPlanTypeDoc)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy_plan)},
      {Py_tp_repr, reinterpret_cast<void*>(+[](PyObject* self) { return expose<repr_of>(self); })},
      {Py_tp_getset, properties.data()},
      {Py_tp_methods, methods.data()},
      {Py_tp_members, members.data()},
  }};
  PyType_Spec spec{"einsmith.Plan", sizeof(PlanObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots.data()};
  return checked(PyType_FromSpec(&spec));
}

}  // namespace

void bind_plan(nb::module_& module) {
  module.attr("Plan") = make_type();
  add_vectorcall<make_plan>(module, "plan", kPlanFunctionDoc);
}

}  // namespace einsmith::python
