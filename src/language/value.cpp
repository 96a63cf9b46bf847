#include "language/value.h"

#include <array>

#include "core/casting.h"
#include "core/dtype_traits.h"
#include "language/constant.h"

namespace einsmith::language {

using core::is_inexact;

DType common_type(const Value& a, const Value& b) {
  const Value& weaker = a.strength < b.strength ? a : b;
  const Value& stronger = a.strength < b.strength ? b : a;
  const bool yields = a.strength != b.strength && (weaker.is_weak() || is_inexact(stronger.dtype));
  if (!yields) return core::promote(std::array{a.dtype, b.dtype});
  if (is_within_kind(weaker.dtype, stronger.dtype)) return stronger.dtype;
  return core::widened(stronger.dtype) == DType::f32 ? DType::c64 : weaker.dtype;
}

DType quotient_type(DType dtype) { return is_inexact(dtype) ? dtype : DType::f64; }

DType analytic_type(DType dtype) { return core::promote(std::array{dtype, DType::f32}); }

DType total_type(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return core::is_unsigned(dtype) ? DType::u64 : DType::i64;
}

}  // namespace einsmith::language
