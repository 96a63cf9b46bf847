#include "cpu/ir/operands.h"
#include "cpu/x86/fold_loads.h"
#include "cpu/x86/operation.h"

namespace einsmith::cpu::x86 {
namespace {

using ir::Opcode;
using Xbyak::Operand;

void add(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vaddps(d, a, b);
  if (type == DType::f64) return as.vaddpd(d, a, b);
  size_of(type) == 4 ? as.vpaddd(d, a, b) : as.vpaddq(d, a, b);
}

void subtract(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vsubps(d, a, b);
  if (type == DType::f64) return as.vsubpd(d, a, b);
  size_of(type) == 4 ? as.vpsubd(d, a, b) : as.vpsubq(d, a, b);
}

void max(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vmaxps(d, a, b);
  if (type == DType::f64) return as.vmaxpd(d, a, b);
  type == DType::i32 ? as.vpmaxsd(d, a, b) : as.vpmaxud(d, a, b);
}

void min(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vminps(d, a, b);
  if (type == DType::f64) return as.vminpd(d, a, b);
  type == DType::i32 ? as.vpminsd(d, a, b) : as.vpminud(d, a, b);
}

void shift_right(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::i32) return as.vpsravd(d, a, b);
  size_of(type) == 4 ? as.vpsrlvd(d, a, b) : as.vpsrlvq(d, a, b);
}

void multiply(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vmulps(d, a, b);
  if (type == DType::f64) return as.vmulpd(d, a, b);
  size_of(type) == 4 ? as.vpmulld(d, a, b) : as.vpmullq(d, a, b);
}

void multiply_add(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vfmadd231ps(d, a, b);
  if (type == DType::f64) return as.vfmadd231pd(d, a, b);
  if (type == DType::bf16) return as.vdpbf16ps(d, a, b);
  const auto encoding = as.avx512() ? Xbyak::EvexEncoding : Xbyak::VexEncoding;
  if (type == DType::u8) return as.vpdpbusd(d, a, b, encoding);
  if (type == DType::i16 && as.has_vnni()) return as.vpdpwssd(d, a, b, encoding);
  type == DType::i16 ? as.vpmaddwd(as.temporary(), a, b) : multiply(as, type, as.temporary(), a, b);
  add(as, type == DType::i16 ? DType::i32 : type, d, d, as.temporary());
}

/// AVX2 multiplies only halves of 64-bit integers, so this sums three of their products.
void multiply_by_halves(Assembler& as, const Operation& op) {
  const Xmm product = as.temporary(0);
  const Xmm sum = same(op.d, op.a) || same(op.d, op.b) ? as.temporary(1) : op.d;
  if (op.instruction.opcode == Opcode::multiply) {
    as.vpmuludq(sum, op.a, op.b);
  } else {
    as.vpmuludq(product, op.a, op.b);
    as.vpaddq(sum, op.d, product);
  }
  const auto add_high_times_low = [&](const Xmm& result, const Xmm& high, const Xmm& low) {
    as.vpsrlq(product, high, 32);
    as.vpmuludq(product, product, low);
    as.vpsllq(product, product, 32);
    as.vpaddq(result, sum, product);
  };
  add_high_times_low(sum, op.a, op.b);
  add_high_times_low(op.d, op.b, op.a);
}

/// `d` is a vector for AVX2 and a mask register for AVX-512.
template <class Register>
void compare_into(Assembler& as, const Register& d, const Operation& op, const Operand& b) {
  const Opcode opcode = op.instruction.opcode;
  const DType type = op.instruction.type;
  if (core::is_float(type)) {
    const int predicate = opcode == Opcode::equal       ? 0x00
                          : opcode == Opcode::not_equal ? 0x04
                          : opcode == Opcode::greater   ? 0x1e
                                                        : 0x1d;
    return type == DType::f32 ? as.vcmpps(d, op.a, b, predicate) : as.vcmppd(d, op.a, b, predicate);
  }
  if (opcode == Opcode::equal) {
    return size_of(type) == 4 ? as.vpcmpeqd(d, op.a, b) : as.vpcmpeqq(d, op.a, b);
  }
  size_of(type) == 4 ? as.vpcmpgtd(d, op.a, b) : as.vpcmpgtq(d, op.a, b);
}

void compare(Assembler& as, const Operation& op, const Operand& b) {
  if (!as.avx512()) return compare_into(as, op.d, op, b);
  const Xbyak::Opmask mask = as.scratch_mask();
  compare_into(as, mask, op, b);
  size_of(op.instruction.type) == 4 ? as.vpmovm2d(op.d, mask) : as.vpmovm2q(op.d, mask);
}

void select(Assembler& as, const Operation& op, const Operand& b) {
  if (!as.avx512()) return as.vblendvps(op.d, op.c, b, op.a);
  // The truth table depends on which operand the result replaces.
  if (same(op.d, op.c)) return as.vpternlogd(op.d, op.a, b, 0xb8);
  if (!b.isMEM() && same(op.d, op.b)) return as.vpternlogd(op.d, op.a, op.c, 0xe2);
  as.copy(op.d, op.a);
  as.vpternlogd(op.d, op.c, b, 0xac);
}

/// The digits say which operands are the factors and which is the term.
enum Order : std::uint8_t { k132, k213, k231 };

void fused_in_order(Assembler& as, const Operation& op, Order order, const Xmm& second,
                    const Operand& third) {
  using Code = Xbyak::CodeGenerator;
  using Forms = std::array<void (Code::*)(const Xmm&, const Xmm&, const Operand&), 6>;
  static constexpr Forms kPlus = {&Code::vfmadd132ps, &Code::vfmadd213ps, &Code::vfmadd231ps,
                                  &Code::vfmadd132pd, &Code::vfmadd213pd, &Code::vfmadd231pd};
  static constexpr Forms kMinus = {&Code::vfmsub132ps, &Code::vfmsub213ps, &Code::vfmsub231ps,
                                   &Code::vfmsub132pd, &Code::vfmsub213pd, &Code::vfmsub231pd};
  static constexpr Forms kNegated = {&Code::vfnmadd132ps, &Code::vfnmadd213ps, &Code::vfnmadd231ps,
                                     &Code::vfnmadd132pd, &Code::vfnmadd213pd, &Code::vfnmadd231pd};
  const Opcode opcode = op.instruction.opcode;
  const Forms& forms = opcode == Opcode::product_plus    ? kPlus
                       : opcode == Opcode::product_minus ? kMinus
                                                         : kNegated;
  Code& code = as;
  (code.*forms[order + (op.instruction.type == DType::f64 ? 3 : 0)])(op.d, second, third);
}

/// One of `b` and `c` may be in memory.
void fused(Assembler& as, const Operation& op, const Operand& b, const Operand& c) {
  if (!c.isMEM() && same(op.d, op.c)) return fused_in_order(as, op, k231, op.a, b);
  if (!b.isMEM() && same(op.d, op.b)) return fused_in_order(as, op, k213, op.a, c);
  as.copy(op.d, op.a);
  b.isMEM() ? fused_in_order(as, op, k132, op.c, b) : fused_in_order(as, op, k213, op.b, c);
}

void emit_with(Assembler& as, const Operation& op, const Operand& b, const Operand& c) {
  const DType type = op.instruction.type;
  switch (op.instruction.opcode) {
    case Opcode::add:
      return add(as, type, op.d, op.a, b);
    case Opcode::subtract:
      return subtract(as, type, op.d, op.a, b);
    case Opcode::multiply:
      return multiply(as, type, op.d, op.a, b);
    case Opcode::multiply_add:
      return multiply_add(as, type, op.d, op.a, b);
    case Opcode::bit_and:
      return as.vandps(op.d, op.a, b);
    case Opcode::bit_or:
      return as.vorps(op.d, op.a, b);
    case Opcode::bit_xor:
      return as.vxorps(op.d, op.a, b);
    case Opcode::bit_clear:
      return as.vandnps(op.d, op.a, b);
    case Opcode::max:
      return max(as, type, op.d, op.a, b);
    case Opcode::min:
      return min(as, type, op.d, op.a, b);
    case Opcode::shift_left_by:
      return size_of(type) == 4 ? as.vpsllvd(op.d, op.a, b) : as.vpsllvq(op.d, op.a, b);
    case Opcode::shift_right_by:
      return shift_right(as, type, op.d, op.a, b);
    case Opcode::equal:
    case Opcode::greater:
    case Opcode::not_equal:
    case Opcode::greater_equal:
      return compare(as, op, b);
    case Opcode::divide:
      return type == DType::f32 ? as.vdivps(op.d, op.a, b) : as.vdivpd(op.d, op.a, b);
    case Opcode::select:
      return select(as, op, b);
    default:
      return fused(as, op, b, c);
  }
}

void round(Assembler& as, const Operation& op) {
  // The modes have the numbers of `ir::Rounding`.
  constexpr int kNoInexactFlag = 8;
  const auto mode = static_cast<std::uint8_t>(op.instruction.immediate | kNoInexactFlag);
  const bool single = op.instruction.type == DType::f32;
  if (!as.avx512()) return single ? as.vroundps(op.d, op.a, mode) : as.vroundpd(op.d, op.a, mode);
  single ? as.vrndscaleps(op.d, op.a, mode) : as.vrndscalepd(op.d, op.a, mode);
}

/// A gather's result, indices and mask must be three registers.
void lookup(Assembler& as, const Operation& op, std::span<const std::uint8_t> table) {
  const int size = size_of(op.instruction.type);
  const Xmm found = same(op.d, op.a) ? as.temporary(0) : op.d;
  const Xbyak::Address elements = as.ptr[as.rax + op.a * size];
  as.lea(as.rax, as.table(table));
  if (as.avx512()) {
    const Xbyak::Opmask all = as.scratch_mask();
    as.kxnorw(all, all, all);
    size == 4 ? as.vpgatherdd(found | all, elements) : as.vpgatherqq(found | all, elements);
  } else {
    const Xmm all = as.temporary(1);
    as.vpcmpeqd(all, all, all);
    size == 4 ? as.vpgatherdd(found, elements, all) : as.vpgatherqq(found, elements, all);
  }
  as.copy(op.d, found);
}

}  // namespace

