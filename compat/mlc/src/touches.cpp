#include "touches.h"

#include <MachineLearningCompiler/Tensor.h>
#include <einsmith/compute.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "checks.h"

namespace mlc {
namespace {

namespace symbolic = einsmith::symbolic;

symbolic::Expression touched(UnaryType touch, const symbolic::Expression& value) {
  if (touch == UnaryType::Zero) return scale(0, value);
  return touch == UnaryType::ReLU ? relu(value) : value;
}

template <class Ids>
symbolic::Indices indices_of(const Ids& ids) {
  return symbolic::Indices(ids.begin(), ids.end());
}

void check_unary(const Tensor& input, const Tensor& output) {
  if (input.dim_sizes != output.dim_sizes) {
    detail::refuse(ErrorType::ExecuteWrongDimension,
                   "the input has shape " + detail::spell(input.dim_sizes) +
                       ", but the output has shape " + detail::spell(output.dim_sizes));
  }
  detail::check_data(std::array{&input}, output);
}

einsmith::Tensor flat(const Tensor& tensor) {
  return einsmith::Tensor::borrow(tensor.data, {static_cast<std::int64_t>(tensor.size())});
}

}  // namespace

einsmith::Program detail::touched_contraction(const einsmith::TreeOutline& tree, UnaryType first,
                                              UnaryType last) {
  std::set<std::string> summed;
  for (const std::vector<std::string>& ids : tree.operands) summed.insert(ids.begin(), ids.end());
  for (const std::string& id : tree.result) summed.erase(id);

  const symbolic::Element out("out", indices_of(tree.result));
  symbolic::Expression value = symbolic::Element("a", indices_of(tree.operands[0])) *
                               symbolic::Element("b", indices_of(tree.operands[1]));
  if (!summed.empty()) value = sum(indices_of(summed), value);
  if (first != UnaryType::Zero) value = touched(first, out) + value;
  return einsmith::Program().assign(out, touched(last, value));
}

Error unary_zero(Tensor& tensor) {
  return detail::guarded([&] {
    detail::check_data({}, tensor);
    std::fill_n(tensor.data, tensor.size(), 0.0F);
  });
}

Error unary_relu(const Tensor& input, Tensor& output) {
  return detail::guarded([&] {
    check_unary(input, output);
    einsmith::compute("y[i] = relu(x[i])", {{"x", flat(input)}, {"y", flat(output)}});
  });
}

Error unary_identity(const Tensor& input, Tensor& output) {
  return detail::guarded([&] {
    check_unary(input, output);
    std::memmove(output.data, input.data, output.size() * sizeof(float));
  });
}

}  // namespace mlc
