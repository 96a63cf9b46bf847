#include "calls/outline.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "arrays/torch.h"
#include "arrays/torch_layout.h"
#include "arrays/torch_state.h"
#include "calls/arguments.h"
#include "support/dims.h"

namespace einsmith::python {
namespace {

/// The kinds of number count down from -1, apart from the dtypes. Empty for any other value.
std::optional<char> kind_of_number(nb::handle value) {
  const std::array types{&PyBool_Type, &PyLong_Type, &PyFloat_Type, &PyComplex_Type};
  const auto* const found = std::ranges::find(types, Py_TYPE(value.ptr()));
  if (found == types.end()) return std::nullopt;
  return static_cast<char>(-1 - (found - types.begin()));
}

template <class Read>
nb::object outline_of(nb::handle values, bool takes_numbers, const Read& read) {
  std::string bytes(1, 0);
  std::uint64_t longest = 1;
  for (const nb::handle value : nb::tuple(values)) {
    if (const std::optional<char> kind = kind_of_number(value); kind && takes_numbers) {
      bytes += {*kind, 0};
      continue;
    }
    const std::optional<Tensor> layout = read(value);
    if (!layout) return nb::none();
    bytes += {static_cast<char>(layout->dtype()), static_cast<char>(layout->rank())};
    for (const std::int64_t size : layout->shape()) {
      bytes += static_cast<char>(std::min<std::int64_t>(size, 2));
      longest = std::max<std::uint64_t>(longest, size);
    }
  }
  bytes[0] = static_cast<char>(std::bit_width(longest - 1));
  return nb::bytes(bytes.data(), bytes.size());
}

template <bool kTakesNumbers>
nb::object outline_in_memory(nb::handle values) {
  TorchState torch;
  return outline_of(values, kTakesNumbers, [&](nb::handle value) {
    return is_torch(value) ? torch.untraced_layout(value) : std::nullopt;
  });
}

}  // namespace

Tensor read_form(const char* call, nb::handle form) {
  const nb::object dtype = form[1];
  // A type that is given by its name must not import PyTorch.
  const std::optional<DType> own = is_text(dtype) ? std::nullopt : find_torch_dtype(dtype);
  return Tensor::placeholder(read_dims(call, "a shape", form[0]),
                             own ? *own : read_dtype(call, dtype),
                             nb::len(form) > 2 ? read_dims(call, "strides", form[2]) : Dims());
}

void bind_outlines(nb::module_& module) {
  module.def("_outline_of_tensors", outline_in_memory<false>);
  module.def("_outline_of_values", outline_in_memory<true>);
  module.def("_outline_of_forms", [](nb::handle forms) {
    return outline_of(forms, true, [](nb::handle form) { return read_form("compute", form); });
  });
}

}  // namespace einsmith::python
