// Arithmetic and conversions.

#include <algorithm>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/arm/operation.h"

namespace einsmith::cpu::arm {
namespace {

using core::is_float;
using core::is_signed;
using ir::Opcode;
using vixl::aarch64::x16;
using vixl::aarch64::x17;

void select(Assembler& as, const VRegister& d, const VRegister& mask, const VRegister& if_set,
            const VRegister& otherwise) {
  if (same(d, otherwise)) return as.bit(lanes(d, 1), lanes(if_set, 1), lanes(mask, 1));
  if (same(d, if_set)) return as.bif(lanes(d, 1), lanes(otherwise, 1), lanes(mask, 1));
  as.copy(d, mask);
  as.bsl(lanes(d, 1), lanes(if_set, 1), lanes(otherwise, 1));
}

/// `d`, unless writing it would destroy a or b.
VRegister room_for(Assembler& as, const Operation& op) {
  return lanes(same(op.d, op.a) || same(op.d, op.b) ? as.temporary() : op.d,
               size_of(op.instruction.type));
}

/// NEON has no product of 64-bit lanes.
void multiply_in_scalars(Assembler& as, const VRegister& d, const Operation& op) {
  for (int lane = 0; lane < 2; ++lane) {
    as.umov(x16, lanes(op.a, 8), lane);
    as.umov(x17, lanes(op.b, 8), lane);
    as.mul(x16, x16, x17);
    as.ins(lanes(d, 8), lane, x16);
  }
}

void emit_for_floats(Assembler& as, const Operation& op, const VRegister& d, const VRegister& a,
                     const VRegister& b) {
  const Opcode opcode = op.instruction.opcode;
  const int lane = static_cast<int>(op.instruction.immediate) - 1;  // of b, from `fold_lanes`
  const VRegister element = first_bytes(b, size_of(op.instruction.type));
  switch (opcode) {
    case Opcode::add:
      return as.fadd(d, a, b);
    case Opcode::subtract:
      return as.fsub(d, a, b);
    case Opcode::multiply:
      return lane < 0 ? as.fmul(d, a, b) : as.fmul(d, a, element, lane);
    case Opcode::multiply_add:
      return lane < 0 ? as.fmla(d, a, b) : as.fmla(d, a, element, lane);
    case Opcode::divide:
      return as.fdiv(d, a, b);
    case Opcode::equal:
      return as.fcmeq(d, a, b);
    case Opcode::not_equal:
      as.fcmeq(d, a, b);
      return as.mvn(lanes(d, 1), lanes(d, 1));
    case Opcode::greater:
      return as.fcmgt(d, a, b);
    case Opcode::greater_equal:
      return as.fcmge(d, a, b);
    case Opcode::max:
    case Opcode::min: {
      // Neither fmax nor fmaxnm gives b for a NaN on either side.
      const VRegister mask = room_for(as, op);
      opcode == Opcode::max ? as.fcmgt(mask, a, b) : as.fcmgt(mask, b, a);
      return select(as, d, mask, a, b);
    }
    default: {
      const bool adds_in_place = opcode != Opcode::product_minus && same(d, op.c);
      const VRegister sum = adds_in_place ? d : room_for(as, op);
      opcode == Opcode::product_minus ? as.fneg(sum, lanes(op.c, size_of(op.instruction.type)))
                                      : as.copy(sum, op.c);
      opcode == Opcode::minus_product ? as.fmls(sum, a, b) : as.fmla(sum, a, b);
      return as.copy(d, sum);
    }
  }
}

/// NEON reads only a count's lowest byte, and shifts right where that is negative.
void shift_by(Assembler& as, const Operation& op, const VRegister& d, const VRegister& a,
              const VRegister& b) {
  const int bytes = size_of(op.instruction.type);
  const VRegister count = same(d, a) ? lanes(as.temporary(), bytes) : d;
  as.uqshl(count, b, 8 * bytes - 7);  // saturates from 128 on
  as.ushr(count, count, 8 * bytes - 7);
  if (op.instruction.opcode == Opcode::shift_right_by) as.neg(count, count);
  is_signed(op.instruction.type) ? as.sshl(d, a, count) : as.ushl(d, a, count);
}

void emit_for_integers(Assembler& as, const Operation& op, const VRegister& d, const VRegister& a,
                       const VRegister& b) {
  const DType type = op.instruction.type;
  switch (op.instruction.opcode) {
    case Opcode::add:
      return as.add(d, a, b);
    case Opcode::subtract:
      return as.sub(d, a, b);
    case Opcode::multiply:
      return size_of(type) == 4 ? as.mul(d, a, b) : multiply_in_scalars(as, d, op);
    case Opcode::multiply_add:
      if (type == DType::i8) {
        const int lane = static_cast<int>(op.instruction.immediate) - 1;
        return lane < 0 ? as.sdot(lanes(d, 4), a, b) : as.sdot(lanes(d, 4), a, b.S4B(), lane);
      }
      if (size_of(type) == 4) return as.mla(d, a, b);
      multiply_in_scalars(as, as.temporary(), op);
      return as.add(d, d, lanes(as.temporary(), 8));
    case Opcode::max:
      return is_signed(type) ? as.smax(d, a, b) : as.umax(d, a, b);
    case Opcode::min:
      return is_signed(type) ? as.smin(d, a, b) : as.umin(d, a, b);
    case Opcode::shift_left_by:
    case Opcode::shift_right_by:
      return shift_by(as, op, d, a, b);
    case Opcode::equal:
      return as.cmeq(d, a, b);
    default:
      return as.cmgt(d, a, b);
  }
}

void emit_lookup(Assembler& as, const Operation& op) {
  const int bytes = size_of(op.instruction.type);
  as.point_to_table(x16, op.data.subspan(op.instruction.immediate, op.instruction.bytes));
  const Register element = bytes == 4 ? x17.W() : x17;
  for (int lane = 0; lane < kVectorBytes / bytes; ++lane) {
    as.umov(element, lanes(op.a, bytes), lane);
    as.ldr(element, MemOperand(x16, x17, vixl::aarch64::LSL, bytes == 4 ? 2 : 3));
    as.ins(lanes(op.d, bytes), lane, element);
  }
}

/// Converts in steps, each from `in_` to `d_`.
class Conversion {
 public:
  Conversion(Assembler& as, const Operation& op) : as_(as), d_(op.d), in_(op.a) {}

