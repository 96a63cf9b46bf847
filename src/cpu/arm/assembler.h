#pragma once

#include <aarch64/assembler-aarch64.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "cpu/executable.h"

namespace einsmith::cpu::arm {

using vixl::aarch64::MemOperand;
using vixl::aarch64::Register;
using vixl::aarch64::VRegister;

inline constexpr int kVectorBytes = 16;

/// A whole vector register, as lanes of so many bytes.
inline VRegister lanes(const VRegister& reg, int bytes) {
  return VRegister(static_cast<int>(reg.GetCode()), 8 * kVectorBytes, kVectorBytes / bytes);
}
/// Its lower half, likewise.
inline VRegister lower_lanes(const VRegister& reg, int bytes) {
  return VRegister(static_cast<int>(reg.GetCode()), 4 * kVectorBytes, kVectorBytes / 2 / bytes);
}
/// Its first 1, 2, 4, 8 or 16 bytes, as a scalar.
inline VRegister first_bytes(const VRegister& reg, int bytes) {
  return VRegister(static_cast<int>(reg.GetCode()), 8 * bytes, 1);
}
inline bool same(const VRegister& a, const VRegister& b) { return a.GetCode() == b.GetCode(); }

/// `base + index + offset`, with an offset of any size. The index may be invalid.
struct Location {
  Register base;
  Register index;
  std::int64_t offset = 0;

  Location operator+(std::int64_t bytes) const { return {base, index, offset + bytes}; }
};

struct CodeRoom {
  std::vector<std::uint8_t> room;
};

/// VIXL's instructions, with addresses, constants and temporary registers. The code does not depend
/// on where it lies. x16 holds addresses that no instruction can, and x17 is free for a moment too.
class Assembler : private CodeRoom, public vixl::aarch64::Assembler {
 public:
  explicit Assembler(std::size_t most_bytes);

  void set(const Register& d, std::uint64_t value);
  /// `d` is no stack pointer.
  void compute(const Register& d, const Location& location);
  /// A register with the address: its base, or else x16.
  Register pointer_to(const Location& location);
  /// An operand for a plain load or store of so many bytes. It may use x16.
  MemOperand memory(const Location& location, int bytes);

  void copy(const VRegister& to, const VRegister& from);
  void load_constant(const VRegister& d, std::span<const std::uint8_t> bytes);
  void point_to_table(const Register& d, std::span<const std::uint8_t> bytes);

  /// These enclose the code for one instruction of the IR. The arguments have a bit for each vector
  /// register that may be overwritten, and for each that the instruction names.
  void begin_operation(std::uint32_t spare, std::uint32_t named);
  void end_operation();
  /// The operation's one temporary. If no register is spare, one waits on the stack meanwhile.
  VRegister temporary();

  /// Whether its branches and its constants are within the instructions' reach.
  [[nodiscard]] bool is_in_reach() const;
  CodeImage image();

 private:
  /// From the next instruction to the bytes, which lie before the code.
  std::int64_t distance_to(std::span<const std::uint8_t> bytes);

  /// Each constant or table, and how far before the code it starts.
  std::map<std::vector<std::uint8_t>, std::size_t> data_;
  std::size_t data_bytes_ = 0;
  std::uint32_t spare_ = 0;
  std::uint32_t named_ = 0;
  int temporary_ = -1;
  bool is_borrowed_ = false;
};

}  // namespace einsmith::cpu::arm
