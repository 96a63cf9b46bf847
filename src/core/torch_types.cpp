#include "core/torch_types.h"

#include <array>
#include <utility>

#include "core/casting.h"
#include "core/dtype_traits.h"

namespace einsmith::core {
namespace {

DType complex_with_parts(DType real) { return real == DType::f64 ? DType::c128 : DType::c64; }

}  // namespace

Category category_of(DType dtype) {
  if (dtype == DType::boolean) return Category::boolean;
  if (is_integer(dtype)) return Category::integer;
  return is_complex(dtype) ? Category::complex : Category::floating;
}

DType promote_as_torch(DType a, DType b) {
  if (category_of(a) < category_of(b)) std::swap(a, b);
  // This is where the two libraries differ: NumPy widens a float until it holds the integer.
  if (is_inexact(a) && !is_inexact(b)) return a;
  // PyTorch promotes no float8. Every wider float type holds one.
  if (is_float8(a) != is_float8(b)) return is_float8(a) ? b : a;
  return promote(std::array{a, b});
}

DType promote_outranked(DType higher, DType lower) {
  if (category_of(lower) <= category_of(higher)) return higher;
  return category_of(higher) == Category::floating ? complex_with_parts(higher) : lower;
}

DType default_type(Category category, DType default_float) {
  const std::array types = {DType::boolean, DType::i64, default_float,
                            complex_with_parts(default_float)};
  return types[static_cast<int>(category)];
}

}  // namespace einsmith::core
