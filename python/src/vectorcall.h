#pragma once

// For functions that Python calls directly, without the time that nanobind's dispatch takes.

#include <array>
#include <exception>

#include "errors.h"

namespace einsmith::python {

/// Runs the body of such a function, which returns an `nb::object` or throws.
template <class Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    set_python_error_from_current();
    return nullptr;
  }
}

template <PyObject* (*kFunction)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*)>
void add_vectorcall(nb::module_& module, const char* name, const char* doc) {
  static std::array<PyMethodDef, 2> table{{
      {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kFunction)),
       METH_FASTCALL | METH_KEYWORDS, doc},
  }};
  if (PyModule_AddFunctions(module.ptr(), table.data()) < 0) throw nb::python_error();
}

}  // namespace einsmith::python
