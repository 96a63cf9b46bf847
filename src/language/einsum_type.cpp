#include "language/einsum_type.h"

#include <einsmith/error.h>

#include <algorithm>
#include <set>
#include <vector>

#include "core/casting.h"
#include "core/dtype_traits.h"
#include "core/torch_types.h"
#include "language/einsum_program.h"

namespace einsmith::language {
namespace {

/// Whether a summed label is in only one operand. `torch.einsum` leaves such a sum to `torch.sum`,
/// which widens integers, and the others to a matrix product, which does not.
bool sums_one_operand(const Subscripts& subscripts, std::span<const Tensor> operands) {
  // No axis of these shapes broadcasts, so the type does not depend on the sizes.
  std::vector<Dims> shapes;
  for (const Tensor& operand : operands) {
    std::ranges::fill(shapes.emplace_back(operand.shape()), 1);
  }
  EinsumLabels labels;
  try {
    labels = bind_einsum(
        subscripts, shapes.size(), [&](std::size_t n) -> const Dims& { return shapes[n]; }, false);
  } catch (const Error&) {
    return false;  // the call is refused later, with its true shapes in the message
  }
  std::vector<int> holders(labels.indices.size());
  for (const std::vector<core::IndexId>& term : labels.operands) {
    for (const core::IndexId index : std::set(term.begin(), term.end())) ++holders[index];
  }
  for (const core::IndexId index : labels.output) holders[index] = 0;
  return std::ranges::count(holders, 1) > 0;
}

DType numpy_type(std::span<const Tensor> operands, const Tensor* out) {
  std::vector<DType> dtypes;
  for (const Tensor& operand : operands) dtypes.push_back(operand.dtype());
  if (out != nullptr) dtypes.push_back(out->dtype());
  return core::promote(dtypes);
}

}  // namespace

DType product_type(std::span<const Tensor> operands, const TypeRules& rules) {
  if (!rules.are_pytorchs()) return numpy_type(operands, nullptr);
  // In `torch.einsum`, unlike in `*`, an operand of no axes counts as much as any other.
  DType dtype = DType::boolean;
  for (const Tensor& operand : operands) dtype = core::promote_as_torch(dtype, operand.dtype());
  return dtype;
}

DType einsum_type(const Subscripts& subscripts, std::span<const Tensor> operands, const Tensor* out,
                  const TypeRules& rules) {
  if (!rules.are_pytorchs()) return numpy_type(operands, out);
  const DType dtype = product_type(operands, rules);
  if (out != nullptr) return core::promote_as_torch(dtype, out->dtype());
  return !core::is_inexact(dtype) && sums_one_operand(subscripts, operands) ? DType::i64 : dtype;
}

}  // namespace einsmith::language
