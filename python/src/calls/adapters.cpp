#include "calls/adapters.h"

#include <algorithm>
#include <map>
#include <utility>

#include "arrays/tensor_type.h"
#include "arrays/torch.h"
#include "arrays/torch_layout.h"
#include "arrays/torch_state.h"
#include "support/helper.h"
#include "support/numpy_api.h"

namespace einsmith::python {
namespace {

/// None or null if it needs none.
nb::object adapter_for(PyObject* object, TorchState& torch) {
  if (PyArray_Check(object) || PyUnicode_CheckExact(object) || PyFloat_CheckExact(object) ||
      PyLong_Check(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object) ||
      object == Py_None) {
    return {};
  }
  if (is_torch(object)) {
    if (torch.is_plain(object)) return {};
    return nb::borrow(helper<"_torch.entry_points.ADAPTER">());
  }
  if (is_tensor(object)) return {};
  if (!PyDict_Check(object)) return helper<"_adapters.for_other">()(nb::handle(object));
  for (const nb::handle value : nb::borrow<nb::dict>(object).values()) {
    nb::object adapter = PyDict_Check(value.ptr()) ? nb::object() : adapter_for(value.ptr(), torch);
    if (adapter.is_valid() && !adapter.is_none()) return adapter;
  }
  return {};
}

/// Whether it surely has no mask and no units, and is no sparse array of another library.
bool is_bare(PyObject* object) {
  if (PyUnicode_CheckExact(object) || PyFloat_CheckExact(object) || PyLong_Check(object) ||
      object == Py_None) {
    return true;
  }
  if (!PyDict_CheckExact(object)) return is_torch(object) && has_own_torch_type(object);
  Py_ssize_t position = 0;
  for (PyObject* value = nullptr; PyDict_Next(object, &position, nullptr, &value) != 0;) {
    if (PyDict_Check(value) || !is_bare(value)) return false;
  }
  return true;
}

/// Making and hashing a string would cost each call more than finding the function does.
nb::handle key_for(const char* function) {
  static std::map<const char*, PyObject*> keys;
  PyObject*& key = keys[function];
  if (key == nullptr) key = checked(PyUnicode_InternFromString(function)).release().ptr();
  return key;
}

nb::tuple tuple_of(std::span<PyObject* const> objects) {
  nb::list list;
  for (PyObject* object : objects) list.append(nb::handle(object));
  return nb::tuple(list);
}

std::span<PyObject* const> with_keywords(std::span<PyObject* const> positionals, PyObject* names) {
  const std::size_t keywords = names == nullptr ? 0 : PyTuple_GET_SIZE(names);
  return {positionals.data(), positionals.size() + keywords};
}

nb::object unless_declined(const nb::object& result) {
  return result.is(Py_NotImplemented) ? nb::object() : result;
}

/// Null if it declines the call.
nb::object call_if_taken(nb::object callee, const char* function,
                         std::span<PyObject* const> positionals, PyObject* names, nb::handle self) {
  const std::span all = with_keywords(positionals, names);
  // An adapter converts the other operands, which would lose their masks and units unseen.
  if (!std::ranges::all_of(all, is_bare)) {
    helper<"_adapters.refuse_richer">()(
        function, tuple_of(all), names == nullptr ? nb::tuple() : nb::borrow<nb::tuple>(names));
  }
  if (self.is_valid()) callee = checked(PyMethod_New(callee.ptr(), self.ptr()));
  return unless_declined(
      checked(PyObject_Vectorcall(callee.ptr(), positionals.data(), positionals.size(), names)));
}

}  // namespace

nb::object call_adapter(const char* function, std::span<PyObject* const> positionals,
                        PyObject* names, nb::handle self) {
  TorchState torch;
  return call_adapter(torch, Autocast::ignored, function, positionals, names, self);
}

nb::object call_adapter(TorchState& torch, Autocast autocast, const char* function,
                        std::span<PyObject* const> positionals, PyObject* names, nb::handle self) {
  nb::object callee;
  for (PyObject* object : with_keywords(positionals, names)) {
    const nb::object adapter = adapter_for(object, torch);
    if (!adapter.is_valid() || adapter.is_none()) continue;
    nb::object found = nb::getattr(adapter, key_for(function), nb::none());
    if (found.is_none()) continue;
    callee = std::move(found);
    break;
  }
  if (autocast == Autocast::followed && torch.has_seen_tensors() && is_autocasting()) {
    const nb::object cast = nb::getattr(helper<"_torch.autocast.ADAPTER">(), key_for(function));
    if (nb::object result = call_if_taken(cast, function, positionals, names, self)) return result;
  }
  return callee.is_valid() ? call_if_taken(callee, function, positionals, names, self) : callee;
}

nb::object adapt_operator(TorchState& torch, Autocast autocast, std::string_view name,
                          std::span<PyObject* const> values) {
  bool has_tensors = false;
  bool has_tuples = false;  // in which a tensor may hide
  bool needs_rule = false;
  for (PyObject* value : values) {
    has_tuples = has_tuples || PyTuple_Check(value) || PyList_Check(value);
    // This spares NumPy's arrays and numbers the search for PyTorch.
    if (PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE) == 0 || !is_torch(value)) continue;
    has_tensors = true;
    needs_rule = needs_rule || torch.is_differentiated(value) || torch.is_transformed(value);
  }
  if (!has_tensors) return {};
  if (autocast == Autocast::followed && is_autocasting()) {
    nb::object result = unless_declined(call_helper<"_torch.autocast.call_operator">(
        nb::str(name.data(), name.size()), tuple_of(values)));
    if (result.is_valid()) return result;
  }
  if (needs_rule) {
    return unless_declined(call_helper<"_torch.ops.call_operator">(
        nb::str(name.data(), name.size()), tuple_of(values)));
  }
  if (!has_tuples) torch.rule_out_derivatives();
  return {};
}

}  // namespace einsmith::python
