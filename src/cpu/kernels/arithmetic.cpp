#include "cpu/kernels/arithmetic.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/dtype_traits.h"
#include "cpu/kernels/lanes.h"

namespace einsmith::cpu {
namespace {

using core::Op;
using ir::Opcode;

bool is_narrow(DType dtype) { return size_of(dtype) < kNarrowestArithmetic; }

/// The type that instructions see.
DType lane_type(DType dtype) {
  if (core::is_float(core::real_part(dtype))) return core::real_part(dtype);
  return size_of(dtype) == 8 ? DType::i64 : DType::i32;
}

int lane_bytes(Value value) { return value.widened ? kNarrowestArithmetic : size_of(value.dtype); }

}  // namespace

template <class Source>
ir::Vector Arithmetic::pick(int element_bytes, ir::Vector a, ir::Vector b, Source source) {
  std::vector<int> sources(builder_.vector_bytes() / element_bytes);
  for (int n = 0; n < std::ssize(sources); ++n) sources[n] = source(n);
  return shuffle_elements(builder_, element_bytes, a, b, sources);
}

Value Arithmetic::evaluate(const core::Expression& expression, std::span<const Value> arguments) {
  if (expression.is_identity()) return arguments[expression.nodes.front().argument];
  std::vector<Value> values;
  values.reserve(expression.nodes.size());
  for (const core::Node& node : expression.nodes) {
    const Value a = node.op == Op::argument ? arguments[node.argument] : values[node.operands[0]];
    switch (node.op) {
      case Op::argument:
        values.push_back(a);
        break;
      case Op::convert:
        values.push_back(convert(a, node.dtype));
        break;
      case Op::conjugate:
        values.push_back(core::is_complex(a.dtype) ? flip_signs(a, false, true) : a);
        break;
      case Op::negate:
        values.push_back(negate(a));
        break;
      case Op::add:
      case Op::multiply:
        values.push_back(binary(node.op, a, values[node.operands[1]]));
        break;
    }
  }
  return values.back();
}

Value Arithmetic::zero(DType dtype) { return {builder_.zero(), dtype, is_narrow(dtype)}; }

Value Arithmetic::binary(Op op, Value a, Value b, ir::Vector result) {
  a = widen(a);
  b = widen(b);
  const DType type = lane_type(a.dtype);
  if (op == Op::multiply && core::is_complex(a.dtype)) {
    const auto times_part = [&](int part) {
      return Value{builder_.binary(Opcode::multiply, type, repeat_part(a, part), b.vector),
                   a.dtype};
    };
    const Value by_real = times_part(0);
    const Value product = add_rotated(by_real, times_part(1));
    if (!result.valid()) return product;
    builder_.copy(result, product.vector);
    return {result, a.dtype};
  }
  Opcode opcode = op == Op::add ? Opcode::add : Opcode::multiply;
  if (a.dtype == DType::boolean) opcode = op == Op::add ? Opcode::bit_or : Opcode::bit_and;
  return {builder_.binary(opcode, type, a.vector, b.vector, result), a.dtype, a.widened};
}

Value Arithmetic::widen(Value value) {
  if (value.widened || !is_narrow(value.dtype)) return value;
  return {builder_.convert(DType::i32, value.dtype, value.vector), value.dtype, true};
}

Value Arithmetic::narrow(Value value) {
  if (!value.widened) return value;
  return {builder_.convert(value.dtype, DType::i32, value.vector), value.dtype, false};
}

Value Arithmetic::keep_lanes(Value value, int lanes) {
  std::vector<std::uint8_t> mask(builder_.vector_bytes(), 0);
  std::fill_n(mask.begin(), lanes * lane_bytes(value), 0xff);
  value.vector = builder_.binary(Opcode::bit_and, lane_type(value.dtype), value.vector,
                                 builder_.constant(mask));
  return value;
}

Value Arithmetic::reduce_lanes(Op op, std::span<const Value> values, int lanes) {
  std::vector<Value> partial(values.begin(), values.end());
  const int bytes = lane_bytes(partial.front());
  const int capacity = builder_.vector_bytes() / bytes;
  // Each round halves the lanes of each value, and packs values n and n + distance in one vector.
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const int count = static_cast<int>(partial.size());
    for (int n = 0; n < std::min(distance, count); ++n) {
      const Value a = partial[n];
      const bool paired = n + distance < count;
      const auto half = [&](int upper) {
        if (!paired && upper == 0) return a;
        Value picked = a;
        picked.vector =
            pick(bytes, a.vector, partial[paired ? n + distance : n].vector, [&](int lane) {
              if (lane >= lanes) return -1;
              if (!paired) return lane ^ distance;
              return (lane & ~distance) + upper + ((lane & distance) != 0 ? capacity : 0);
            });
        return picked;
      };
      const Value lower = half(0);
      partial[n] = binary(op, lower, half(distance));
    }
    partial.resize(std::min(distance, count));
  }
  return partial.front();
}

ir::Vector Arithmetic::repeat_part(Value value, int part) {
  return pick(size_of(value.dtype) / 2, value.vector, value.vector,
              [&](int n) { return (n & ~1) + part; });
}

ir::Vector Arithmetic::swap_parts(Value value) {
  return pick(size_of(value.dtype) / 2, value.vector, value.vector, [](int n) { return n ^ 1; });
}

Value Arithmetic::add_rotated(Value a, Value b) {
  return binary(Op::add, a, flip_signs({swap_parts(b), b.dtype}, true, false));
}

Value Arithmetic::flip_signs(Value value, bool even, bool odd) {
  const DType type = lane_type(value.dtype);
  std::vector<std::uint8_t> signs(2 * size_of(type), 0);
  if (even) signs[size_of(type) - 1] = 0x80;
  if (odd) signs.back() = 0x80;
  value.vector = builder_.binary(Opcode::bit_xor, type, value.vector, builder_.constant(signs));
  return value;
}

Value Arithmetic::negate(Value value) {
  if (!core::is_integer(value.dtype)) return flip_signs(value, true, true);
  value = widen(value);
  constexpr std::array<std::uint8_t, 1> kMinusOne = {0xff};
  return binary(Op::multiply, value, {builder_.constant(kMinusOne), value.dtype, value.widened});
}

Value Arithmetic::convert(Value value, DType to) {
  if (value.dtype == to) return value;
  ir::Vector vector = narrow(value).vector;
  const DType from_part = core::real_part(value.dtype);
  const DType to_part = core::real_part(to);

  if (core::is_complex(value.dtype) && !core::is_complex(to)) {
    if (to == DType::boolean) {
      vector = builder_.binary(Opcode::bit_or, from_part, vector, swap_parts(value));
    }
    const int numbers = builder_.vector_bytes() / size_of(value.dtype);
    vector =
        pick(size_of(from_part), vector, vector, [&](int n) { return n < numbers ? 2 * n : -1; });
  }
  if (from_part != to_part) vector = builder_.convert(to_part, from_part, vector);
  if (core::is_complex(to) && !core::is_complex(value.dtype)) {
    const int parts = builder_.vector_bytes() / size_of(to_part);
    vector = pick(size_of(to_part), vector, builder_.zero(),
                  [&](int n) { return n % 2 == 0 ? n / 2 : parts + n; });
  }
  return {vector, to};
}

}  // namespace einsmith::cpu
