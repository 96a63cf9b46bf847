#include "cpu/kernels/formula.h"

#include <algorithm>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/kernels/arithmetic.h"

namespace einsmith::cpu {

using core::Expression;
using core::Op;

Formula Formula::copy(const Expression& expression) {
  const Expression same = Expression::identity(expression.dtype());
  return {{expression}, same, std::nullopt, same};
}

int Formula::element_bytes(int operand) const {
  return size_of(operand == kOutput ? write.dtype() : reads[operand].nodes.front().dtype);
}

bool Formula::is_plain(int operand) const {
  return (operand == kOutput ? write : reads[operand]).is_identity();
}

bool Formula::is_multiply_add() const {
  return reduction == Op::add && inputs() == 2 && combine.nodes.size() == 3 &&
         combine.nodes.back().op == Op::multiply && core::is_float(core::real_part(compute_type()));
}

int Formula::lanes(int vector_bytes) const {
  int widest = reduction ? kNarrowestArithmetic : 1;
  const auto include = [&](const Expression& expression) {
    if (!expression.is_identity()) widest = std::max(widest, kNarrowestArithmetic);
    for (const core::Node& node : expression.nodes) widest = std::max(widest, size_of(node.dtype));
  };
  for (const Expression& read : reads) include(read);
  include(combine);
  include(write);
  return vector_bytes / widest;
}

Formula Formula::swapped() const {
  Formula result = *this;
  std::swap(result.reads[0], result.reads[1]);
  for (core::Node& node : result.combine.nodes) {
    if (node.op == Op::argument) node.argument = 1 - node.argument;
  }
  return result;
}

}  // namespace einsmith::cpu
