// The part of `Arithmetic` for narrow elements that share a lane of 4 bytes.

#include <algorithm>
#include <utility>
#include <vector>

#include "core/dtype_traits.h"
#include "cpu/kernels/arithmetic.h"
#include "cpu/kernels/lanes.h"

namespace einsmith::cpu {

TypedVector Arithmetic::pair(TypedVector low, TypedVector high) {
  return {((floats(as_single(low)) >> 16) | floats(as_single(high))).vector(), DType::f32};
}

TypedVector Arithmetic::widen_bytes(TypedVector value) {
  const DType byte = core::is_signed(value.dtype) ? DType::i8 : DType::u8;
  return {builder_.convert(DType::i16, byte, narrow(value).vector), DType::i32};
}

void Arithmetic::add_dot_to(TypedVector sum, const core::Node& dot, ir::Vector a, ir::Vector b) {
  auto type = static_cast<DType>(dot.bytes[0]);
  if (static_cast<DType>(dot.bytes[1]) == DType::u8) {
    type = DType::u8;
    std::swap(a, b);
  }
  builder_.multiply_add(type, sum.vector, a, b);
}

TypedVector Arithmetic::each_twice(TypedVector value) {
  const ir::Vector wide = builder_.convert(DType::i64, value.dtype, value.vector);
  std::vector<int> sources(builder_.vector_bytes() / kNarrowestArithmetic);
  for (int n = 0; n < std::ssize(sources); ++n) sources[n] = n / 2 * 2;
  return {shuffle_elements(builder_, kNarrowestArithmetic, wide, wide, sources), value.dtype, true,
          true};
}

TypedVector Arithmetic::from_words(ir::Vector words, std::span<const int> places, DType dtype) {
  const int spare = 8 * (kNarrowestArithmetic - size_of(dtype));
  // Each lane by its element's first bit, or to the left by the bits above that element.
  const auto shifted = [&](bool to_left) {
    const auto bits = [&](int place) { return to_left ? spare - 8 * place : 8 * place; };
    if (std::ranges::count(places, places[0]) == std::ssize(places)) {
      if (bits(places[0]) == 0) return words;
      return to_left ? builder_.shift_left(DType::i32, words, bits(places[0]))
                     : builder_.shift_right(DType::u32, words, bits(places[0]));
    }
    std::vector<std::uint8_t> counts(builder_.vector_bytes());
    for (std::size_t n = 0; n < places.size(); ++n) counts[4 * n] = bits(places[n]);
    return builder_.binary(to_left ? ir::Opcode::shift_left_by : ir::Opcode::shift_right_by,
                           to_left ? DType::i32 : DType::u32, words, builder_.constant(counts));
  };
  const auto masked = [&](ir::Vector lanes, std::uint32_t mask) {
    return builder_.binary(ir::Opcode::bit_and, DType::i32, lanes, integer(mask, DType::i32));
  };
  if (dtype == DType::bf16) return {masked(shifted(true), ~0U << spare), dtype, true};
  if (!core::is_integer(dtype)) {
    const DType bits = size_of(dtype) == 1 ? DType::u8 : DType::u16;
    return {builder_.convert(bits, DType::i32, shifted(false)), dtype};
  }
  return {core::is_signed(dtype) ? builder_.shift_right(DType::i32, shifted(true), spare)
                                 : masked(shifted(false), ~0U >> spare),
          dtype, true, true};
}

}  // namespace einsmith::cpu
