#include "api/parameter.h"

#include <complex>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "core/dtype_traits.h"
#include "core/literals.h"
#include "core/message.h"
#include "exec/call.h"
#include "language/constant.h"

namespace einsmith::api {
namespace {

using core::fail;
using language::Constant;

template <class... Types>
Number load_as_one_of(const Tensor& scalar) {
  Number number = false;
  const auto load = [&]<class T>(T value) {
    if (scalar.dtype() != dtype_of<T>()) return;
    std::memcpy(&value, scalar.data(), sizeof value);
    if constexpr (core::is_complex(dtype_of<T>()))
      value = scalar.conjugated() ? std::conj(value) : value;
    number = scalar.negated() ? static_cast<T>(-value) : value;
  };
  (load(Types{}), ...);
  return number;
}

Number number_in(const Tensor& scalar) {
  if (scalar.dtype() == DType::boolean) return *static_cast<const char*>(scalar.data()) != 0;
  if (core::is_half(scalar.dtype())) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, scalar.data(), size_of(scalar.dtype()));
    const float value = core::half_value(bits, scalar.dtype());
    return scalar.negated() ? -value : value;
  }
  return load_as_one_of<std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                        std::uint16_t, std::uint32_t, std::uint64_t, float, double,
                        std::complex<float>, std::complex<double>>(scalar);
}

}  // namespace

Parameter::Parameter(const Argument& argument, std::string label)
    : name(argument.name), called(std::move(label)) {
  if (const auto* tensor = std::get_if<Tensor>(&argument.value)) {
    dtype = tensor->dtype();
    shape = tensor->shape();
  } else {
    dtype = Constant::from(std::get<Number>(argument.value)).kind;
    is_weak = true;
  }
}

std::string Parameter::describe() const {
  return is_weak ? core::concat("a number of type ", dtype) : std::string(name_of(dtype));
}

Argument Parameter::fit(const Argument& argument) const {
  const Parameter given(argument);
  if (given.shape != shape) {
    fail(ErrorCode::shape, called, " has shape ", given.shape, ", but was planned with shape ",
         shape);
  }
  if (given.dtype == dtype && given.is_weak == is_weak) return argument;
  if ((!is_weak && !given.is_weak) || !language::is_within_kind(given.dtype, dtype)) {
    fail(ErrorCode::dtype, called, " is ", given.describe(), ", but was planned as ", describe());
  }
  if (given.is_weak) return from(std::get<Number>(argument.value));
  const auto& scalar = std::get<Tensor>(argument.value);
  if (exec::lacks_memory(scalar)) fail(ErrorCode::invalid_argument, called, " has no memory");
  return from(number_in(scalar.to(Device{})));
}

Argument Parameter::from(const Number& number) const {
  const Constant constant = Constant::from(number);
  if (is_weak) {
    if (constant.kind == dtype) return {name, number};
    if (dtype == DType::i64) return {name, static_cast<int>(constant.value.real())};
    return {name, dtype == DType::f64 ? Number(constant.value.real()) : Number(constant.value)};
  }
  const std::optional<language::ElementBytes> bytes = language::encode(constant, dtype);
  if (!bytes) {
    fail(ErrorCode::invalid_argument, called, " is ", to_string(constant), ", which does not fit ",
         dtype);
  }
  Tensor scalar = Tensor::empty({}, dtype);
  std::memcpy(scalar.data(), bytes->data(), size_of(dtype));
  return {name, std::move(scalar)};
}

}  // namespace einsmith::api
