// The part of `Arithmetic` for f16 and bf16, which are widened to f32.

#include "core/dtype_traits.h"
#include "cpu/kernels/arithmetic.h"

namespace einsmith::cpu {

TypedVector Arithmetic::as_single(TypedVector value) {
  if (!core::is_half(value.dtype)) return value;
  if (value.widened) return {value.vector, DType::f32};
  if (core::is_float8(value.dtype)) return widen_float8(value);
  if (value.dtype == DType::f16)
    return {builder_.convert(DType::f32, DType::f16, value.vector), DType::f32};
  const ir::Vector words = builder_.convert(DType::i32, DType::u16, value.vector);
  return {builder_.shift_left(DType::i32, words, 16), DType::f32};
}

TypedVector Arithmetic::to_half(TypedVector value, DType half) {
  if (value.dtype != DType::f32 && !core::is_half(value.dtype)) {
    // Rounding twice could turn a near tie into a tie. So all but 14 bits of the fraction, which
    // f32 holds exactly, are dropped, and the last that is kept is set if any of them was.
    const math::Real x = floats(convert(value, DType::f64));
    const math::Real dropped = x.with_bits((std::uint64_t{1} << 38) - 1);
    value = convert({unless(dropped, add_bits(x & dropped, dropped) | x).vector(), DType::f64},
                    DType::f32);
  }
  const math::Real x = floats(as_single(value));
  if (core::is_float8(half)) return round_to_float8(x, half);
  if (half == DType::f16) return {builder_.convert(DType::f16, DType::f32, x.vector()), half};
  // Not x86's own instruction, which takes subnormal numbers for 0.
  const math::Real rounded = add_bits(add_bits(x, x.with_bits(0x7fff)), (x >> 16) & x.with_bits(1));
  const math::Real upper = math::select(is_nan(x), x | x.with_bits(0x400000), rounded) >> 16;
  return {builder_.convert(DType::u16, DType::i32, upper.vector()), half};
}

}  // namespace einsmith::cpu
