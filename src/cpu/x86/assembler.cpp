#include "cpu/x86/assembler.h"

#include <algorithm>
#include <bit>

namespace einsmith::cpu::x86 {

Assembler::Assembler(int vector_bytes, std::size_t most_bytes, bool has_vnni)
    : CodeGenerator(most_bytes, Xbyak::DontSetProtectRWE, this),
      vector_bytes_(vector_bytes),
      has_vnni_(has_vnni) {}

void Assembler::copy(const Xmm& to, const Xmm& from) {
  if (!same(to, from)) vmovaps(to, from);
}

void Assembler::clear(const Xmm& reg) {
  const Xmm low = first_bytes(reg, 16);
  vxorps(low, low, low);
}

// Constants pile up backwards from the start of the code, so each one's place is known at once.
Xbyak::Address Assembler::constant(std::span<const std::uint8_t> bytes) {
  Constant padded{};
  std::ranges::copy(bytes, padded.begin());
  std::size_t& distance = constants_[padded];
  if (distance == 0) distance = data_bytes_ += sizeof(Constant);
  return before_code(distance);
}

Xbyak::Address Assembler::table(std::span<const std::uint8_t> bytes) {
  const std::size_t lines = (bytes.size() + sizeof(Constant) - 1) / sizeof(Constant);
  std::size_t& distance = tables_[{bytes.begin(), bytes.end()}];
  if (distance == 0) distance = data_bytes_ += lines * sizeof(Constant);
  return before_code(distance);
}

Xbyak::Address Assembler::before_code(std::size_t distance) const {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(getCode()) - distance;
  return ptr[rip + reinterpret_cast<const void*>(address)];
}

void Assembler::keep_mask(std::uint64_t bits) {
  masks_.push_back(bits);
  mov(rax, bits);
  kmovq(Xbyak::Opmask(static_cast<int>(masks_.size())), rax);
}

Xbyak::Opmask Assembler::mask(std::uint64_t bits) {
  const auto kept = std::ranges::find(masks_, bits);
  if (kept != masks_.end()) return Xbyak::Opmask(static_cast<int>(kept - masks_.begin()) + 1);
  kmovq(k7, repeated(bits));  // not through rax, which may hold part of an address
  return k7;
}

void Assembler::begin_operation(std::uint32_t spare, std::uint32_t named) {
  spare_ = spare;
  named_ = named;
  temporaries_.fill({});
}

void Assembler::end_operation() {
  for (int n = 0; n < std::ssize(temporaries_); ++n) {
    if (temporaries_[n].borrowed) vmovups(vector(temporaries_[n].reg), red_zone(n));
  }
}

Xmm Assembler::temporary(int n) {
  auto& [reg, borrowed] = temporaries_[n];
  if (reg < 0) {
    borrowed = spare_ == 0;
    reg = std::countr_zero(borrowed ? ~named_ : spare_);
    spare_ &= ~(1U << reg);
    named_ |= 1U << reg;
    if (borrowed) vmovups(red_zone(n), vector(reg));
  }
  return vector(reg);
}

// The System V ABI leaves the 128 bytes below the stack pointer to a function that calls no other.
Xbyak::Address Assembler::red_zone(int slot) const {
  return ptr[rsp - static_cast<std::size_t>(slot + 1) * vector_bytes_];
}

void Assembler::pad_to(int bytes) { nop((bytes - getSize() % bytes) % bytes); }

CodeImage Assembler::image() const {
  CodeImage image{.entry = data_bytes_};
  image.bytes.resize(image.entry + getSize());
  std::uint8_t* const code = image.bytes.data() + image.entry;
  for (const auto& [bytes, distance] : constants_) std::ranges::copy(bytes, code - distance);
  for (const auto& [bytes, distance] : tables_) std::ranges::copy(bytes, code - distance);
  std::memcpy(code, getCode(), getSize());
  return image;
}

}  // namespace einsmith::cpu::x86
