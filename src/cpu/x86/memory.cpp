#include <algorithm>
#include <array>
#include <bit>

#include "cpu/x86/operation.h"

namespace einsmith::cpu::x86 {
namespace {

using ir::Opcode;
using Xbyak::RegExp;

/// Whether one instruction moves that many bytes without a mask.
bool is_whole(int bytes) { return std::has_single_bit(static_cast<unsigned>(bytes)); }

/// Calls `visit(size, position)` on pieces of falling powers of two, so each is aligned to its
/// size.
template <class Visit>
void for_each_piece(int bytes, Visit visit) {
  for (int position = 0; position < bytes;) {
    const auto size = static_cast<int>(std::bit_floor(static_cast<unsigned>(bytes - position)));
    visit(size, position);
    position += size;
  }
}

/// Within the first 16 bytes of `a`. The rest of `d` becomes 0.
void insert_piece(Assembler& as, const Xmm& d, const Xmm& a, const RegExp& from, int bytes,
                  int position) {
  const Xmm to = first_bytes(d, 16);
  const Xmm rest = first_bytes(a, 16);
  if (bytes == 1) return as.vpinsrb(to, rest, as.ptr[from], position);
  if (bytes == 2) return as.vpinsrw(to, rest, as.ptr[from], position / 2);
  as.vinsertps(to, rest, as.ptr[from], position / 4 << 4);
}

void load_pieces(Assembler& as, const Xmm& d, const RegExp& from, int bytes) {
  const Xmm low = first_bytes(d, 16);
  if (bytes < 4) as.clear(d);
  for_each_piece(bytes, [&](int size, int position) {
    if (position > 0 || size < 4) return insert_piece(as, d, d, from + position, size, position);
    if (size == 4) return as.vmovss(low, as.ptr[from]);
    if (size == 8) return as.vmovsd(low, as.ptr[from]);
    as.vmovups(first_bytes(d, size), as.ptr[from]);
  });
}

void load(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  if (as.avx512() && !is_whole(bytes)) {
    const Xmm to = first_bytes(op.d, bytes) | as.mask(memory_access_mask(op.instruction)) | as.T_z;
    return bytes % 4 == 0 ? as.vmovups(to, as.ptr[op.address])
                          : as.vmovdqu8(to, as.ptr[op.address]);
  }
  if (bytes < 16 || is_whole(bytes)) return load_pieces(as, op.d, op.address, bytes);
  if (bytes % 4 == 0) {
    std::array<std::uint8_t, 32> mask{};
    std::fill_n(mask.begin(), bytes, 0xff);
    as.vmovaps(op.d, as.constant(mask));
    return as.vmaskmovps(op.d, op.d, as.ptr[op.address]);
  }
  const Xbyak::Ymm d(op.d.getIdx());
  load_pieces(as, d, op.address + 16, bytes - 16);
  as.vinsertf128(d, d, first_bytes(d, 16), 1);
  as.vinsertf128(d, d, as.ptr[op.address], 0);
}

/// `d` may have a mask.
void broadcast(Assembler& as, const Xmm& d, const RegExp& address, int bytes) {
  const Xbyak::Address from = as.ptr[address];
  if (bytes == 1) return as.vpbroadcastb(d, from);
  if (bytes == 2) return as.vpbroadcastw(d, from);
  if (bytes == 4) return as.vbroadcastss(d, from);
  if (bytes == 8) return as.vbroadcastsd(as_wide(d), from);
  as.avx512() ? as.vbroadcastf32x4(as_wide(d), from) : as.vbroadcastf128(as_wide(d), from);
}

void insert_avx512(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  const auto lane = static_cast<std::uint8_t>(op.instruction.immediate / bytes);
  const Xbyak::Zmm d(op.d.getIdx());
  const Xbyak::Zmm a(op.a.getIdx());
  if (bytes == 32) return as.vinsertf64x4(d, a, as.ptr[op.address], lane);
  if (bytes == 16) return as.vinsertf32x4(d, a, as.ptr[op.address], lane);
  as.copy(d, a);
  const Xmm masked = op.d | as.mask(memory_access_mask(op.instruction));
  if (bytes > 1) return broadcast(as, masked, op.address, bytes);
  // The form that reads memory takes two steps as well, and the Bochs emulator gets it wrong.
  as.movzx(as.eax, as.byte[op.address]);
  as.vpbroadcastb(masked, as.al);
}

void insert_avx2(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  const auto position = static_cast<int>(op.instruction.immediate);
  const Xbyak::Ymm d(op.d.getIdx());
  const Xbyak::Ymm a(op.a.getIdx());
  if (bytes == 32) return as.vmovups(d, as.ptr[op.address]);
  if (bytes == 16) return as.vinsertf128(d, a, as.ptr[op.address], position / 16);
  const Xmm part = same(d, a) ? as.temporary() : op.d;
  if (bytes >= 4) {
    broadcast(as, part, op.address, bytes);
    as.vblendps(d, a, part, (bytes == 4 ? 0b1 : 0b11) << position / 4);
  } else if (position < 16) {
    insert_piece(as, part, a, op.address, bytes, position);
    as.vblendps(d, a, part, 0x0f);
  } else {
    as.vextractf128(first_bytes(part, 16), a, 1);
    insert_piece(as, part, part, op.address, bytes, position - 16);
    as.vinsertf128(d, a, first_bytes(part, 16), 1);
  }
}

/// From the start of `a`, or from within its first 16 bytes.
void store_piece(Assembler& as, const RegExp& address, const Xmm& a, int bytes, int position) {
  const Xbyak::Address to = as.ptr[address];
  const Xmm from = first_bytes(a, bytes);
  if (bytes == 1) return as.vpextrb(to, from, position);
  if (bytes == 2) return as.vpextrw(to, from, position / 2);
  if (bytes == 4)
    return position == 0 ? as.vmovss(to, from) : as.vextractps(to, from, position / 4);
  if (bytes == 8) return position == 0 ? as.vmovlps(to, from) : as.vmovhps(to, from);
  as.vmovups(to, from);
}

void extract_block(Assembler& as, const Xbyak::Operand& to, const Xmm& a, int block) {
  as.avx512() ? as.vextractf32x4(to, as_wide(a), block) : as.vextractf128(to, as_wide(a), block);
}

/// Calls `use` with a register that starts with 16-byte block number `block` of `a`.
template <class Use>
void with_block(Assembler& as, const Xmm& a, int block, Use use) {
  if (block == 0) return use(a);
  if (as.has_spare()) {
    extract_block(as, first_bytes(as.temporary(), 16), a, block);
    return use(as.temporary());
  }
  // Turning `a` there and back is cheaper than a spill.
  const auto rotate = [&](int blocks) {
    as.avx512() ? as.valignd(a, a, a, 4 * blocks) : as.vperm2f128(as_wide(a), as_wide(a), a, 1);
  };
  rotate(block);
  use(a);
  rotate(4 - block);
}

void store_pieces(Assembler& as, const RegExp& to, const Xmm& a, int bytes) {
  for_each_piece(
      bytes, [&](int size, int position) { store_piece(as, to + position, a, size, position); });
}

// AVX2's masked store is left alone: it takes tens of cycles on AMD.
void store(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  if (as.avx512() && !is_whole(bytes)) {
    const Xbyak::Address to = as.ptr[op.address] | as.mask(memory_access_mask(op.instruction));
    const Xmm from = first_bytes(op.a, bytes);
    return bytes % 4 == 0 ? as.vmovups(to, from) : as.vmovdqu8(to, from);
  }
  if (bytes < 16 || is_whole(bytes)) return store_pieces(as, op.address, op.a, bytes);
  store_pieces(as, op.address, op.a, 16);
  with_block(as, op.a, 1,
             [&](const Xmm& upper) { store_pieces(as, op.address + 16, upper, bytes - 16); });
}

void store_part(Assembler& as, const Operation& op) {
  const int bytes = op.instruction.bytes;
  const auto position = static_cast<int>(op.instruction.immediate);
  if (bytes == 16 && position > 0)
    return extract_block(as, as.ptr[op.address], op.a, position / 16);
  with_block(as, op.a, position / 16,
             [&](const Xmm& block) { store_piece(as, op.address, block, bytes, position % 16); });
}

}  // namespace

void emit_memory_access(Assembler& as, const Operation& op) {
  switch (op.instruction.opcode) {
    case Opcode::load:
      return load(as, op);
    case Opcode::broadcast:
      return broadcast(as, op.d, op.address, op.instruction.bytes);
    case Opcode::insert:
      return as.avx512() ? insert_avx512(as, op) : insert_avx2(as, op);
    case Opcode::store:
      return store(as, op);
    case Opcode::store_part:
      return store_part(as, op);
    case Opcode::stream:
      return as.vmovntps(as.ptr[op.address], op.a);
    default:
      if (op.instruction.immediate == 1) return as.prefetcht0(as.ptr[op.address]);
      return as.prefetcht1(as.ptr[op.address]);
  }
}

std::uint64_t memory_access_mask(const ir::Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const int bytes = instruction.bytes;
  if (opcode == Opcode::insert && bytes < 16) {
    return std::uint64_t{1} << instruction.immediate / bytes;
  }
  if ((opcode != Opcode::load && opcode != Opcode::store) || is_whole(bytes)) return 0;
  return (std::uint64_t{1} << (bytes % 4 == 0 ? bytes / 4 : bytes)) - 1;
}

}  // namespace einsmith::cpu::x86
