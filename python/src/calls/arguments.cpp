#include "calls/arguments.h"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "arrays/numpy.h"
#include "arrays/torch.h"
#include "calls/labels.h"
#include "calls/path.h"
#include "support/dims.h"

namespace einsmith::python {
namespace {

template <class Value>
using Named = std::pair<std::string_view, Value>;

constexpr std::array<Named<nb::handle Keywords::*>, 12> kKeywords{{
    {"out", &Keywords::out},
    {"dtype", &Keywords::dtype},
    {"order", &Keywords::order},
    {"casting", &Keywords::casting},
    {"optimize", &Keywords::optimize},
    {"strict", &Keywords::strict},
    {"memory_limit", &Keywords::memory_limit},
    {"slices", &Keywords::slices},
    {"strip_exponent", &Keywords::strip_exponent},
    {"progress", &Keywords::progress},
    {"tune", &Keywords::tune},
    {"constants", &Keywords::constants},
}};

constexpr std::array<Named<Order>, 8> kOrders{{
    {"C", Order::C},
    {"F", Order::F},
    {"A", Order::A},
    {"K", Order::K},
    {"c", Order::C},
    {"f", Order::F},
    {"a", Order::A},
    {"k", Order::K},
}};

constexpr std::array<Named<Casting>, 5> kCastings{{
    {"no", Casting::no},
    {"equiv", Casting::equiv},
    {"safe", Casting::safe},
    {"same_kind", Casting::same_kind},
    {"unsafe", Casting::unsafe},
}};

bool is_given(nb::handle value) { return value.is_valid() && !value.is_none(); }

template <class Value, std::size_t kCount>
std::optional<Value> look_up(const std::array<Named<Value>, kCount>& table, nb::handle name) {
  if (!is_text(name)) return std::nullopt;
  const std::string_view text = read_text(name);
  for (const auto& [key, value] : table) {
    if (key == text) return value;
  }
  return std::nullopt;
}

template <class Value, std::size_t kCount>
Value read_choice(std::string_view call, const std::array<Named<Value>, kCount>& table,
                  nb::handle name, const char* rule) {
  if (const std::optional<Value> value = look_up(table, name)) return *value;
  fail(is_text(name) ? PyExc_ValueError : PyExc_TypeError, call, rule + (", not " + show(name)));
}

/// One that 64 bits cannot hold becomes a float.
Number read_whole_number(PyObject* object) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  const unsigned long long large = PyLong_AsUnsignedLongLong(object);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  const double huge = PyLong_AsDouble(object);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return huge;
}

Optimize read_optimize(std::string_view call, nb::handle given) {
  if (PyBool_Check(given.ptr()) || PyArray_IsScalar(given.ptr(), Bool)) {
    return static_cast<bool>(nb::bool_(given));
  }
  if (is_text(given)) return std::string(read_text(given));
  if (PySequence_Check(given.ptr()) == 0) {
    fail(PyExc_TypeError, call,
         "optimize must be a bool, the name of a search, a path or an optimiser, not " +
             show(given));
  }
  const nb::tuple items(given);
  const bool has_name = !items.empty() && is_text(items[0]);
  if (has_name && read_text(items[0]) != "einsum_path") {
    // NumPy's (search, largest intermediate). The cap is a hint for its search, and ours has none.
    if (items.size() == 2 && PyNumber_Check(nb::handle(items[1]).ptr()) != 0) {
      return std::string(read_text(items[0]));
    }
    fail(PyExc_TypeError, call, "optimize is not a path: " + show(given));
  }
  Path path;
  for (std::size_t step = has_name ? 1 : 0; step < items.size(); ++step) {
    std::vector<int>& positions = path.emplace_back();
    for (const nb::handle position : read_sequence(call, "a step of the path", items[step])) {
      positions.push_back(read_int(call, "a position in the path", position));
    }
  }
  return path;
}

/// People write 1e9 for a gigabyte.
std::int64_t read_memory_limit(std::string_view call, nb::handle given) {
  if (is_integer(given) && !PyBool_Check(given.ptr())) {
    return read_integer(call, "memory_limit", given);
  }
  if (!PyFloat_Check(given.ptr()) || std::isnan(PyFloat_AS_DOUBLE(given.ptr()))) {
    fail(PyExc_TypeError, call, "memory_limit must be a number of bytes, not " + show(given));
  }
  const double bytes = std::floor(PyFloat_AS_DOUBLE(given.ptr()));
  return static_cast<std::int64_t>(std::clamp(bytes, -0x1p62, 0x1p62));
}

/// Text such as "ab" or "a, b", one integer, or any collection of labels.
std::vector<std::string> read_slices(std::string_view call, nb::handle given, Labels kind) {
  if (kind == Labels::words && PyUnicode_Check(given.ptr()))
    return read_slices(call, given.attr("replace")(",", " ").attr("split")(), kind);
  const nb::object labels = is_integer(given) ? nb::make_tuple(given) : nb::borrow(given);
  if (PyBytes_Check(labels.ptr()) || !nb::hasattr(labels, "__iter__")) {
    fail(PyExc_TypeError, call, "slices must be labels, not " + show(given));
  }
  std::vector<std::string> names;
  for (const nb::handle label : labels) {
    std::string name = is_text(label)
                           ? std::string(read_text(label))
                           : std::to_string(read_integer(call, "a label in slices", label));
    if (!is_text(given) || (name != " " && name != ",")) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace

DType read_dtype(std::string_view call, nb::handle given) {
  if (is_torch(given, "dtype")) return dtype_from_torch(given, std::string(call) + ": the result");
  for (const DType dtype : kMlDTypes) {
    if (is_text(given) && read_text(given) == name_of(dtype)) return dtype;
  }
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(given.ptr(), &descr) == NPY_FAIL) {
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
    fail(PyExc_TypeError, call, "unknown dtype " + show(given));
  }
  const nb::object owned = nb::steal(reinterpret_cast<PyObject*>(descr));
  if (const std::optional<DType> dtype = dtype_from_numpy(descr)) return *dtype;
  fail(PyExc_TypeError, call, std::string("dtype ") + nb::str(owned).c_str() + " is not supported");
}

std::optional<Number> read_number(PyObject* object) {
  if (PyArray_Check(object) || PyArray_IsScalar(object, Generic)) return std::nullopt;
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return read_whole_number(object);
  if (!PyComplex_Check(object)) return std::nullopt;
  return std::complex(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
}

bool is_text(nb::handle object) {
  return PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr());
}

std::string_view read_text(nb::handle text) {
  if (PyBytes_Check(text.ptr())) {
    return {PyBytes_AS_STRING(text.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(text.ptr()))};
  }
  Py_ssize_t size = 0;
  const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

bool is_option(nb::handle name) { return look_up(kKeywords, name).has_value(); }

Keywords read_keywords(std::string_view call, PyObject* names, PyObject* const* values,
                       bool only_out) {
  Keywords keywords;
  for (Py_ssize_t n = 0; names != nullptr && n < PyTuple_GET_SIZE(names); ++n) {
    const nb::handle name = PyTuple_GET_ITEM(names, n);
    const auto member = look_up(kKeywords, name);
    if (!member || (only_out && *member != &Keywords::out && *member != &Keywords::progress)) {
      fail(PyExc_TypeError, call, "unexpected keyword argument " + show(name));
    }
    if (*member == &Keywords::constants && call != "plan")
      fail(PyExc_TypeError, call, "only plan takes the option 'constants'");
    keywords.*(*member) = values[n];
  }
  return keywords;
}

Options read_options(std::string_view call, const Keywords& keywords, Labels labels) {
  Options options;
  if (is_given(keywords.dtype)) options.dtype = read_dtype(call, keywords.dtype);
  if (is_given(keywords.order)) {
    options.order =
        read_choice(call, kOrders, keywords.order, "order must be 'C', 'F', 'A' or 'K'");
  }
  if (is_given(keywords.casting)) {
    options.casting = read_choice(call, kCastings, keywords.casting,
                                  "casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe'");
  }
  if (is_given(keywords.memory_limit)) {
    options.memory_limit = read_memory_limit(call, keywords.memory_limit);
  }
  if (is_given(keywords.slices)) options.slices = read_slices(call, keywords.slices, labels);
  if (is_given(keywords.strip_exponent)) {
    options.strip_exponent = static_cast<bool>(nb::bool_(keywords.strip_exponent));
  }
  if (is_given(keywords.optimize) && !is_optimizer(keywords.optimize)) {
    options.optimize = read_optimize(call, keywords.optimize);
  }
  if (is_given(keywords.strict)) options.strict = static_cast<bool>(nb::bool_(keywords.strict));
  if (is_given(keywords.tune)) options.tune = static_cast<bool>(nb::bool_(keywords.tune));
  return options;
}

nb::tuple plain_options(const Options& options) {
  nb::list pairs;
  const auto add = [&](const char* name, const auto& value) {
    pairs.append(nb::make_tuple(name, value));
  };
  if (const auto* path = std::get_if<Path>(&options.optimize)) {
    nb::list steps;
    for (const std::vector<int>& step : *path) steps.append(to_tuple(step));
    add("optimize", nb::tuple(steps));
  } else if (const auto* search = std::get_if<std::string>(&options.optimize)) {
    add("optimize", *search);
  } else if (!std::get<bool>(options.optimize)) {
    add("optimize", false);
  }
  if (options.strict) add("strict", true);
  if (options.memory_limit) add("memory_limit", *options.memory_limit);
  if (!options.slices.empty()) add("slices", to_tuple(options.slices));
  if (options.strip_exponent) add("strip_exponent", true);
  return nb::tuple(pairs);
}

Positionals::Positionals(std::string_view call, std::span<PyObject* const> arguments)
    : arguments_(arguments) {
  if (!arguments.empty() && is_text(arguments[0])) {
    subscripts_ = read_text(arguments[0]);
    return;
  }
  if (arguments.size() < 2) {
    fail(PyExc_ValueError, call,
         "expected subscripts and operands, or operands that are each followed by a sublist");
  }
  subscripts_ = read_sublists(call, arguments, label_names_);
}

PyObject* const* Positionals::name_slices(std::string_view call, PyObject* names) {
  const std::size_t keywords = names == nullptr ? 0 : PyTuple_GET_SIZE(names);
  for (std::size_t n = 0; label_names_.is_valid() && n < keywords; ++n) {
    const nb::handle value = arguments_.data()[arguments_.size() + n];
    if (read_text(PyTuple_GET_ITEM(names, n)) != "slices" || value.is_none()) continue;
    slices_ = name_labels(call, label_names_, value);
    renamed_.assign(arguments_.data(), arguments_.data() + arguments_.size() + keywords);
    renamed_[arguments_.size() + n] = slices_.ptr();
    return renamed_.data();
  }
  return arguments_.data();
}

Device read_device(std::string_view call, nb::handle object) {
  try {
    return device_named(read_text(nb::str(object)));
  } catch (const Error& error) {
    fail(PyExc_ValueError, call, error.what());
  }
}

}  // namespace einsmith::python