  void run(DType type, DType source) && {
    if (type == DType::boolean || source == DType::boolean) {
      to_zero_or_one(source);
      resize(size_of(source), 1, false);
      source = DType::u8;
      if (type == DType::boolean) type = DType::u8;
    }
    if (core::is_inexact(source) && core::is_inexact(type)) {
      resize_floats(size_of(source), size_of(type));
    } else if (is_float(source)) {
      const int bytes = std::max(size_of(source), size_of(type));
      resize_floats(size_of(source), bytes);
      const VRegister a = take(bytes);
      is_signed(type) ? as_.fcvtzs(lanes(d_, bytes), a) : as_.fcvtzu(lanes(d_, bytes), a);
      resize(bytes, size_of(type), false);
    } else if (is_float(type)) {
      integer_to_float(size_of(source), size_of(type), is_signed(source));
    } else {
      resize(size_of(source), size_of(type), is_signed(source));
    }
    as_.copy(d_, in_);
  }

 private:
  /// The input of the next step, whose result is the input of the one after.
  VRegister take(int bytes) { return lanes(std::exchange(in_, d_), bytes); }

  void to_zero_or_one(DType source) {
    const int bytes = size_of(source);
    const VRegister d = lanes(d_, bytes);
    const VRegister a = take(bytes);
    if (is_float(source)) {
      as_.fcmeq(d, a, 0.0);
      as_.mvn(lanes(d, 1), lanes(d, 1));
    } else {
      as_.cmtst(d, a, a);
    }
    as_.ushr(d, d, 8 * bytes - 1);
  }

  void resize(int from, int to, bool extends_sign) {
    for (; from < to; from *= 2) {
      const VRegister a = lower_lanes(take(from), from);
      extends_sign ? as_.sxtl(lanes(d_, 2 * from), a) : as_.uxtl(lanes(d_, 2 * from), a);
    }
    for (; from > to; from /= 2) as_.xtn(lower_lanes(d_, from / 2), take(from));
  }

  void resize_floats(int from, int to) {
    if (from < to) as_.fcvtl(lanes(d_, to), lower_lanes(take(from), from));
    if (from > to) as_.fcvtn(lower_lanes(d_, to), take(from));
  }

  void integer_to_float(int from, int to, bool has_sign) {
    if (from <= to) {
      resize(from, to, has_sign);
      const VRegister a = take(to);
      return has_sign ? as_.scvtf(lanes(d_, to), a) : as_.ucvtf(lanes(d_, to), a);
    }
    // By way of f64 they would round twice.
    const VRegister a = take(8);
    as_.umov(x16, a, 0);
    as_.umov(x17, a, 1);
    const VRegister single = first_bytes(d_, 4);
    has_sign ? as_.scvtf(single, x17) : as_.ucvtf(single, x17);
    as_.fmov(x17.W(), single);
    has_sign ? as_.scvtf(single, x16) : as_.ucvtf(single, x16);
    as_.ins(lanes(d_, 4), 1, x17.W());
  }

  Assembler& as_;
  VRegister d_;
  VRegister in_;
};

}  // namespace

void emit_arithmetic(Assembler& as, const Operation& op) {
  const VRegister d = lanes(op.d, 1);
  const VRegister a = lanes(op.a, 1);
  const VRegister b = lanes(op.b, 1);
  switch (op.instruction.opcode) {
    case Opcode::bit_and:
      return as.and_(d, a, b);
    case Opcode::bit_or:
      return as.orr(d, a, b);
    case Opcode::bit_xor:
      return as.eor(d, a, b);
    case Opcode::bit_clear:
      return as.bic(d, b, a);
    case Opcode::select:
      return select(as, d, a, b, op.c);
    default:
      const int bytes = size_of(op.instruction.type);
      (is_float(op.instruction.type) ? emit_for_floats : emit_for_integers)(
          as, op, lanes(d, bytes), lanes(a, bytes), lanes(b, bytes));
  }
}

void emit_unary(Assembler& as, const Operation& op) {
  const DType type = op.instruction.type;
  const VRegister d = lanes(op.d, size_of(type));
  const VRegister a = lanes(op.a, size_of(type));
  const auto immediate = static_cast<int>(op.instruction.immediate);
  switch (op.instruction.opcode) {
    case Opcode::sqrt:
      return as.fsqrt(d, a);
    case Opcode::round:
      if (static_cast<ir::Rounding>(immediate) == ir::Rounding::down) return as.frintm(d, a);
      return static_cast<ir::Rounding>(immediate) == ir::Rounding::up ? as.frintp(d, a)
                                                                      : as.frintn(d, a);
    case Opcode::shift_left:
      return as.shl(d, a, immediate);
    case Opcode::shift_right:
      if (immediate == 0) return as.copy(d, a);
      return is_signed(type) ? as.sshr(d, a, immediate) : as.ushr(d, a, immediate);
    default:
      return emit_lookup(as, op);
  }
}

void emit_convert(Assembler& as, const Operation& op) {
  Conversion(as, op).run(op.instruction.type, op.instruction.source);
}

}  // namespace einsmith::cpu::arm
