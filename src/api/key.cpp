#include "api/key.h"

#include <cstdint>
#include <cstring>
#include <optional>

#include "language/constant.h"

namespace einsmith::api {
namespace {

template <class Enum>
std::int8_t code_of(const std::optional<Enum>& value) {
  return value ? static_cast<std::int8_t>(*value) : std::int8_t{-1};
}

}  // namespace

inline void Key::add_bytes(const void* data, std::size_t size) {
  if (size == 0) return;
  if (size_ + size <= local_.size()) {
    std::memcpy(local_.data() + size_, data, size);
  } else {
    if (spilled_.empty()) spilled_.assign(local_.data(), size_);
    spilled_.append(static_cast<const char*>(data), size);
  }
  size_ += size;
}

template <class... Scalars>
void Key::add_scalars(Scalars... values) {
  std::array<char, (sizeof(Scalars) + ...)> packed;
  char* next = packed.data();
  ((std::memcpy(next, &values, sizeof values), next += sizeof values), ...);
  add_bytes(packed.data(), packed.size());
}

void Key::add(std::string_view text) {
  add_scalars('t', text.size());
  add_bytes(text.data(), text.size());
}

void Key::add(const Sublists& lists) {
  const auto add_list = [this](const Sublist& labels) {
    add_scalars(labels.size());
    for (const auto& label : labels) {
      const auto* number = std::get_if<std::int64_t>(&label);
      add_scalars(number != nullptr, number != nullptr ? *number : 0);
    }
  };
  add_scalars('s', lists.inputs.size(), lists.output.has_value());
  for (const Sublist& labels : lists.inputs) add_list(labels);
  if (lists.output) add_list(*lists.output);
}

void Key::add(std::span<const Argument> arguments) {
  add_scalars('a', arguments.size());
  for (const auto& [name, value] : arguments) {
    add(name);
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      add_scalars(tensor->dtype(), static_cast<std::uint8_t>(tensor->rank()));
      add_bytes(tensor->shape().data(), tensor->rank() * sizeof(std::int64_t));
    } else {
      constexpr std::uint8_t kWeak = 255;  // in place of a rank
      add_scalars(language::Constant::from(std::get<Number>(value)).kind, kWeak);
    }
  }
}

void Key::add_layout(const Tensor& tensor) {
  add_scalars(tensor.dtype(), tensor.conjugated(), tensor.negated(),
              static_cast<std::uint8_t>(tensor.rank()));
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    add_scalars(tensor.shape()[axis], tensor.strides()[axis]);
  }
}

void Key::add(const Call& call) {
  add_scalars(call.operands.size(), call.out != nullptr, call.out_overlaps, call.device.kind,
              call.device.index);
  for (const Tensor& operand : call.operands) add_layout(operand);
  if (call.out != nullptr) add_layout(*call.out);
}

void Key::add(const ProgramCall& call) {
  add_scalars(call.arguments.size(), call.destinations.size(), call.overlaps.size(),
              call.device.kind, call.device.index);
  for (const Tensor& argument : call.arguments) add_layout(argument);
  for (const std::optional<Tensor>& destination : call.destinations) {
    add_scalars(destination.has_value());
    if (destination) add_layout(*destination);
  }
  for (const auto& [result, with, other] : call.overlaps) add_scalars(result, with, other);
}

void Key::add(const Options& options) {
  add_scalars(code_of(options.dtype), options.order, code_of(options.casting), options.strict,
              static_cast<std::uint8_t>(options.optimize.index()), options.strip_exponent,
              options.memory_limit.has_value(), options.memory_limit.value_or(0),
              options.slices.size(), options.tune, options.types.library,
              options.types.default_float);
  for (const std::string& label : options.slices) add(label);
  if (const auto* enabled = std::get_if<bool>(&options.optimize)) {
    add_scalars(*enabled);
  } else if (const auto* name = std::get_if<std::string>(&options.optimize)) {
    add(*name);
  } else {
    const Path& path = std::get<Path>(options.optimize);
    add_scalars(path.size());
    for (const std::vector<int>& entry : path) {
      add_scalars(entry.size());
      add_bytes(entry.data(), entry.size() * sizeof(int));
    }
  }
}

void Key::add(const Engine& engine) {
  add_scalars(reinterpret_cast<std::uintptr_t>(engine.target), engine.threads,
              code_of(engine.forced), engine.fuses, engine.allows_tf32);
}

}  // namespace einsmith::api
