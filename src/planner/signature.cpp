#include "planner/signature.h"

#include <bit>

namespace einsmith::planner {
namespace {

template <class... Values>
void add(Signature& signature, Values... values) {
  signature.insert(signature.end(), {static_cast<std::int64_t>(values)...});
}

void add_expression(Signature& signature, const core::Expression& expression) {
  add(signature, expression.nodes.size());
  for (const auto& [op, dtype, operands, argument, bytes] : expression.nodes) {
    add(signature, op, dtype, operands[0], operands[1], operands[2], argument, bytes[0], bytes[1]);
  }
}

void add_access(Signature& signature, const Access& access) {
  const auto& [dtype, strides, expression, riders, is_position, cold_bytes, fetched] = access;
  add(signature, dtype, riders.size(), is_position, cold_bytes,
      std::bit_cast<std::int64_t>(fetched));
  signature.insert(signature.end(), strides.begin(), strides.end());
  add_expression(signature, expression);
  for (const Access& rider : riders) add_access(signature, rider);
}

}  // namespace

// Structured bindings make a new member an error here, until it is added.
Signature signature_of(const Step& step, bool on_one_thread) {
  const auto& [extents, kept, inputs, output, combine, reduction, is_in_place] = step;
  Signature signature;
  add(signature, on_one_thread, extents.size(), kept, inputs.size(), reduction, is_in_place);
  signature.insert(signature.end(), extents.begin(), extents.end());
  for (const Access& input : inputs) add_access(signature, input);
  add_access(signature, output);
  add_expression(signature, combine);
  return signature;
}

}  // namespace einsmith::planner
