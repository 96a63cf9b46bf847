#include <array>
#include <optional>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/x86/operation.h"

namespace einsmith::cpu::x86 {
namespace {

using core::is_float;
using core::is_signed;

/// Converts in steps, each from `in_` to `d_`. A step may convert more lanes than are wanted.
class Conversion {
 public:
  Conversion(Assembler& as, const Operation& op) : as_(as), d_(op.d), in_(op.a) {
    if (op.instruction.a < 0) memory_.emplace(as.ptr[op.address]);
  }

  void run(DType type, DType source) && {
    constexpr int kNearestEven = 0;
    if (source == DType::f16 && memory_) return as_.vcvtph2ps(d_, *memory_);
    if (source == DType::f16) return as_.vcvtph2ps(d_, part(in_));
    if (type == DType::f16) return as_.vcvtps2ph(part(d_), in_, kNearestEven);
    if (type == DType::boolean || source == DType::boolean) {
      to_zero_or_one(source);
      resize(size_of(source), 1, false);
      source = DType::u8;
      if (type == DType::boolean) type = DType::u8;
    }
    if (is_float(source) && is_float(type)) {
      if (type != source) type == DType::f64 ? f32_to_f64() : f64_to_f32();
    } else if (is_float(source)) {
      float_to_integer(type, source);
    } else if (is_float(type)) {
      integer_to_float(type, source);
    } else {
      resize(size_of(source), size_of(type), is_signed(source));
    }
    as_.copy(d_, in_);
  }

 private:
  /// The input of the next step, whose result is the input of the one after.
  Xmm take() { return std::exchange(in_, d_); }

  /// The part of a register that is `ratio` times smaller than a vector.
  [[nodiscard]] Xmm part(const Xmm& reg, int ratio = 2) const {
    return first_bytes(reg, as_.vector_bytes() / ratio);
  }

  void to_zero_or_one(DType source) {
    if (source == DType::f32) as_.vandps(d_, take(), as_.repeated(~std::uint32_t{0} >> 1));
    if (source == DType::f64) as_.vandps(d_, take(), as_.repeated(~std::uint64_t{0} >> 1));
    const Xmm a = take();
    if (size_of(source) == 1) return as_.vpminub(d_, a, as_.repeated(std::uint8_t{1}));
    if (size_of(source) == 2) return as_.vpminuw(d_, a, as_.repeated(std::uint16_t{1}));
    if (size_of(source) == 4) return as_.vpminud(d_, a, as_.repeated(std::uint32_t{1}));
    if (as_.avx512()) return as_.vpminuq(d_, a, as_.repeated(std::uint64_t{1}));
    as_.vpcmpeqq(d_, a, as_.repeated(std::uint64_t{0}));
    as_.vpandn(d_, d_, as_.repeated(std::uint64_t{1}));
  }

  // Between integers, whose sizes are in bytes.

  void resize(int from, int to, bool extend_sign) {
    if (to > from) widen(from, to, extend_sign);
    if (to < from) as_.avx512() ? narrow_avx512(from, to) : narrow_avx2(from, to);
  }

  void widen(int from, int to, bool sign) {
    const Xmm narrow = part(take(), to / from);
    const Xbyak::Operand& a = memory_ ? static_cast<const Xbyak::Operand&>(*memory_) : narrow;
    if (from == 4) return sign ? as_.vpmovsxdq(d_, a) : as_.vpmovzxdq(d_, a);
    if (from == 2 && to == 4) return sign ? as_.vpmovsxwd(d_, a) : as_.vpmovzxwd(d_, a);
    if (from == 2) return sign ? as_.vpmovsxwq(d_, a) : as_.vpmovzxwq(d_, a);
    if (to == 2) return sign ? as_.vpmovsxbw(d_, a) : as_.vpmovzxbw(d_, a);
    if (to == 4) return sign ? as_.vpmovsxbd(d_, a) : as_.vpmovzxbd(d_, a);
    sign ? as_.vpmovsxbq(d_, a) : as_.vpmovzxbq(d_, a);
  }

  void narrow_avx512(int from, int to) {
    const Xmm d = part(d_, from / to);
    const Xmm a = take();
    if (from == 2) return as_.vpmovwb(d, a);
    if (from == 4) return to == 2 ? as_.vpmovdw(d, a) : as_.vpmovdb(d, a);
    if (to == 4) return as_.vpmovqd(d, a);
    to == 2 ? as_.vpmovqw(d, a) : as_.vpmovqb(d, a);
  }

