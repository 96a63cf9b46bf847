#include "cpu/arm/assembler.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/rounding.h"

namespace einsmith::cpu::arm {

using vixl::aarch64::sp;
using vixl::aarch64::x16;

Assembler::Assembler(std::size_t most_bytes)
    : CodeRoom{std::vector<std::uint8_t>(most_bytes)},
      vixl::aarch64::Assembler(room.data(), most_bytes) {
  // Only a target that has `sdot` asks for it.
  GetCPUFeatures()->Combine(vixl::CPUFeatures::kDotProduct);
}

void Assembler::set(const Register& d, std::uint64_t value) {
  const bool is_negative = static_cast<std::int64_t>(value) < 0;
  is_negative ? movn(d, ~value & 0xffff, 0) : movz(d, value & 0xffff, 0);
  for (int shift = 16; shift < 64; shift += 16) {
    const std::uint64_t part = value >> shift & 0xffff;
    if (part != (is_negative ? 0xffff : 0)) movk(d, part, shift);
  }
}

void Assembler::compute(const Register& d, const Location& location) {
  Register from = location.base;
  std::int64_t offset = location.offset;
  constexpr std::int64_t kReach = 1 << 24;  // of two immediates, one of them shifted
  if (offset <= -kReach || offset >= kReach) {
    set(x16, offset);
    if (location.index.IsValid()) add(x16, x16, location.index);
    return add(d, from, x16);
  }
  bool is_written = false;
  if (location.index.IsValid()) {
    add(d, from, location.index);
    from = d;
    is_written = true;
  }
  for (const std::int64_t part : {std::abs(offset) & 0xfff000, std::abs(offset) & 0xfff}) {
    if (part == 0) continue;
    offset < 0 ? sub(d, from, part) : add(d, from, part);
    from = d;
    is_written = true;
  }
  if (!is_written && !d.Is(from)) mov(d, from);
}

Register Assembler::pointer_to(const Location& location) {
  if (location.offset == 0 && !location.index.IsValid()) return location.base;
  compute(x16, location);
  return x16;
}

MemOperand Assembler::memory(const Location& location, int bytes) {
  const auto& [base, index, offset] = location;
  if (index.IsValid() && offset == 0) return MemOperand(base, index);
  const unsigned scale = std::countr_zero(static_cast<unsigned>(bytes));
  if (!index.IsValid() && (IsImmLSScaled(offset, scale) || IsImmLSUnscaled(offset))) {
    return MemOperand(base, offset);
  }
  // The lowest twelve bits still fit the access, if they are a multiple of its size.
  const std::int64_t low = offset % bytes == 0 ? offset & 0xfff : 0;
  compute(x16, location + -low);
  return MemOperand(x16, low);
}

void Assembler::copy(const VRegister& to, const VRegister& from) {
  if (!same(to, from)) mov(lanes(to, 1), lanes(from, 1));
}

std::int64_t Assembler::distance_to(std::span<const std::uint8_t> bytes) {
  const auto [entry, is_new] = data_.try_emplace({bytes.begin(), bytes.end()});
  if (is_new) entry->second = data_bytes_ += core::round_up(std::ssize(bytes), kVectorBytes);
  return -static_cast<std::int64_t>(entry->second) - GetCursorOffset();
}

void Assembler::load_constant(const VRegister& d, std::span<const std::uint8_t> bytes) {
  const std::int64_t distance = distance_to(bytes);
  if (is_in_reach()) ldr(first_bytes(d, kVectorBytes), distance / 4);
}

void Assembler::point_to_table(const Register& d, std::span<const std::uint8_t> bytes) {
  const std::int64_t distance = distance_to(bytes);
  if (is_in_reach()) adr(d, distance);
}

void Assembler::begin_operation(std::uint32_t spare, std::uint32_t named) {
  spare_ = spare & ~named;
  named_ = named;
}

VRegister Assembler::temporary() {
  if (temporary_ < 0) {
    is_borrowed_ = spare_ == 0;
    temporary_ = std::countr_zero(is_borrowed_ ? ~named_ : spare_);
    if (is_borrowed_) {
      str(VRegister(temporary_, 8 * kVectorBytes),
          MemOperand(sp, -kVectorBytes, vixl::aarch64::PreIndex));
    }
  }
  return VRegister(temporary_, 8 * kVectorBytes);
}

void Assembler::end_operation() {
  if (temporary_ >= 0 && is_borrowed_) {
    ldr(VRegister(temporary_, 8 * kVectorBytes),
        MemOperand(sp, kVectorBytes, vixl::aarch64::PostIndex));
  }
  temporary_ = -1;
}

bool Assembler::is_in_reach() const {
  return data_bytes_ + GetCursorOffset() < std::size_t{1} << 20;
}

CodeImage Assembler::image() {
  FinalizeCode();
  constexpr int kLineBytes = 64;
  CodeImage image{.entry = static_cast<std::size_t>(core::round_up(data_bytes_, kLineBytes))};
  image.bytes.resize(image.entry + GetCursorOffset());
  for (const auto& [bytes, distance] : data_)
    std::ranges::copy(bytes, &image.bytes[image.entry - distance]);
  std::copy_n(room.data(), GetCursorOffset(), &image.bytes[image.entry]);
  return image;
}

}  // namespace einsmith::cpu::arm
