#include "calls/program_type.h"

#include <einsmith/compute.h>
#include <einsmith/einsum.h>
#include <einsmith/sparse.h>
#include <einsmith/transform.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arrays/sparse_type.h"
#include "arrays/torch_state.h"
#include "calls/arguments.h"
#include "calls/named_call.h"
#include "calls/outline.h"
#include "calls/path.h"
#include "calls/positional_call.h"
#include "support/dims.h"
#include "support/helper.h"
#include "support/progress.h"
#include "support/vectorcall.h"

namespace einsmith::python {
namespace {

using Places = std::vector<int>;

std::vector<std::string> names_at(const Places& places, const std::vector<std::string>& names) {
  std::vector<std::string> chosen;
  chosen.reserve(places.size());
  for (const int place : places) chosen.push_back(names.at(place));
  return chosen;
}

/// A program on the entries of sparse arguments, as a value that Python can hash.
struct Rewritten {
  Program program;
  std::string key;
};

/// Python gives inputs and results by their positions.
class ProgramWithOptions {
 public:
  ProgramWithOptions(const char* call, Program program, Options options)
      : call_(call),
        program_(std::move(program)),
        options_(std::move(options)),
        inputs_(program_.inputs()),
        title_(call),
        text_(program_.text()) {}

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const std::vector<std::string>& inputs() const { return inputs_; }

  [[nodiscard]] ProgramWithOptions grad(const Places& wanted, const Places& seeded,
                                        const Places& kept, bool skips_zeros, bool reads_results,
                                        bool is_compact) const {
    const GradOptions how{names_at(seeded, program_.results()), reads_results, kept, skips_zeros,
                          is_compact};
    ProgramWithOptions derived =
        derivative(einsmith::grad(program_, names_at(wanted, inputs_), how), "_backward");
    derived.is_gradient_ = true;
    return derived;
  }
  [[nodiscard]] ProgramWithOptions jvp(const Places& moved) const {
    return derivative(einsmith::jvp(program_, names_at(moved, inputs_)), "_jvp");
  }
  [[nodiscard]] ProgramWithOptions vmap(const Places& mapped) const {
    return with(einsmith::vmap(program_, names_at(mapped, inputs_)), "_vmap");
  }
  [[nodiscard]] ProgramWithOptions keep(const Places& kept) const {
    return with(einsmith::keep(program_, kept), "");
  }

  [[nodiscard]] ProgramWithOptions rewritten(const Rewritten& as) const {
    return with(as.program, "");
  }

  /// For forms among which some are coalesced `SparseTensor`s: the argument for `rewritten`, that
  /// program's further inputs by name, and each result's pattern or None.
  [[nodiscard]] nb::tuple on_entries(const nb::sequence& forms) const {
    NamedCall call(call_, program_, inputs_.size());
    std::vector<sparse::SparseArgument> arguments;
    for (std::size_t n = 0; const nb::handle form : forms) {
      const std::string& name = inputs_.at(n++);
      if (PyTuple_Check(form.ptr())) {
        call.add_placeholder(name, read_form(call_, form));
      } else if (nb::isinstance<Sparse>(form)) {
        arguments.push_back({name, nb::cast<const Sparse&>(form).tensor});
      } else {
        call.add(name, form);
      }
    }
    std::optional<sparse::EntryProgram> made;
    run_without_gil(
        [&] { made = sparse::on_entries(program_, call.arguments(), arguments, options_); });
    const Origin numpy;
    nb::dict indices;
    for (const auto& [name, value] : made.value().indices)
      indices[name.c_str()] = numpy.wrap_view(std::get<Tensor>(value));
    nb::list patterns;
    for (const auto& pattern : made.value().patterns)
      patterns.append(pattern ? nb::cast(Sparse{*pattern, numpy}) : nb::none());
    return nb::make_tuple(Rewritten{made.value().program, made.value().key}, indices, patterns);
  }

  /// A tuple of tensors. The caller has seen to the derivatives.
  [[nodiscard]] nb::object run(nb::handle values, nb::handle callback) const {
    const Progress progress(call_, callback);
    if (program_.is_einsum() && !program_.text().empty()) return nb::make_tuple(run_einsum(values));
    NamedCall call = read(values, &NamedCall::add_zeros);
    call.intake().describe(title_, text_);
    call.intake().origin().ask_for(Kind::torch);
    const nb::object results = call.run([&] { return evaluate(call); });
    return PyTuple_Check(results.ptr()) ? results : nb::make_tuple(results);
  }

