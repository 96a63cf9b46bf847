#pragma once

#include "errors.h"

namespace einsmith::python {

/// Adds the type `Plan` and the function `plan`.
void bind_plan(nb::module_& module);

}  // namespace einsmith::python
