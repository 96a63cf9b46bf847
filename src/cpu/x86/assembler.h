#pragma once

// A program that links einsmith statically may hold another version of Xbyak, as oneDNN does.
#define Xbyak einsmith_xbyak
#include <xbyak/xbyak.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "cpu/executable.h"

namespace einsmith::cpu::x86 {

using Xbyak::Xmm;

/// From a table, since building a register's bit fields and then copying them stalls the CPU.
inline const Xmm& vector_register(int index, int bytes) {
  using Xbyak::Operand;
  static constexpr auto kRegisters = []<int... kN>(std::integer_sequence<int, kN...>) {
    return std::array{std::array{Xmm(Operand::XMM, kN)...}, std::array{Xmm(Operand::YMM, kN)...},
                      std::array{Xmm(Operand::ZMM, kN)...}};
  }
  (std::make_integer_sequence<int, 32>());
  return kRegisters[bytes <= 16 ? 0 : bytes <= 32 ? 1 : 2][index];
}

/// The first `bytes` (16, 32 or 64) of a vector register, under their own name.
inline Xmm first_bytes(const Xmm& reg, int bytes) { return vector_register(reg.getIdx(), bytes); }

/// A register of 32 or 64 bytes, and its mask, as the type that Xbyak wants for some instructions.
inline Xbyak::Ymm as_wide(const Xmm& reg) {
  Xbyak::Ymm wide;
  static_cast<Xmm&>(wide) = reg;
  return wide;
}

inline bool same(const Xmm& a, const Xmm& b) { return a.getIdx() == b.getIdx(); }

/// Keeps Xbyak from changing the protection of any page.
struct HeapAllocator : Xbyak::Allocator {
  std::uint8_t* alloc(std::size_t size) override { return new std::uint8_t[size]; }
  void free(std::uint8_t* bytes) override { delete[] bytes; }
  [[nodiscard]] bool useProtect() const override { return false; }
};

/// Xbyak's instructions, with constants, masks and temporary registers. It writes to plain heap
/// memory, and the code must not depend on where it lies.
class Assembler : private HeapAllocator, public Xbyak::CodeGenerator {
 public:
  Assembler(int vector_bytes, std::size_t most_bytes, bool has_vnni);

  [[nodiscard]] int vector_bytes() const { return vector_bytes_; }
  [[nodiscard]] bool avx512() const { return vector_bytes_ == 64; }
  [[nodiscard]] bool has_vnni() const { return has_vnni_; }
  [[nodiscard]] const Xmm& vector(int index) const { return vector_register(index, vector_bytes_); }

  void copy(const Xmm& to, const Xmm& from);
  void clear(const Xmm& reg);

  /// A vector in memory that starts with `bytes`.
  Xbyak::Address constant(std::span<const std::uint8_t> bytes);

  /// Any number of bytes in memory.
  Xbyak::Address table(std::span<const std::uint8_t> bytes);

  /// A vector in memory with `value` in every lane.
  template <class T>
  Xbyak::Address repeated(T value) {
    Constant bytes{};
    for (int n = 0; n < vector_bytes_; n += sizeof value) {
      std::memcpy(&bytes[n], &value, sizeof value);
    }
    return constant(bytes);
  }

  static constexpr int kResidentMasks = 6;
  /// Loads a mask register that then holds `bits` for the rest of the kernel.
  void keep_mask(std::uint64_t bits);
  /// A register with `bits`, which serves until the next call.
  Xbyak::Opmask mask(std::uint64_t bits);
  /// The register that `mask` may overwrite.
  [[nodiscard]] Xbyak::Opmask scratch_mask() const { return k7; }

  /// These enclose the code for one instruction of the IR. The arguments have a bit for each vector
  /// register that holds nothing, and for each that the instruction names.
  void begin_operation(std::uint32_t spare, std::uint32_t named);
  void end_operation();
  [[nodiscard]] bool has_spare() const { return spare_ != 0; }
  /// The operation's temporary number `n`, below 4 for AVX2 and below 2 for AVX-512. If no register
  /// is spare, one waits on the stack meanwhile.
  Xmm temporary(int n = 0);

  /// Pads with no-ops to a multiple of `bytes`, at most 64, in the finished image.
  void pad_to(int bytes);

  [[nodiscard]] CodeImage image() const;

 private:
  using Constant = std::array<std::uint8_t, 64>;

  struct Temporary {
    int reg = -1;
    bool borrowed = false;
  };

  [[nodiscard]] Xbyak::Address red_zone(int slot) const;
  [[nodiscard]] Xbyak::Address before_code(std::size_t distance) const;

  int vector_bytes_;
  bool has_vnni_;
  std::map<Constant, std::size_t> constants_;  // and how far before the code each starts
  std::map<std::vector<std::uint8_t>, std::size_t> tables_;
  std::size_t data_bytes_ = 0;
  std::vector<std::uint64_t> masks_;  // in k1 and up
  std::uint32_t spare_ = 0;
  std::uint32_t named_ = 0;
  std::array<Temporary, 4> temporaries_;
};

}  // namespace einsmith::cpu::x86
