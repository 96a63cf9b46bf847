#pragma once

#include <einsmith/half.h>

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/dtype_traits.h"
#include "planner/step.h"
#include "support/reference_functions.h"

namespace einsmith::testing {
namespace reference {

/// A number of any dtype: booleans and integers use `bits`, and the rest `real` and `imag`.
struct Value {
  std::uint64_t bits = 0;  // sign-extended for the signed types
  double real = 0;
  double imag = 0;
};

inline bool is_exact(DType dtype) { return dtype == DType::boolean || core::is_integer(dtype); }

/// Wraps or rounds to what `dtype` can hold.
inline Value narrowed(Value value, DType dtype) {
  if (dtype == DType::boolean) return {.bits = value.bits != 0 ? 1U : 0U};
  if (core::is_integer(dtype)) {
    const int spare = 64 - 8 * size_of(dtype);
    const std::uint64_t high = value.bits << spare;
    if (core::is_unsigned(dtype)) return {.bits = high >> spare};
    return {.bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(high) >> spare)};
  }
  if (dtype == DType::f16) return {.real = Float16(value.real)};
  if (dtype == DType::bf16) return {.real = BFloat16(value.real)};
  if (dtype == DType::f8_e4m3fn) return {.real = Float8E4M3FN(value.real)};
  if (dtype == DType::f8_e5m2) return {.real = Float8E5M2(value.real)};
  const auto round = [dtype](double part) -> double {
    return core::real_part(dtype) == DType::f32 ? static_cast<float>(part) : part;
  };
  return {.real = round(value.real), .imag = core::is_complex(dtype) ? round(value.imag) : 0};
}

template <class T>
T read(const std::byte* address) {
  T number;
  std::memcpy(&number, address, sizeof number);
  return number;
}

inline Value load(const std::byte* address, DType dtype) {
  Value value;
  if (is_exact(dtype)) {
    std::memcpy(&value.bits, address, size_of(dtype));
    return narrowed(value, dtype);
  }
  if (dtype == DType::f16) return {.real = read<Float16>(address)};
  if (dtype == DType::bf16) return {.real = read<BFloat16>(address)};
  if (dtype == DType::f8_e4m3fn) return {.real = read<Float8E4M3FN>(address)};
  if (dtype == DType::f8_e5m2) return {.real = read<Float8E5M2>(address)};
  const auto part = [&](int n) -> double {
    if (core::real_part(dtype) == DType::f32) return read<float>(address + n * sizeof(float));
    return read<double>(address + n * sizeof(double));
  };
  return {.real = part(0), .imag = core::is_complex(dtype) ? part(1) : 0};
}

inline void store(std::byte* address, DType dtype, Value value) {
  if (is_exact(dtype)) {
    std::memcpy(address, &value.bits, size_of(dtype));
  } else if (core::is_float8(dtype)) {
    *address = std::byte{dtype == DType::f8_e5m2 ? Float8E5M2(value.real).bits()
                                                 : Float8E4M3FN(value.real).bits()};
  } else if (core::is_half(dtype)) {
    const std::uint16_t bits =
        dtype == DType::f16 ? Float16(value.real).bits() : BFloat16(value.real).bits();
    std::memcpy(address, &bits, sizeof bits);
  } else if (core::real_part(dtype) == DType::f32) {
    const std::complex<float> parts(static_cast<float>(value.real), static_cast<float>(value.imag));
    std::memcpy(address, &parts, size_of(dtype));
  } else {
    const std::complex<double> parts(value.real, value.imag);
    std::memcpy(address, &parts, size_of(dtype));
  }
}

/// Towards zero. NumPy leaves the result open where the target type cannot hold it.
inline std::uint64_t truncated(double number) {
  if (number >= 0 && number < 0x1p64) return static_cast<std::uint64_t>(number);
  if (number < 0 && number >= -0x1p63) return static_cast<std::int64_t>(number);
  return std::uint64_t{1} << 63;
}

inline Value converted(Value value, DType from, DType to) {
  if (is_exact(from) && !is_exact(to)) {
    // Straight to f32, since going through f64 would round twice.
    const auto as_real = [to](auto whole) -> double {
      if (core::real_part(to) == DType::f32) return static_cast<float>(whole);
      return static_cast<double>(whole);
    };
    return {.real = core::is_signed(from) ? as_real(static_cast<std::int64_t>(value.bits))
                                          : as_real(value.bits)};
  }
  if (!is_exact(from) && to == DType::boolean) {
    value.bits = value.real != 0 || value.imag != 0 ? 1 : 0;
  } else if (!is_exact(from) && is_exact(to)) {
    value.bits = truncated(value.real);
  }
  return narrowed(value, to);
}

inline ExactComplex as_complex(Value value) { return {value.real, value.imag}; }

inline Value from_complex(ExactComplex z) {
  return {.real = static_cast<double>(z.real()), .imag = static_cast<double>(z.imag())};
}

inline bool is_equal(DType dtype, Value a, Value b) {
  return is_exact(dtype) ? a.bits == b.bits : as_complex(a) == as_complex(b);
}

inline bool is_less(DType dtype, Value a, Value b) {
  if (!is_exact(dtype)) return a.real < b.real;
  if (!core::is_signed(dtype)) return a.bits < b.bits;
  return static_cast<std::int64_t>(a.bits) < static_cast<std::int64_t>(b.bits);
}

/// An operator from `floor_divide` to `shift_right`, in integers so wide that none overflows.
inline std::uint64_t of_integers(core::Op op, DType dtype, std::uint64_t x, std::uint64_t y) {
  using core::Op;
  using Wide = __int128;
  const Wide a = core::is_signed(dtype) ? Wide{static_cast<std::int64_t>(x)} : Wide{x};
  const Wide b = core::is_signed(dtype) ? Wide{static_cast<std::int64_t>(y)} : Wide{y};
  const int count = b < 0 || b > 64 ? 64 : static_cast<int>(b);
  if (op == Op::shift_left) return a << count;
  if (op == Op::shift_right) return a >> count;
  if (op >= Op::bit_and) return op == Op::bit_and ? x & y : op == Op::bit_or ? x | y : x ^ y;
  if (b == 0) return 0;
  const Wide rest = (a % b + b) % b;
  return op == Op::remainder ? rest : (a - rest) / b;
}

/// An operator of two operands of `dtype`, not yet narrowed.
inline Value combined(core::Op op, DType dtype, Value a, Value b) {
  using core::Op;
  const bool is_complex = core::is_complex(dtype);
  if (is_exact(dtype) && op >= Op::floor_divide && op <= Op::shift_right)
    return {of_integers(op, dtype, a.bits, b.bits)};
  switch (op) {
    case Op::floor_divide:
      return from_complex(divide_down(a.real, b.real).first);
    case Op::remainder:
      return from_complex(divide_down(a.real, b.real).second);
    case Op::atan2:
      return {.real = std::atan2(a.real, b.real)};
    case Op::copy_sign:
      return {.real = std::copysign(a.real, b.real)};
    case Op::complex:
      return {.real = a.real, .imag = b.real};
    case Op::add:
      if (dtype == DType::boolean) return {a.bits | b.bits};
      return {a.bits + b.bits, a.real + b.real, a.imag + b.imag};
    case Op::subtract:
      return {a.bits - b.bits, a.real - b.real, a.imag - b.imag};
    case Op::scale:
      if (is_equal(dtype, a, {})) return {};
      [[fallthrough]];
    case Op::multiply:
      if (!is_complex) return {a.bits * b.bits, a.real * b.real};
      return {.real = a.real * b.real - a.imag * b.imag, .imag = a.real * b.imag + a.imag * b.real};
    case Op::divide:
      if (!is_complex) return {.real = a.real / b.real};
      return from_complex(as_complex(a) / as_complex(b));
    case Op::power:
      if (!is_complex) return {.real = std::pow(a.real, b.real)};
      return from_complex(complex_power(as_complex(a), as_complex(b)));
    case Op::max:
    case Op::at_least:
      return std::isnan(a.real) || is_less(dtype, b, a) ? a : b;
    case Op::min:
    case Op::at_most:
      return std::isnan(a.real) || is_less(dtype, a, b) ? a : b;
    case Op::equal:
      return {is_equal(dtype, a, b)};
    case Op::not_equal:
      return {!is_equal(dtype, a, b)};
    case Op::less:
      return {is_less(dtype, a, b)};
    default:
      return {is_less(dtype, a, b) || is_equal(dtype, a, b)};
  }
}

/// An operator of one operand of `dtype`, but no conversion; not yet narrowed.
inline Value mapped(core::Op op, DType dtype, Value a) {
  if (op == core::Op::isnan) return {std::isnan(a.real) || std::isnan(a.imag)};
  if (op == core::Op::isinf) return {std::isinf(a.real) || std::isinf(a.imag)};
  if (core::is_complex(dtype)) return from_complex(complex_function(op, as_complex(a)));
  if (core::is_float(dtype)) return from_complex(real_function(op, a.real));
  const bool is_negative = is_less(dtype, a, {});
  if (op == core::Op::invert) return {~a.bits};
  if (op == core::Op::sign) return {is_negative ? ~std::uint64_t{0} : a.bits != 0 ? 1 : 0};
  if (op == core::Op::negate || (op == core::Op::abs && is_negative)) return {-a.bits};
  return op == core::Op::relu && is_negative ? Value{} : a;
}

/// `values` is only room to work in.
inline Value evaluate(const core::Expression& expression, std::span<const Value> arguments,
                      std::vector<Value>& values) {
  using core::Op;
  const auto value_of = [&](const core::Node& node) {
    if (node.op == Op::argument) return arguments[node.argument];
    if (node.op == Op::literal)
      return load(std::as_bytes(std::span(node.bytes)).data(), node.dtype);
    const auto [first, second, third] = node.operands;
    const DType from = expression.nodes[first].dtype;
    if (node.op == Op::convert) return converted(values[first], from, node.dtype);
    if (node.op == Op::select) return values[values[first].bits != 0 ? second : third];
    if (node.op == Op::whole_power) {
      const auto exponent = static_cast<std::int64_t>(node.bytes[0]);
      Value power = {1, 1};
      for (std::int64_t n = 0; n < std::abs(exponent); ++n)
        power = combined(Op::multiply, from, power, values[first]);
      return exponent < 0 ? combined(Op::divide, from, {1, 1}, power) : power;
    }
    if (second < 0) return mapped(node.op, from, values[first]);
    return combined(node.op, from, values[first], values[second]);
  };
  values.clear();
  for (const core::Node& node : expression.nodes) {
    values.push_back(narrowed(value_of(node), node.dtype));
  }
  return values.back();
}

/// Moves to the next point, the last loop fastest. After the last, it is back at 0 and says false.
inline bool advance(std::span<std::int64_t> index, std::span<const std::int64_t> extents) {
  for (std::size_t loop = index.size(); loop-- > 0;) {
    if (++index[loop] < extents[loop]) return true;
    index[loop] = 0;
  }
  return false;
}

inline std::int64_t byte_offset(const planner::Access& access,
                                const std::vector<std::int64_t>& index) {
  std::int64_t offset = 0;
  for (std::size_t loop = 0; loop < index.size(); ++loop) {
    offset += index[loop] * access.strides[loop];
  }
  return offset * size_of(access.dtype);
}

}  // namespace reference

