#pragma once

// `einsmith.sparse.BlockTensor`, and the calls that take one.

#include <einsmith/block_tensor.h>

#include <string>

#include "arrays/intake.h"
#include "calls/arguments.h"
#include "support/errors.h"

namespace einsmith::python {

/// What a `BlockTensor` holds. PyTorch may move a tensor's memory or start to differentiate it, so
/// its blocks are placeholders here, and each call looks at them anew.
struct Blocked {
  sparse::BlockTensor tensor;
  nb::object of_torch;  // a tuple in the order of the keys; null for NumPy's blocks

  /// With its memory, which is valid while `intake` lives. Errors call it `what`.
  [[nodiscard]] sparse::BlockTensor borrow(Intake& intake, std::string_view call,
                                           const std::string& what) const;
};

/// Null until the module is made.
inline PyTypeObject* block_tensor_type = nullptr;

inline bool is_block_tensor(nb::handle object) {
  return Py_IS_TYPE(object.ptr(), block_tensor_type);
}

inline bool has_block_tensor(const Positionals& given) {
  for (std::size_t n = 0; n < given.operand_count(); ++n) {
    if (is_block_tensor(given.operand(n))) return true;
  }
  return false;
}

/// The shape and type of a tensor of PyTorch's, which may be traced or need a gradient.
Tensor placeholder_of_torch(std::string_view call, const std::string& what, nb::handle tensor);

/// For a new result.
nb::object wrap_blocks(const sparse::BlockTensor& tensor, const Origin& origin);

/// `given` has been read from these arguments of a vectorcall.
nb::object einsum_of_blocks(const Positionals& given, std::span<PyObject* const> positionals,
                            PyObject* names);
PathInfo path_of_blocks(const Positionals& given, const Keywords& keywords);

void bind_block_type(nb::module_ sparse);
void bind_block_calls(nb::module_& module);

}  // namespace einsmith::python
