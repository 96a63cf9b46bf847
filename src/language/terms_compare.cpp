// The comparisons of `TermWriter`.

#include <array>

#include "core/casting.h"
#include "core/dtype_traits.h"
#include "language/terms.h"

namespace einsmith::language {

using core::Op;

/// Integers are compared by their true values, as in NumPy 2.
TypedTerm TermWriter::compare(const Function& function, const TypedTerm& a, const TypedTerm& b) {
  const TypedTerm& left = function.swaps ? b : a;
  const TypedTerm& right = function.swaps ? a : b;
  DType dtype = types_.common(a, b);
  if (core::is_integer(a.dtype) && core::is_integer(b.dtype)) {
    if (a.is_weak() || b.is_weak()) return compare_with_any_integer(function, a, b);
    dtype = core::promote(std::array{a.dtype, b.dtype});
    if (core::is_float(dtype)) return compare_signed_with_u64(function.op, left, right);
    if (a.bound && b.bound) dtype = DType::i32;
  }
  if (dtype == DType::f8_e4m3fn) {
    // It has no infinity. Rounding a large side to NaN would make `x < 1000` false.
    const auto side = [&](const TypedTerm& x) {
      const TypedTerm rounded = convert(convert(x, dtype), DType::f32);
      if (!x.is_weak() && x.held_as() == dtype) return rounded;
      return where(call("isnan", {rounded}), convert(x, DType::f32), rounded);
    };
    return apply(function.op, DType::f32, {side(left), side(right)}, DType::boolean);
  }
  return apply(function.op, dtype, {left, right}, DType::boolean);
}

/// A weak integer outside the other's range compares with all of that range as it does with 0.
TypedTerm TermWriter::compare_with_any_integer(const Function& function, const TypedTerm& a,
                                               const TypedTerm& b) {
  const TypedTerm& number = a.is_weak() ? a : b;
  const TypedTerm& other = a.is_weak() ? b : a;
  const DType dtype = other.held_as();
  const auto compare_pair = [&](const TypedTerm& for_number, const TypedTerm& for_other) {
    return call(function, a.is_weak() ? std::array{for_number, for_other}
                                      : std::array{for_other, for_number});
  };
  const TypedTerm below = call("min", {number, literal(Constant::integer(highest_of(dtype)))});
  const TypedTerm clamped = call("max", {below, literal(Constant::integer(lowest_of(dtype)))});
  return where(call("==", {clamped, number}),
               compare_pair(convert(clamped, dtype), convert(other, dtype)),
               compare_pair(number, literal(Constant::integer(0))));
}

TypedTerm TermWriter::compare_signed_with_u64(Op op, const TypedTerm& a, const TypedTerm& b) {
  const bool first_is_signed = core::is_signed(a.dtype);
  const bool if_negative = op == Op::not_equal || (op != Op::equal && first_is_signed);
  return where(call("<", {first_is_signed ? a : b, literal(Constant::integer(0))}),
               literal(Constant::boolean(if_negative)),
               apply(op, DType::u64, {a, b}, DType::boolean));
}

}  // namespace einsmith::language