void emit_arithmetic(Assembler& as, const Operation& op, std::span<const std::uint8_t> data) {
  const ir::Instruction& instruction = op.instruction;
  if (needs_partial_products(instruction, as.vector_bytes())) return multiply_by_halves(as, op);
  const bool lacks_c = ir::is_ternary(instruction.opcode) && instruction.c < 0;
  if (instruction.b >= 0 && !lacks_c) return emit_with(as, op, op.b, op.c);
  const Xbyak::Address memory =
      instruction.address.base.valid()
          ? (instruction.bytes == as.vector_bytes() ? as.ptr : as.ptr_b)[op.address]
          : as.constant(data.subspan(instruction.immediate, as.vector_bytes()));
  lacks_c ? emit_with(as, op, op.b, memory) : emit_with(as, op, memory, op.c);
}

void emit_unary(Assembler& as, const Operation& op, std::span<const std::uint8_t> data) {
  const ir::Instruction& instruction = op.instruction;
  const bool is_short = size_of(instruction.type) == 4;
  const auto bits = static_cast<std::uint8_t>(instruction.immediate);
  switch (instruction.opcode) {
    case Opcode::sqrt:
      return is_short ? as.vsqrtps(op.d, op.a) : as.vsqrtpd(op.d, op.a);
    case Opcode::round:
      return round(as, op);
    case Opcode::shift_left:
      return is_short ? as.vpslld(op.d, op.a, bits) : as.vpsllq(op.d, op.a, bits);
    case Opcode::shift_right:
      if (instruction.type == DType::i32) return as.vpsrad(op.d, op.a, bits);
      return is_short ? as.vpsrld(op.d, op.a, bits) : as.vpsrlq(op.d, op.a, bits);
    default:
      return lookup(as, op, data.subspan(instruction.immediate, instruction.bytes));
  }
}

}  // namespace einsmith::cpu::x86
