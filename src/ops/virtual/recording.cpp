#include "ops/virtual/recording.h"

#include <algorithm>
#include <utility>

#include "core/message.h"

namespace einsmith {
namespace {

using core::concat;
using core::fail;
using virtuals::Access;
using virtuals::Recording;

/// Only the layout and the lazy flags matter to a plan.
TensorArg without_memory(TensorArg argument) {
  argument.layout.check();
  Tensor placeholder = Tensor::placeholder({}, argument.buffer.dtype());
  placeholder.set_conjugated(argument.buffer.conjugated());
  placeholder.set_negated(argument.buffer.negated());
  argument.buffer = std::move(placeholder);
  return argument;
}

/// The element in each lane of a line. Throws if one can lie outside the storage.
Coordinate element_of(const Recording& recording, int tensor, const Coordinate& line) {
  const TensorLayout& layout = recording.tensors[tensor].layout;
  const auto& turn = recording.turn;
  if (turn && turn->is_empty) return 0;  // nothing is read or written
  if (line.min() < 0 || line.max() >= layout.buffer_len()) {
    fail(ErrorCode::shape, "a coordinate of ", recording.describe(tensor), " goes from ",
         line.min(), " to ", line.max(), ", but its buffer_len is ", layout.buffer_len());
  }
  if (layout.line_size == 1) return line;
  if (!turn || turn->line_size != layout.line_size) {
    fail(ErrorCode::shape, recording.describe(tensor), " has lines of ", layout.line_size,
         " elements, where lines of ", turn ? turn->line_size : 1, " are needed");
  }
  return line * layout.line_size + turn->lane;
}

Access& record(Recording& recording, int tensor, const Coordinate& line) {
  std::string name = recording.describe(tensor);
  std::erase(name, ' ');
  const auto earlier = std::ranges::count(recording.accesses, tensor, &Access::tensor);
  if (earlier > 0) name += concat("_", earlier);
  Access access{std::move(name), tensor, std::nullopt, element_of(recording, tensor, line)};
  if (recording.turn) access.operand = recording.turn->operand;
  return recording.accesses.emplace_back(std::move(access));
}

}  // namespace

std::string Recording::describe(std::size_t tensor) const {
  return tensor < inputs ? concat("input ", tensor) : concat("output ", tensor - inputs);
}

symbolic::Element virtuals::everywhere(const std::string& name) {
  return {name, {symbolic::Index("...")}};
}

Bindings::Bindings(const std::vector<TensorArg>& inputs, const std::vector<TensorArg>& outputs)
    : recording_(std::make_shared<Recording>()) {
  recording_->inputs = inputs.size();
  for (const TensorArg& input : inputs) recording_->tensors.push_back(without_memory(input));
  for (const TensorArg& output : outputs) recording_->tensors.push_back(without_memory(output));
}

int Bindings::find(bool is_output, std::size_t number, DType dtype) const {
  const std::size_t first = is_output ? recording_->inputs : 0;
  const std::size_t count = is_output ? recording_->tensors.size() - first : recording_->inputs;
  if (number >= count) {
    fail(ErrorCode::invalid_argument, "the policy needs ", is_output ? "output " : "input ", number,
         ", but the call has ", count);
  }
  const DType given = recording_->tensors[first + number].buffer.dtype();
  if (given != dtype) {
    fail(ErrorCode::dtype, recording_->describe(first + number), " is ", given,
         ", but the policy needs ", dtype);
  }
  return static_cast<int>(first + number);
}

const TensorLayout& Bindings::layout(int tensor) const {
  return recording_->tensors[tensor].layout;
}

void Bindings::check_readable(int tensor) const {
  if (std::cmp_less(tensor, recording_->inputs)) return;
  fail(ErrorCode::invalid_argument, recording_->describe(tensor), " cannot be read");
}

symbolic::Expression Bindings::read(int tensor, const Coordinate& coordinate) const {
  check_readable(tensor);
  const Access& access = record(*recording_, tensor, coordinate);
  return access.operand ? virtuals::everywhere(access.name) : symbolic::Element(access.name, {});
}

void Bindings::write(int tensor, const Coordinate& coordinate,
                     const symbolic::Expression& line) const {
  if (std::cmp_less(tensor, recording_->inputs)) {
    fail(ErrorCode::invalid_argument, recording_->describe(tensor), " cannot be written");
  }
  if (!recording_->turn || recording_->turn->operand != Ident::out) {
    fail(ErrorCode::invalid_argument, recording_->describe(tensor),
         " can be written only in write_out");
  }
  record(*recording_, tensor, coordinate).written = line;
}

}  // namespace einsmith