  /// Packs each half of the vector, brings the two together, and closes the gap between them.
  void narrow_avx2(int from, int to) {
    const int packed = 16 / from * to;
    std::array<std::uint8_t, 32> pack{};
    std::array<std::uint8_t, 32> close{};
    for (int n = 0; n < packed; ++n) {
      pack[n] = pack[16 + n] = n / to * from + n % to;
      close[n] = n;
      close[packed + n] = 8 + n;
    }
    as_.vpshufb(d_, take(), as_.constant(pack));
    as_.vpermq(as_wide(d_), d_, 0b10'00);
    if (packed < 8) as_.vpshufb(d_, d_, as_.constant(close));
  }

  // To floats.

  void f32_to_f64() { as_.vcvtps2pd(d_, part(take())); }
  void f64_to_f32() { as_.vcvtpd2ps(part(d_), take()); }

  void integer_to_float(DType type, DType source) {
    const bool single = type == DType::f32;
    if (size_of(source) < 4 || source == DType::i32) {
      resize(size_of(source), 4, is_signed(source));
      return single ? as_.vcvtdq2ps(d_, take()) : as_.vcvtdq2pd(d_, part(take()));
    }
    if (!as_.avx512()) return large_integer_to_float_avx2(single, source);
    const Xmm a = take();
    if (source == DType::u32) return single ? as_.vcvtudq2ps(d_, a) : as_.vcvtudq2pd(d_, part(a));
    if (source == DType::i64) return single ? as_.vcvtqq2ps(part(d_), a) : as_.vcvtqq2pd(d_, a);
    single ? as_.vcvtuqq2ps(part(d_), a) : as_.vcvtuqq2pd(d_, a);
  }

  // AVX2 converts only i32. Others go as two parts, each exact, so that only their sum rounds.
  void large_integer_to_float_avx2(bool single, DType source) {
    if (source == DType::u32 && single) {
      const Xmm high = as_.temporary();
      as_.vpsrld(high, in_, 16);
      as_.vpand(d_, take(), as_.repeated(std::uint32_t{0xffff}));
      as_.vcvtdq2ps(high, high);
      as_.vcvtdq2ps(d_, d_);
      return as_.vfmadd231ps(d_, high, as_.repeated(0x1p16F));
    }
    // Bits that are put in the fraction of 2^52 count as ones, and in that of 2^84 as 2^32 each.
    if (source == DType::u32) {
      widen(4, 8, false);
      as_.vpor(d_, d_, as_.repeated(0x1p52));
      return as_.vsubpd(d_, d_, as_.repeated(0x1p52));
    }
    if (single) round_to_odd(is_signed(source));
    const double high_base = is_signed(source) ? 0x1p84 + 0x1p63 : 0x1p84;
    const Xmm high = as_.temporary();
    as_.vpsrlq(high, in_, 32);
    as_.vpxor(high, high, as_.repeated(high_base));
    as_.vsubpd(high, high, as_.repeated(high_base + 0x1p52));
    as_.vpblendd(d_, take(), as_.repeated(0x1p52), 0b1010'1010);
    as_.vaddpd(d_, d_, high);
    if (single) f64_to_f32();
  }

  /// Makes a 64-bit integer exact as f64, or it would round twice on its way to f32. In a large
  /// one, the last 11 bits become 0, and the next becomes 1 if any of them was.
  void round_to_odd(bool has_sign) {
    const Xmm dropped = as_.temporary(0);
    const Xmm sticky = as_.temporary(1);
    as_.vpaddq(dropped, in_, as_.repeated(has_sign ? std::uint64_t{1} << 48 : 0));
    as_.vpsrlq(dropped, dropped, 49);
    as_.vpcmpeqq(dropped, dropped, as_.repeated(std::uint64_t{0}));
    as_.vpandn(dropped, dropped, as_.repeated(std::uint64_t{0x7ff}));
    as_.vpand(sticky, in_, dropped);
    as_.vpaddq(sticky, sticky, dropped);
    as_.vpor(d_, take(), sticky);
    as_.vpandn(d_, dropped, d_);
  }

  // From floats.

  void float_to_integer(DType type, DType source) {
    const bool single = source == DType::f32;
    if (size_of(type) < 4 || type == DType::i32) {
      single ? as_.vcvttps2dq(d_, take()) : as_.vcvttpd2dq(part(d_), take());
      return resize(4, size_of(type), false);
    }
    if (!as_.avx512()) return float_to_large_integer_avx2(type, single);
    const Xmm a = take();
    if (type == DType::u32) return single ? as_.vcvttps2udq(d_, a) : as_.vcvttpd2udq(part(d_), a);
    if (type == DType::i64) return single ? as_.vcvttps2qq(d_, part(a)) : as_.vcvttpd2qq(d_, a);
    single ? as_.vcvttps2uqq(d_, part(a)) : as_.vcvttpd2uqq(d_, a);
  }

  void float_to_large_integer_avx2(DType type, bool single) {
    const Xmm high = as_.temporary();
    if (type == DType::u32 && single) {
      // From 2^31 on, the plain conversion gives just the top bit, and the value less 2^32 fits.
      as_.vsubps(high, in_, as_.repeated(0x1p32F));
      as_.vcvttps2dq(high, high);
      as_.vcvttps2dq(d_, take());
      return as_.vblendvps(d_, d_, high, d_);
    }
    constexpr int kDown = 0b1001;
    constexpr int kTowardsZero = 0b1011;
    // The sum of this and a small whole number has that number in its low bits.
    constexpr double kToLowBits = 0x1.8p52;
    if (single) f32_to_f64();
    as_.vroundpd(d_, take(), kTowardsZero);
    as_.vmulpd(high, d_, as_.repeated(0x1p-32));
    as_.vroundpd(high, high, kDown);
    as_.vfnmadd231pd(d_, high, as_.repeated(0x1p32));
    as_.vaddpd(d_, d_, as_.repeated(kToLowBits));
    as_.vaddpd(high, high, as_.repeated(kToLowBits));
    as_.vpsllq(high, high, 32);
    as_.vpblendd(d_, d_, high, 0b1010'1010);
    resize(8, size_of(type), false);
  }

  Assembler& as_;
  Xmm d_;
  Xmm in_;
  std::optional<Xbyak::Address> memory_;  // of a load that was folded into the first step
};

}  // namespace

void emit_convert(Assembler& as, const Operation& op) {
  Conversion(as, op).run(op.instruction.type, op.instruction.source);
}

}  // namespace einsmith::cpu::x86
