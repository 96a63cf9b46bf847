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

void multiply(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vmulps(d, a, b);
  if (type == DType::f64) return as.vmulpd(d, a, b);
  size_of(type) == 4 ? as.vpmulld(d, a, b) : as.vpmullq(d, a, b);
}

void multiply_add(Assembler& as, DType type, const Xmm& d, const Xmm& a, const Operand& b) {
  if (type == DType::f32) return as.vfmadd231ps(d, a, b);
  if (type == DType::f64) return as.vfmadd231pd(d, a, b);
  multiply(as, type, as.temporary(), a, b);
  add(as, type, d, d, as.temporary());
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

void emit_with(Assembler& as, const Operation& op, const Operand& b) {
  const DType type = op.instruction.type;
  switch (op.instruction.opcode) {
    case Opcode::add:
      return add(as, type, op.d, op.a, b);
    case Opcode::multiply:
      return multiply(as, type, op.d, op.a, b);
    case Opcode::multiply_add:
      return multiply_add(as, type, op.d, op.a, b);
    case Opcode::bit_and:
      return as.vandps(op.d, op.a, b);
    case Opcode::bit_or:
      return as.vorps(op.d, op.a, b);
    default:
      return as.vxorps(op.d, op.a, b);
  }
}

}  // namespace

void emit_arithmetic(Assembler& as, const Operation& op) {
  const ir::Instruction& instruction = op.instruction;
  if (needs_partial_products(instruction, as.vector_bytes())) return multiply_by_halves(as, op);
  if (instruction.b >= 0) return emit_with(as, op, op.b);
  emit_with(as, op, (instruction.bytes == as.vector_bytes() ? as.ptr : as.ptr_b)[op.address]);
}

}  // namespace einsmith::cpu::x86
