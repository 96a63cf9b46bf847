#include "cpu/portable/lanewise.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace einsmith::cpu::portable {
namespace {

using ir::Opcode;

constexpr int kBlockBytes = 16;

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
Bits<T> mask(bool set) {
  return set ? ~Bits<T>{0} : 0;
}

/// `Operation` takes lanes of a, b and c and the immediate, and gives a lane of the same size.
template <class T, class Operation>
void apply(std::byte* d, const std::byte* a, const std::byte* b, const std::byte* c, int bytes,
           int immediate) {
  constexpr int kLanes = kBlockBytes / sizeof(T);
  for (int start = 0; start < bytes; start += kBlockBytes) {
    std::array<T, kLanes> x;
    std::array<T, kLanes> y;
    std::array<T, kLanes> z;
    std::memcpy(x.data(), a + start, kBlockBytes);
    std::memcpy(y.data(), b + start, kBlockBytes);
    std::memcpy(z.data(), c + start, kBlockBytes);
    std::array<std::invoke_result_t<Operation, T, T, T, int>, kLanes> result;
    static_assert(sizeof result == kBlockBytes);
    for (int n = 0; n < kLanes; ++n) result[n] = Operation{}(x[n], y[n], z[n], immediate);
    std::memcpy(d + start, result.data(), kBlockBytes);
  }
}

template <class T, class Operation>
Lanewise lanewise(Operation /*operation*/) {
  return apply<T, Operation>;
}

#ifdef EINSMITH_X86
// Baseline x86-64 has no fused multiply-add, so there `std::fma` is a library call for each lane.
template <class T, class Operation>
[[gnu::target("fma"), gnu::flatten]] void apply_with_fma(std::byte* d, const std::byte* a,
                                                         const std::byte* b, const std::byte* c,
                                                         int bytes, int immediate) {
  apply<T, Operation>(d, a, b, c, bytes, immediate);
}
#endif

template <class T, class Operation>
Lanewise fused(Operation /*operation*/) {
#ifdef EINSMITH_X86
  if (__builtin_cpu_supports("fma")) return apply_with_fma<T, Operation>;
#endif
  return apply<T, Operation>;
}

template <class T>
Lanewise find_for_floats(Opcode opcode) {
  switch (opcode) {
    case Opcode::not_equal:
      return lanewise<T>([](T a, T b, T, int) { return mask<T>(a != b); });
    case Opcode::greater_equal:
      return lanewise<T>([](T a, T b, T, int) { return mask<T>(a >= b); });
    case Opcode::divide:
      return lanewise<T>([](T a, T b, T, int) { return a / b; });
    case Opcode::product_minus:
      return fused<T>([](T a, T b, T c, int) { return std::fma(a, b, -c); });
    case Opcode::minus_product:
      return fused<T>([](T a, T b, T c, int) { return std::fma(-a, b, c); });
    case Opcode::sqrt:
      return lanewise<T>([](T a, T, T, int) { return std::sqrt(a); });
    case Opcode::round:
      return lanewise<T>([](T a, T, T, int mode) {
        const auto rounding = static_cast<ir::Rounding>(mode);
        if (rounding == ir::Rounding::nearest_even) return std::rint(a);
        return rounding == ir::Rounding::down ? std::floor(a) : std::ceil(a);
      });
    default:
      return fused<T>([](T a, T b, T c, int) { return std::fma(a, b, c); });
  }
}

template <class T>
Lanewise find_for_integers(Opcode opcode) {
  using U = Bits<T>;
  constexpr U kWidth = 8 * sizeof(T);
  switch (opcode) {
    case Opcode::shift_left_by:
      return lanewise<U>([](U a, U b, U, int) { return b < kWidth ? a << b : 0; });
    case Opcode::shift_right_by:
      return lanewise<T>([](T a, T b, T, int) {
        return static_cast<U>(b) < kWidth ? a >> b : a >> (kWidth - 1) >> 1;
      });
    case Opcode::shift_left:
      return lanewise<U>([](U a, U, U, int bits) { return a << bits; });
    case Opcode::shift_right:
      return lanewise<T>([](T a, T, T, int bits) { return a >> bits; });
    default:
      return lanewise<U>([](U a, U b, U c, int) { return a * b + c; });
  }
}

template <class T>
Lanewise find_for(Opcode opcode) {
  using U = std::conditional_t<std::is_integral_v<T>, Bits<T>, T>;  // so that integers wrap
  switch (opcode) {
    case Opcode::add:
      return lanewise<U>([](U a, U b, U, int) { return a + b; });
    case Opcode::subtract:
      return lanewise<U>([](U a, U b, U, int) { return a - b; });
    case Opcode::multiply:
      return lanewise<U>([](U a, U b, U, int) { return a * b; });
    case Opcode::max:
      return lanewise<T>([](T a, T b, T, int) { return a > b ? a : b; });
    case Opcode::min:
      return lanewise<T>([](T a, T b, T, int) { return a < b ? a : b; });
    case Opcode::equal:
      return lanewise<T>([](T a, T b, T, int) { return mask<T>(a == b); });
    case Opcode::greater:
      return lanewise<T>([](T a, T b, T, int) { return mask<T>(a > b); });
    default:
      if constexpr (std::is_integral_v<T>) {
        return find_for_integers<T>(opcode);
      } else {
        return find_for_floats<T>(opcode);
      }
  }
}

float add_pair_products(float a, float b, float sum) {
  const auto half = [](float pair, int shift) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) >> shift << 16);
  };
  return std::fma(half(a, 0), half(b, 0), std::fma(half(a, 16), half(b, 16), sum));
}

template <class A, class B>
Lanewise adding_integer_products() {
  return lanewise<std::uint32_t>([](std::uint32_t a, std::uint32_t b, std::uint32_t sum, int) {
    for (unsigned shift = 0; shift < 32; shift += 8 * sizeof(A))
      sum += static_cast<A>(a >> shift) * static_cast<B>(b >> shift);
    return sum;
  });
}

}  // namespace

Lanewise find_lanewise(Opcode opcode, DType type) {
  using Word = std::uint64_t;
  switch (opcode) {
    case Opcode::bit_and:
      return lanewise<Word>([](Word a, Word b, Word, int) { return a & b; });
    case Opcode::bit_or:
      return lanewise<Word>([](Word a, Word b, Word, int) { return a | b; });
    case Opcode::bit_xor:
      return lanewise<Word>([](Word a, Word b, Word, int) { return a ^ b; });
    case Opcode::bit_clear:
      return lanewise<Word>([](Word a, Word b, Word, int) { return ~a & b; });
    case Opcode::select:
      return lanewise<Word>([](Word a, Word b, Word c, int) { return (a & b) | (~a & c); });
    default:
      if (type == DType::bf16) {
        return fused<float>(
            [](float a, float b, float c, int) { return add_pair_products(a, b, c); });
      }
      if (type == DType::i16) return adding_integer_products<std::int16_t, std::int16_t>();
      if (type == DType::i8) return adding_integer_products<std::int8_t, std::int8_t>();
      if (type == DType::u8) return adding_integer_products<std::uint8_t, std::int8_t>();
      if (type == DType::f32) return find_for<float>(opcode);
      if (type == DType::f64) return find_for<double>(opcode);
      if (type == DType::i32) return find_for<std::int32_t>(opcode);
      if (type == DType::i64) return find_for<std::int64_t>(opcode);
      return type == DType::u32 ? find_for<std::uint32_t>(opcode) : find_for<std::uint64_t>(opcode);
  }
}

}  // namespace einsmith::cpu::portable
