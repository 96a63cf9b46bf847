#include "cpu/kernels/formula.h"

#include <algorithm>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/kernels/arithmetic.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {

using core::Expression;
using core::Op;

namespace {

int widest_in(const Expression& expression) {
  int widest = expression.is_identity() ? 1 : kNarrowestArithmetic;
  for (const core::Node& node : expression.nodes) widest = std::max(widest, size_of(node.dtype));
  return widest;
}

int widest_in_terms(const Formula& formula) {
  int widest = std::max(formula.reduction ? kNarrowestArithmetic : 1, widest_in(formula.combine));
  for (const Input& input : formula.inputs) {
    if (input.host == Input::kIdle || input.host == kOutput || input.is_displacement) continue;
    widest = std::max(widest, size_of(input.dtype));
    if (input.host == Input::kCombined) widest = std::max(widest, widest_in(input.read));
  }
  return widest;
}

int widest_in_write(const Formula& formula) {
  int widest = widest_in(formula.write);
  for (const Input& input : formula.inputs) {
    if (input.host == kOutput) widest = std::max(widest, size_of(input.dtype));
  }
  return widest;
}

}  // namespace

OperandList Formula::read_inputs() const {
  OperandList list;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (has(input)) list.add(input);
  }
  return list;
}

OperandList Formula::operands() const {
  OperandList list = read_inputs();
  list.add(kOutput);
  return list;
}

OperandList Formula::hosted_by(int host) const {
  OperandList list;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input].host == host) list.add(input);
  }
  return list;
}

int Formula::element_bytes(int operand) const {
  if (operand == kOutput) return size_of(write.dtype());
  return inputs[operand].is_position ? 1 : size_of(inputs[operand].dtype);
}

int Formula::packed_bytes(int operand) const {
  return size_of(operand == kOutput ? compute_type() : inputs[operand].read.dtype());
}

bool Formula::is_plain(int operand) const {
  return expression(operand).is_identity() &&
         (operand == kOutput ? !has_state()
                             : !inputs[operand].is_position && !inputs[operand].is_displaced());
}

bool Formula::is_pairwise() const {
  const OperandList combined = hosted_by(Input::kCombined);
  return combined.size() >= 2 && combined.begin()[1] == 1 && !has_state() &&
         std::ranges::all_of(combined, [&](int n) {
           return (n < 2 || inputs[n].side >= 0) && inputs[n].fits_buffer &&
                  inputs[n].read.dtype() == compute_type();
         });
}

OperandList Formula::on_side(int side) const {
  OperandList list;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (input == side || inputs[input].side == side) list.add(input);
  }
  return list;
}

bool Formula::is_multiply_add() const {
  const bool has_instruction =
      core::is_float(core::real_part(compute_type())) || multiplies_lanes();
  if (reduction != Op::add || !has_instruction || !is_pairwise()) return false;
  // The cost model asks often, so the usual case is told without a list.
  const std::vector<core::Node>& nodes = combine.nodes;
  if (nodes.size() != 3) return !planner::products_in(combine).empty();
  return (nodes[2].op == Op::multiply || multiplies_lanes()) &&
         nodes[2].operands[0] != nodes[2].operands[1] && nodes[0].argument + nodes[1].argument == 1;
}

int Formula::registers_per_sum() const {
  return core::is_complex(compute_type()) && !has_several_products() && is_multiply_add() ? 2 : 1;
}

bool Formula::sums_real_products() const {
  return reduction == Op::add && combine.nodes.back().op == Op::multiply &&
         core::is_float(compute_type());
}

int Formula::lanes(int vector_bytes) const {
  const int of_terms = widest_in_terms(*this);
  const int of_write = widest_in_write(*this);
  // A sum of narrow integers is usually written as an int64, which must not halve its lanes.
  const bool has_own_lanes =
      of_write <= of_terms || (reduction && (!is_pairwise() || core::is_integer(compute_type())));
  return vector_bytes / (has_own_lanes ? of_terms : of_write);
}

int Formula::written_lanes(int vector_bytes) const {
  return vector_bytes / std::max(widest_in_terms(*this), widest_in_write(*this));
}

double Formula::combining_instructions() const {
  if (is_multiply_add()) {
    const double each = core::is_complex(compute_type()) ? 2 : 1;
    // Several products are added to each other, and then to the sum.
    return has_several_products()
               ? (each + 1) * static_cast<double>(planner::products_in(combine).size())
               : each;
  }
  if (sums_real_products()) return combine.instructions();
  if (has_state()) {
    const double by_parts =
        (merges_states ? tuning::kMergingInstructions : tuning::kStatePartInstructions) *
        state_parts();
    return combine.instructions() +
           std::max(by_parts, Expression::binary(reduction.value(), compute_type()).instructions());
  }
  return combine.instructions() +
         (reduction ? Expression::binary(*reduction, compute_type()).instructions() : 0);
}

double Formula::term_instructions() const {
  double count = combining_instructions();
  for (const int input : hosted_by(Input::kCombined)) count += inputs[input].read.instructions();
  return count;
}

FormulaSummary Formula::summary() const {
  FormulaSummary made = {.operands = operands(),
                         .combined_inputs = hosted_by(Input::kCombined).size(),
                         .keeps_order = keeps_order,
                         .lanes_in_line = lanes(tuning::kLineBytes),
                         .term_instructions = term_instructions(),
                         .write_instructions = write.instructions()};
  for (const int operand : made.operands) {
    made.element_bytes[operand] = static_cast<std::uint8_t>(element_bytes(operand));
    made.is_position[operand] = operand != kOutput && inputs[operand].is_position;
  }
  return made;
}

Formula Formula::swapped() const {
  const auto exchange = [](int& input) { input = input == 0 || input == 1 ? 1 - input : input; };
  Formula result = *this;
  std::swap(result.inputs[0], result.inputs[1]);
  for (Input& input : result.inputs) {
    exchange(input.host);
    exchange(input.side);
  }
  for (core::Node& node : result.combine.nodes) exchange(node.argument);
  return result;
}

Formula Formula::merging_states() const {
  const Expression same = Expression::identity(compute_type());
  return {.inputs = std::vector<Input>(state_parts(), {compute_type(), same}),
          .combine = same,
          .reduction = reduction,
          .write = write,
          .merges_states = true,
          .state_pitch = state_pitch};
}

Formula Formula::copy_of(int operand) const {
  if (operand == kOutput && has_state()) return merging_states();
  const Expression same = Expression::identity(expression(operand).dtype());
  Formula copy = {.inputs = {operand == kOutput ? Input{compute_type(), write} : inputs[operand]},
                  .combine = same,
                  .write = same,
                  .is_in_place = is_in_place && operand == kOutput};
  for (const int auxiliary : hosted_by(operand)) {
    copy.inputs.resize(auxiliary, {.host = Input::kIdle});
    copy.inputs.push_back(inputs[auxiliary]);
    copy.inputs.back().host = 0;
  }
  return copy;
}

void Formula::pack(int operand) {
  for (const int auxiliary : hosted_by(operand)) inputs[auxiliary] = {.host = Input::kIdle};
  if (operand == kOutput) {
    write = Expression::identity(compute_type());
    is_in_place = false;
    return;
  }
  const DType dtype = inputs[operand].read.dtype();
  inputs[operand] = {
      .dtype = dtype, .read = Expression::identity(dtype), .side = inputs[operand].side};
}

void Formula::drop_terms() {
  for (Input& input : inputs) {
    if (input.host != kOutput) input = {.host = Input::kIdle};
  }
}

}  // namespace einsmith::cpu
