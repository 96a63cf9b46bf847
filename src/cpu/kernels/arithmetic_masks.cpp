// The part of `Arithmetic` that makes and uses booleans.

#include <algorithm>
#include <vector>

#include "core/dtype_traits.h"
#include "cpu/kernels/arithmetic.h"
#include "cpu/kernels/lanes.h"
#include "cpu/math/complex.h"

namespace einsmith::cpu {

using core::Op;
using ir::Opcode;

TypedVector Arithmetic::compare(Op op, TypedVector a, TypedVector b) {
  const DType type = lane_type(a.dtype);
  if (core::is_complex(a.dtype)) {
    const TypedVector mask =
        take_part({math::complex::differ(floats(a), floats(b)).vector(), a.dtype}, 0);
    if (op == Op::not_equal) return from_mask(mask.vector, size_of(type));
    return from_mask(same_bits(floats(mask), 0).vector(), size_of(type));
  }
  if (core::is_float(a.dtype)) {
    const math::Real x = floats(a);
    const math::Real y = floats(b);
    const math::Real mask = op == Op::equal       ? is_equal(x, y)
                            : op == Op::not_equal ? differs(x, y)
                            : op == Op::less      ? x < y
                                                  : x <= y;
    return from_mask(mask.vector(), size_of(type));
  }
  a = extend(a);
  b = extend(b);
  ir::Vector mask = op == Op::less ? greater_integers(b, a)
                    : op == Op::less_equal
                        ? greater_integers(a, b)
                        : builder_.binary(Opcode::equal, type, a.vector, b.vector);
  if (op == Op::not_equal || op == Op::less_equal) {
    mask = builder_.binary(Opcode::bit_xor, type, mask, integer(-1, type));
  }
  return from_mask(mask, size_of(type));
}

ir::Vector Arithmetic::greater_integers(TypedVector a, TypedVector b) {
  const DType type = lane_type(a.dtype);
  if (a.dtype == DType::u32 || a.dtype == DType::u64) {
    const auto top_bit = static_cast<std::int64_t>(std::uint64_t{1} << (8 * size_of(type) - 1));
    for (TypedVector* side : {&a, &b}) {
      side->vector = builder_.binary(Opcode::bit_xor, type, side->vector, integer(top_bit, type));
    }
  }
  return builder_.binary(Opcode::greater, type, a.vector, b.vector);
}

TypedVector Arithmetic::logical(Op op, TypedVector a, TypedVector b) {
  const Mask* const known = find_mask(a);
  if (known == nullptr || find_mask(b) == nullptr) return binary(op, a, b);
  const Mask first = *known;
  const Opcode opcode = op == Op::add || op == Op::max ? Opcode::bit_or : Opcode::bit_and;
  return from_mask(builder_.binary(opcode, DType::i32, first.lanes, mask_of(b, first.bytes)),
                   first.bytes);
}

TypedVector Arithmetic::select(TypedVector condition, TypedVector a, TypedVector b) {
  a = widen(a);
  b = widen(b);
  const ir::Vector mask = mask_of(condition, lane_bytes(a));
  a.vector = builder_.ternary(Opcode::select, lane_type(a.dtype), mask, a.vector, b.vector);
  a.extended &= b.extended;
  return a;
}

TypedVector Arithmetic::from_mask(ir::Vector lanes, int bytes) {
  const ir::Vector words = bytes == 4 ? lanes : builder_.convert(DType::i32, DType::i64, lanes);
  masks_.push_back({builder_.shift_right(DType::u32, words, 31), lanes, bytes});
  return {masks_.back().of, DType::boolean, true};
}

const Arithmetic::Mask* Arithmetic::find_mask(TypedVector value) const {
  const auto found = std::find_if(masks_.rbegin(), masks_.rend(),
                                  [&](const Mask& mask) { return mask.of.id == value.vector.id; });
  return found == masks_.rend() ? nullptr : &*found;
}

ir::Vector Arithmetic::mask_of(TypedVector value, int bytes) {
  Mask mask = {.bytes = 4};
  if (const Mask* const known = find_mask(value)) {
    mask = *known;
  } else {
    mask.lanes =
        builder_.binary(Opcode::subtract, DType::i32, builder_.zero(), widen(value).vector);
  }
  if (mask.bytes == bytes) return mask.lanes;
  if (bytes == 8) return builder_.convert(DType::i64, DType::i32, mask.lanes);
  const int words = builder_.vector_bytes() / 4;
  std::vector<int> sources(words / (std::max(bytes, mask.bytes) / 4) * (bytes / 4));
  for (int n = 0; n < std::ssize(sources); ++n) sources[n] = n / (bytes / 4) * (mask.bytes / 4);
  return shuffle_elements(builder_, 4, mask.lanes, mask.lanes, sources);
}

}  // namespace einsmith::cpu
