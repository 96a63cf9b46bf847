#include "core/casting.h"

#include <algorithm>
#include <array>

#include "core/dtype_traits.h"

namespace einsmith::core {
namespace {

enum class Kind : std::uint8_t { boolean, unsigned_integer, signed_integer, real, complex };

Kind kind_of(DType dtype) {
  if (is_unsigned(dtype)) return Kind::unsigned_integer;
  if (is_signed(dtype)) return Kind::signed_integer;
  if (is_float(widened(dtype))) return Kind::real;
  return is_complex(dtype) ? Kind::complex : Kind::boolean;
}

bool is_safe(DType from, DType to) {
  if (kind_of(from) > kind_of(to)) return false;
  if (from == DType::boolean) return true;
  // As in ml_dtypes, where a byte goes to float8 though it rounds, and float8 does not go to f16.
  if (is_float8(to) && is_integer(from)) return size_of(from) == 1;
  if (is_half(from) && is_half(to)) return from == to || (is_float8(from) && to == DType::bf16);
  const int from_bytes = size_of(real_part(from));
  const int to_bytes = size_of(real_part(to));
  if (!is_integer(from) || kind_of(from) == kind_of(to)) return to_bytes >= from_bytes;
  // NumPy counts 64-bit integers to f64 as safe, though it rounds.
  return to_bytes > from_bytes || real_part(to) == DType::f64;
}

}  // namespace

bool can_cast(DType from, DType to, Casting rule) {
  switch (rule) {
    case Casting::no:
    case Casting::equiv:
      return from == to;
    case Casting::safe:
      return is_safe(from, to);
    case Casting::same_kind:
      return kind_of(from) <= kind_of(to);
    case Casting::unsafe:
      return true;
  }
  return false;
}

DType promote(std::span<const DType> dtypes) {
  if (!dtypes.empty() && std::ranges::count(dtypes, dtypes.front()) == std::ssize(dtypes))
    return dtypes.front();
  constexpr std::array kNarrowestFirst = {
      DType::boolean, DType::u8,  DType::i8,  DType::u16,       DType::i16,     DType::u32,
      DType::i32,     DType::u64, DType::i64, DType::f8_e4m3fn, DType::f8_e5m2, DType::f16,
      DType::bf16,    DType::f32, DType::f64, DType::c64};
  for (const DType to : kNarrowestFirst) {
    // The two float8 types make f32, though bf16 holds both.
    if (to == DType::bf16 && std::ranges::count(dtypes, to) == 0) continue;
    if (std::ranges::all_of(dtypes, [to](DType from) { return is_safe(from, to); })) return to;
  }
  return DType::c128;
}

std::string_view casting_name(Casting rule) {
  switch (rule) {
    case Casting::no:
      return "no";
    case Casting::equiv:
      return "equiv";
    case Casting::safe:
      return "safe";
    case Casting::same_kind:
      return "same_kind";
    case Casting::unsafe:
      return "unsafe";
  }
  return "unknown";
}

}  // namespace einsmith::core
