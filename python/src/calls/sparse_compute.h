#pragma once

// Index programs with sparse arguments.

#include <einsmith/options.h>

#include <span>
#include <string_view>

#include "calls/named_call.h"
#include "support/errors.h"

namespace einsmith::python {

struct GivenSparse {
  std::string_view name;
  nb::handle value;
};

/// As `is_sparse`, but it spares numbers and PyTorch's dense tensors the slower questions.
bool is_sparse_argument(nb::handle value);

/// `call` has the dense arguments.
nb::object compute_with_sparse(NamedCall& call, std::span<const GivenSparse> given,
                               Options options);

}  // namespace einsmith::python
