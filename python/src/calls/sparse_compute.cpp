#include "calls/sparse_compute.h"

#include <einsmith/progress.h>
#include <einsmith/sparse.h>

#include <string>
#include <vector>

#include "arrays/numpy.h"
#include "arrays/sparse_type.h"
#include "arrays/torch.h"
#include "arrays/torch_layout.h"

namespace einsmith::python {
namespace {

/// Conversions make calls of their own, whose progress is not the program's.
void ignore_progress(double /*share*/) {}

}  // namespace

bool is_sparse_argument(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyArray_Check(object) || PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) == 0)
    return false;
  return !(is_torch(value) && common_torch_layout(value)) && is_sparse(value);
}

nb::object compute_with_sparse(NamedCall& call, std::span<const GivenSparse> given,
                               Options options) {
  std::vector<sparse::SparseArgument> arguments;
  std::vector<sparse::SparseTensor> tensors;
  for (const auto& [name, value] : given) {
    const ProgressScope unheard(ignore_progress);
    const Sparse read = read_sparse("compute", "'" + std::string(name) + "'", value);
    call.intake().origin().add(read.origin);
    arguments.push_back({std::string(name), read.tensor});
    tensors.push_back(read.tensor);
  }
  options.types = call.type_rules();
  std::vector<sparse::AnyTensor> results;
  const auto compute = [&] {
    results = sparse::compute_all(call.program(), call.arguments(), arguments, options);
    const ProgressScope unheard(ignore_progress);
    std::vector<Tensor> dense;
    for (sparse::AnyTensor& result : results) {
      auto* const own = std::get_if<sparse::SparseTensor>(&result);
      if (own != nullptr) *own = sparse::unshared(*own, tensors);
      dense.push_back(own != nullptr ? Tensor::zeros({}, DType::f32) : std::get<Tensor>(result));
    }
    return dense;
  };
  const nb::object wrapped = call.run(compute, /*may_be_tiny=*/false);
  nb::list objects;
  for (std::size_t n = 0; n < results.size(); ++n) {
    if (const auto* const own = std::get_if<sparse::SparseTensor>(&results[n])) {
      objects.append(wrap_sparse({*own, call.intake().origin()}, given[0].value));
    } else {
      objects.append(results.size() == 1 ? wrapped : nb::object(wrapped[n]));
    }
  }
  return results.size() == 1 ? nb::object(objects[0]) : nb::tuple(objects);
}

}  // namespace einsmith::python