  /// An einsum that is not derived goes the way of any other, which needs no names.
  [[nodiscard]] nb::object run_einsum(nb::handle values) const {
    const nb::tuple operands(values);
    PositionalCall call(call_, operands.size());
    call.go_below_autograd();
    call.intake().describe(title_, text_);
    for (const nb::handle operand : operands) call.add_operand(operand);
    return call.run([&] { return einsum(program_.text(), call.operands(), options_); });
  }

  /// Each result's type, its shape and the axes that size it, and whether each input is read.
  [[nodiscard]] nb::tuple signature(const nb::sequence& forms) const {
    const NamedCall call = read(forms);
    const Signature found =
        in_name_of(call_, [&] { return signature_of(program_, call.arguments(), options_); });
    nb::list results;
    for (const Signature::Result& result : found.results) {
      nb::list axes;
      for (const auto& axis : result.sized_by)
        axes.append(axis ? nb::object(nb::make_tuple(axis->argument, axis->axis)) : nb::none());
      results.append(
          nb::make_tuple(std::string(name_of(result.dtype)), to_tuple(result.shape), axes));
    }
    nb::list is_read;
    for (const bool flag : found.is_read) is_read.append(flag);
    return nb::make_tuple(results, is_read);
  }

  /// Those of the first result.
  [[nodiscard]] nb::tuple strides(const nb::sequence& forms) const {
    const NamedCall call = read(forms);
    return to_tuple(in_name_of(call_, [&] {
      return signature_of(program_, call.arguments(), options_).results.front().strides;
    }));
  }

  [[nodiscard]] Places choose_kept(const Places& wanted, const nb::sequence& forms) const {
    const NamedCall call = read(forms);
    return in_name_of(call_, [&] {
      return einsmith::choose_kept(program_, names_at(wanted, inputs_), call.arguments(), options_);
    });
  }

  [[nodiscard]] nb::tuple network(const nb::sequence& forms) const {
    const NamedCall call = read(forms);
    return network_to_tuple(
        in_name_of(call_, [&] { return network_of(program_, call.arguments()); }));
  }

 private:
  [[nodiscard]] ProgramWithOptions with(Program derived, const char* suffix) const {
    ProgramWithOptions made(call_, std::move(derived), options_);
    made.is_gradient_ = is_gradient_;
    made.title_ = title_ + suffix;
    made.text_ = text_;
    return made;
  }

  /// It is row-major, whatever order was asked of the call.
  [[nodiscard]] ProgramWithOptions derivative(Program derived, const char* suffix) const {
    ProgramWithOptions made = with(std::move(derived), suffix);
    made.options_.order = Order::C;
    return made;
  }

  [[nodiscard]] std::vector<Tensor> evaluate(const NamedCall& call) const {
    try {
      return in_name_of(call_, [&] { return compute_all(program_, call.arguments(), options_); });
    } catch (const Error& error) {
      // A gradient may need more room than its call, so a refusal says which it is about.
      if (!is_gradient_ || error.code() != ErrorCode::out_of_memory) throw;
      throw Error(error.code(), std::string("the gradient of ") + error.what());
    }
  }

  /// A tuple of a shape, a dtype and perhaps strides stands for a tensor, which `add_form` adds.
  [[nodiscard]] NamedCall read(nb::handle values, decltype(&NamedCall::add_zeros) add_form =
                                                      &NamedCall::add_placeholder) const {
    NamedCall call(call_, program_, inputs_.size());
    call.intake().go_below_autograd();
    for (std::size_t n = 0; const nb::handle value : nb::tuple(values)) {
      const std::string& name = inputs_.at(n++);
      if (PyTuple_Check(value.ptr())) {
        (call.*add_form)(name, read_form(call_, value));
      } else {
        call.add(name, value);
      }
    }
    return call;
  }

