#pragma once

#include "arguments.h"
#include "call.h"
#include "compute.h"
#include "errors.h"

namespace einsmith::python {

/// What a Python `Plan` holds.
struct Planned {
  TypedPlans plans;
  std::optional<Casting> casting;
  bool strips_exponent = false;
  std::optional<Signature> signature;  // of an index program
  /// Of an einsum: its positional arguments with shapes for operands.
  nb::object arguments;
  std::optional<std::int64_t> memory_limit;
};

const Planned& planned_of(PyObject* self);

/// Adds the type `Plan` and the function `plan`.
void bind_plan(nb::module_& module);

/// Whether it is a tuple of integers.
bool is_shape(nb::handle object);

/// A tuple of integers stands for a row-major operand of that shape and of `dtype`.
void add_operands_or_shapes(std::string_view name, const Positionals& given, DType dtype,
                            Call& call);

/// `einsum` with `strip_exponent`: a tuple of the mantissa and the exponent.
nb::object einsum_scaled(const Positionals& given, Call& call, const Options& options);

}  // namespace einsmith::python