/// Runs a step in plain loops. It reduces in f64 or c128, and rounds to the compute type once.
inline void run_reference(const planner::Step& step, const void* const* inputs, void* output) {
  using reference::Value;
  const auto kept = std::span(step.extents).first(step.kept);
  const auto reduced = std::span(step.extents).subspan(step.kept);
  if (std::ranges::count(kept, 0) > 0) return;
  const bool has_terms = std::ranges::count(reduced, 0) == 0;
  const DType compute = step.combine.dtype();

  std::vector<std::int64_t> index(step.extents.size());
  std::vector<Value> arguments(step.inputs.size());
  std::vector<Value> room;
  std::vector<Value> own_and_auxiliaries;
  const auto load = [&](const planner::Access& access, const void* data) {
    const std::int64_t offset = reference::byte_offset(access, index);
    if (!access.is_position) {
      return reference::load(static_cast<const std::byte*>(data) + offset, access.dtype);
    }
    const auto first = reinterpret_cast<std::uintptr_t>(data) - planner::kPositionOrigin;
    return Value{.bits = first + offset / size_of(access.dtype)};
  };
  // Takes the auxiliary inputs' pointers from `next`, and leaves it past them.
  const auto apply = [&](const planner::Access& access, Value own, const void* const*& next) {
    own_and_auxiliaries.assign(1, own);
    for (const planner::Access& auxiliary : access.auxiliaries)
      own_and_auxiliaries.push_back(load(auxiliary, *next++));
    return reference::evaluate(access.expression, own_and_auxiliaries, room);
  };
  const auto term = [&] {
    const void* const* auxiliaries = inputs + step.inputs.size();
    for (std::size_t n = 0; n < arguments.size(); ++n) {
      arguments[n] = apply(step.inputs[n], load(step.inputs[n], inputs[n]), auxiliaries);
    }
    return reference::evaluate(step.combine, arguments, room);
  };
  do {
    Value total = has_terms ? term()
                            : reference::evaluate(
                                  core::Expression::neutral(step.reduction, compute), {}, room);
    while (has_terms && reference::advance(std::span(index).subspan(step.kept), reduced)) {
      total = reference::combined(step.reduction, compute, total, term());
    }
    const void* const* auxiliaries = inputs;
    for (const planner::Access& input : step.inputs) auxiliaries += 1 + input.auxiliaries.size();
    reference::store(static_cast<std::byte*>(output) + reference::byte_offset(step.output, index),
                     step.output.dtype,
                     apply(step.output, reference::narrowed(total, compute), auxiliaries));
  } while (reference::advance(std::span(index).first(step.kept), kept));
}

}  // namespace einsmith::testing