  const char* call_;
  Program program_;
  Options options_;
  std::vector<std::string> inputs_;
  std::string title_;  // for the profiler: the call's name, with a suffix for each transform
  std::string text_;   // of the program that it was derived from
  bool is_gradient_ = false;
};

Options options_in(std::string_view call, const nb::dict& given, bool is_einsum) {
  const nb::tuple names(given.keys());
  const nb::tuple values(given.values());
  const Keywords keywords = read_keywords(call, names.ptr(), PySequence_Fast_ITEMS(values.ptr()));
  return read_options(call, keywords, is_einsum ? Labels::letters : Labels::words);
}

void construct_program(ProgramWithOptions* self, nb::handle text, bool is_einsum,
                       const nb::dict& given, nb::handle default_float) {
  const char* call = is_einsum ? "einsum" : "compute";
  if (!is_text(text)) fail(PyExc_TypeError, call, "the first argument must be the program's text");
  Options options = options_in(call, given, is_einsum);
  if (!options.dtype) options.order = Order::C;  // either keeps a result from being a view
  if (!default_float.is_none())                  // else the types are NumPy's
    options.types = {TypeRules::Library::pytorch, read_dtype(call, default_float)};
  const auto parse = [&] {
    return is_einsum ? Program::einsum(read_text(text)) : Program(read_text(text));
  };
  new (self) ProgramWithOptions(call, in_name_of(call, parse), std::move(options));
}

// Inductor's code calls these two in the operators' place, with the operators' arguments. They
// spare a tiny call a Python frame, which takes as long as its work does.

PyObject* run_einsum_operator(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                              PyObject* names) {
  return guarded([&] {
    if (count == 4) {
      const nb::object program = call_helper<"_torch.operators.direct_program">(
          nb::handle(arguments[0]), nb::handle(arguments[3]));
      if (!program.is_none())
        return nb::inst_ptr<ProgramWithOptions>(program)->run_einsum(arguments[1]);
    }
    return checked(PyObject_Vectorcall(helper<"_torch.operators.run_einsum">().ptr(), arguments,
                                       count, names));
  });
}

PyObject* run_compute_operator(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count,
                               PyObject* names) {
  return guarded([&] {
    if (count == 8 && PyObject_Not(arguments[3]) == 1 && PyObject_Not(arguments[6]) == 1) {
      const nb::object program = call_helper<"_torch.operators.direct_program">(
          nb::handle(arguments[0]), nb::handle(arguments[7]), nb::handle(arguments[1]));
      if (!program.is_none())
        return nb::inst_ptr<ProgramWithOptions>(program)->run(arguments[2], {});
    }
    return checked(PyObject_Vectorcall(helper<"_torch.operators.run_compute">().ptr(), arguments,
                                       count, names));
  });
}

}  // namespace

void bind_program_type(nb::module_& module) {
  using namespace nb::literals;
  using Self = ProgramWithOptions;
  nb::class_<Rewritten>(module, "_Rewritten")
      .def(
          "__eq__", [](const Rewritten& a, const Rewritten& b) { return a.key == b.key; },
          nb::is_operator())
      .def("__hash__", [](const Rewritten& self) { return std::hash<std::string>()(self.key); });
  nb::class_<Self>(module, "_Program")
      .def("__init__", construct_program, "text"_a, "is_einsum"_a = false, "options"_a = nb::dict(),
           "default_float"_a.none() = "float32")
      .def_prop_ro("inputs", &Self::inputs)
      .def_prop_ro("results", [](const Self& self) { return self.program().results(); })
      .def_prop_ro("sizing",
                   [](const Self& self) {
                     const Program& own = self.program();
                     return nb::make_tuple(own.computes_sizes(), own.planned_numbers());
                   })
      .def("assigns",
           [](const Self& self, const std::string& name) { return self.program().assigns(name); })
      .def("grad", &Self::grad, "wanted"_a, "seeded"_a, "kept"_a, "skips_zeros"_a,
           "reads_results"_a, "is_compact"_a = false)
      .def("jvp", &Self::jvp)
      .def("vmap", &Self::vmap)
      .def("keep", &Self::keep)
      .def("rewritten", &Self::rewritten)
      .def("on_entries", &Self::on_entries)
      .def("run", &Self::run, "values"_a, "progress"_a = nb::none())
      .def("signature", &Self::signature)
      .def("strides", &Self::strides)
      .def("choose_kept", &Self::choose_kept)
      .def("network", &Self::network);
  add_vectorcall<run_einsum_operator>(module, "_run_einsum_operator", nullptr);
  add_vectorcall<run_compute_operator>(module, "_run_compute_operator", nullptr);
  bind_torch_state(module);
  bind_outlines(module);
  module.def("_plain_options", [](bool is_einsum, const nb::dict& given) {
    return plain_options(options_in(is_einsum ? "einsum" : "compute", given, is_einsum));
  });
}

}  // namespace einsmith::python
