#include "cpu/arm/compile.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/rounding.h"
#include "cpu/arm/fold_lanes.h"
#include "cpu/arm/operation.h"
#include "cpu/ir/allocator.h"
#include "cpu/portable/interpreter.h"

namespace einsmith::cpu::arm {
namespace {

using ir::Opcode;
using vixl::aarch64::CPURegister;
using vixl::aarch64::sp;
using vixl::aarch64::x0;
using vixl::aarch64::x17;

// The allocator prefers low numbers, so those that a function must preserve come last: x19 to x28,
// and the lower halves of v8 to v15. x18 belongs to the platform.
constexpr int kScalarCount = 26;
constexpr int kFirstSavedScalar = 16;
constexpr int kVectorCount = 32;
constexpr int kFirstSavedVector = 24;

Register scalar(int reg) {
  return vixl::aarch64::XRegister(reg < kFirstSavedScalar ? reg : reg + 3);
}

int vector_code(int reg) { return reg < 8 ? reg : reg < kFirstSavedVector ? reg + 8 : reg - 16; }
VRegister vector(int reg) { return VRegister(vector_code(reg), 8 * kVectorBytes); }

/// More than any instruction of the IR needs, and than the prologue and the epilogue each do.
constexpr std::size_t kMostBytesPerInstruction = 160;
constexpr std::size_t kMostBytesPerTransfer = 32;
constexpr int kStackStep = 2048;

class Lowering {
 public:
  explicit Lowering(ir::Function function)
      : function_(std::move(function)),
        nesting_(ir::find_nesting(function_)),
        allocation_(ir::allocate_registers(function_, nesting_, {kScalarCount, kVectorCount})),
        as_((function_.code.size() + 2) * kMostBytesPerInstruction +
            allocation_.transfers.size() * kMostBytesPerTransfer) {}

  [[nodiscard]] bool spills_vectors() const { return allocation_.slot_counts[ir::kVectors] > 0; }

  std::optional<CodeImage> run() && {
    emit_prologue();
    auto transfer = allocation_.transfers.begin();
    for (int n = 0; n < std::ssize(function_.code) && as_.is_in_reach(); ++n) {
      for (; transfer != allocation_.transfers.end() && transfer->before == n; ++transfer) {
        emit_transfer(*transfer);
      }
      const Opcode opcode = function_.code[n].opcode;
      const bool may_pair = transfer == allocation_.transfers.end() || transfer->before > n + 1;
      if (ir::opens_block(opcode) || ir::closes_block(opcode)) {
        emit_control(n);
      } else if (ir::bank_of(opcode, ir::kResult) == ir::kScalars) {
        emit_scalar(n);
      } else if (may_pair && try_pair(n)) {
        ++n;
      } else {
        emit_vector(n);
      }
    }
    emit_epilogue();
    CodeImage image = as_.image();
    return as_.is_in_reach() ? std::optional(std::move(image)) : std::nullopt;
  }

 private:
  struct Block {
    std::ptrdiff_t skip = 0;  // where the jump over the block is
    std::ptrdiff_t body = 0;
  };

  // The frame has the saved registers, then vector slots, then scalar slots.

  [[nodiscard]] std::vector<CPURegister> saved_registers() const {
    std::vector<CPURegister> saved;
    for (int reg = kFirstSavedScalar; reg < kScalarCount; ++reg) {
      if ((allocation_.used_registers[ir::kScalars] >> reg & 1) != 0) saved.push_back(scalar(reg));
    }
    for (int reg = kFirstSavedVector; reg < kVectorCount; ++reg) {
      if ((allocation_.used_registers[ir::kVectors] >> reg & 1) != 0)
        saved.push_back(first_bytes(vector(reg), 8));
    }
    return saved;
  }

  [[nodiscard]] Location slot(ir::Bank bank, int number) const {
    const std::int64_t vectors =
        bank == ir::kVectors ? number : allocation_.slot_counts[ir::kVectors];
    return {
        sp, {}, saved_bytes_ + vectors * kVectorBytes + (bank == ir::kScalars ? 8 * number : 0)};
  }

  [[nodiscard]] std::int64_t frame_bytes() const {
    return core::round_up(slot(ir::kScalars, allocation_.slot_counts[ir::kScalars]).offset, 16);
  }

  void emit_prologue() {
    const std::vector<CPURegister> saved = saved_registers();
    saved_bytes_ = core::round_up(8 * std::ssize(saved), 16);
    // Touching the pages in turn, a full stack hits its guard page and not what lies beyond.
    for (std::int64_t left = frame_bytes(); left > 0; left -= kStackStep) {
      as_.sub(sp, sp, std::min<std::int64_t>(left, kStackStep));
      if (left > kStackStep) as_.str(vixl::aarch64::xzr, MemOperand(sp));
    }
    for (std::size_t n = 0; n < saved.size(); ++n) as_.str(saved[n], MemOperand(sp, 8 * n));
  }

  void emit_epilogue() {
    const std::vector<CPURegister> saved = saved_registers();
    for (std::size_t n = 0; n < saved.size(); ++n) as_.ldr(saved[n], MemOperand(sp, 8 * n));
    for (std::int64_t left = frame_bytes(); left > 0; left -= kStackStep) {
      as_.add(sp, sp, std::min<std::int64_t>(left, kStackStep));
    }
    as_.ret();
  }

  void emit_transfer(const ir::Transfer& transfer) {
    const bool is_scalar = transfer.bank == ir::kScalars;
    const CPURegister reg = is_scalar ? CPURegister(scalar(transfer.reg)) : vector(transfer.reg);
    const MemOperand memory =
        as_.memory(slot(transfer.bank, transfer.slot), is_scalar ? 8 : kVectorBytes);
    transfer.to_stack ? as_.str(reg, memory) : as_.ldr(reg, memory);
  }

  void emit_control(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const int reg = allocation_.placements[n].registers[ir::kA];
    const bool is_on_stack = reg < 0 && instruction.opcode != Opcode::end_if;
    const auto memory = [&] {
      return as_.memory(slot(ir::kScalars, allocation_.slots[instruction.a]), 8);
    };
    const Register value = reg >= 0 ? scalar(reg) : x17;
    if (is_on_stack) as_.ldr(value, memory());
    if (ir::opens_block(instruction.opcode)) {
      as_.cmp(value, 0);
      const std::ptrdiff_t skip = as_.GetCursorOffset();
      as_.b(std::int64_t{0},
            instruction.opcode == Opcode::loop ? vixl::aarch64::le : vixl::aarch64::eq);
      blocks_.push_back({skip, as_.GetCursorOffset()});
      return;
    }
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (instruction.opcode == Opcode::end_loop) {
      as_.subs(value, value, 1);
      if (is_on_stack) as_.str(value, memory());
      if (as_.is_in_reach()) as_.b((block.body - as_.GetCursorOffset()) / 4, vixl::aarch64::ne);
    }
    if (!as_.is_in_reach()) return;
    as_.GetInstructionAt(block.skip)
        ->SetImmPCOffsetTarget(as_.GetInstructionAt(as_.GetCursorOffset()));
  }

  [[nodiscard]] Location location_of(int n) const {
    const ir::Address& address = function_.code[n].address;
    if (!address.base.valid()) return {};
    const auto& registers = allocation_.placements[n].registers;
    return {scalar(registers[ir::kBase]),
            address.index.valid() ? scalar(registers[ir::kIndex]) : Register(), address.offset};
  }

  void emit_scalar(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const auto& registers = allocation_.placements[n].registers;
    const Register d = scalar(registers[ir::kResult]);
    switch (instruction.opcode) {
      case Opcode::any:
        as_.umov(x17, lanes(vector(registers[ir::kA]), 8), 1);
        as_.umov(d, lanes(vector(registers[ir::kA]), 8), 0);
        return as_.orr(d, d, x17);
      case Opcode::arguments:
        return as_.compute(d, {x0});
      case Opcode::set:
        return as_.set(d, instruction.immediate);
      case Opcode::offset:
        return as_.compute(d, location_of(n));
      case Opcode::load_word:
        if (instruction.bytes == 4) return as_.ldrsw(d, as_.memory(location_of(n), 4));
        return as_.ldr(d, as_.memory(location_of(n), 8));
      default:
        as_.ldr(x17, as_.memory(location_of(n), 8));
        return as_.add(d, scalar(registers[ir::kA]), x17);
    }
  }

  /// Loads or stores of neighbouring vectors, as one instruction.
  bool try_pair(int n) {
    if (n + 1 == std::ssize(function_.code)) return false;
    const ir::Instruction& first = function_.code[n];
    const ir::Instruction& second = function_.code[n + 1];
    const bool loads = first.opcode == Opcode::load;
    if ((!loads && first.opcode != Opcode::store) || second.opcode != first.opcode ||
        first.bytes != kVectorBytes || second.bytes != kVectorBytes) {
      return false;
    }
    const Location at = location_of(n);
    const Location next = location_of(n + 1);
    const int one = allocation_.placements[n].registers[loads ? ir::kResult : ir::kA];
    const int other = allocation_.placements[n + 1].registers[loads ? ir::kResult : ir::kA];
    if (at.index.IsValid() || next.index.IsValid() || !at.base.Is(next.base) || one == other ||
        !Assembler::IsImmLSPair(at.offset, 4) || next.offset != at.offset + kVectorBytes) {
      return false;
    }
    const MemOperand memory(at.base, at.offset);
    loads ? as_.ldp(vector(one), vector(other), memory)
          : as_.stp(vector(one), vector(other), memory);
    return true;
  }

  void emit_vector(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const ir::Placement& placement = allocation_.placements[n];
    if (instruction.opcode == Opcode::spread) {
      const int bytes = size_of(instruction.type);
      const Register a = scalar(placement.registers[ir::kA]);
      return as_.dup(lanes(vector(placement.registers[ir::kResult]), bytes),
                     bytes == 4 ? a.W() : a);
    }
    std::uint32_t named = 0;
    const auto vector_in = [&](ir::Role role) {
      const int reg = placement.registers[role];
      if (reg < 0) return VRegister();
      named |= 1U << vector_code(reg);
      return vector(reg);
    };
    const Operation op{instruction,       vector_in(ir::kResult), vector_in(ir::kA),
                       vector_in(ir::kB), vector_in(ir::kC),      location_of(n),
                       function_.data};
    // A spare register may still hold the caller's value, if the prologue has not saved it.
    const std::uint32_t free = placement.spare_vectors & (allocation_.used_registers[ir::kVectors] |
                                                          ((1U << kFirstSavedVector) - 1));
    as_.begin_operation((free & 0xff) | (free << 8 & 0xffff0000) | (free >> 16 & 0xff00), named);
    emit_operation(op);
    as_.end_operation();
  }

  void emit_operation(const Operation& op) {
    const Opcode opcode = op.instruction.opcode;
    if (ir::is_arithmetic(opcode)) return emit_arithmetic(as_, op);
    if (opcode < Opcode::zero) return emit_memory_access(as_, op);
    switch (opcode) {
      case Opcode::zero:
        return as_.movi(lanes(op.d, 8), 0);
      case Opcode::constant:
        return as_.load_constant(op.d, op.data.subspan(op.instruction.immediate, kVectorBytes));
      case Opcode::copy:
        return as_.copy(op.d, op.a);
      case Opcode::shuffle:
        return emit_shuffle(as_, op);
      case Opcode::convert:
        return emit_convert(as_, op);
      default:
        return emit_unary(as_, op);
    }
  }

  ir::Function function_;
  std::vector<ir::Nesting> nesting_;
  ir::Allocation allocation_;
  Assembler as_;
  std::int64_t saved_bytes_ = 0;
  std::vector<Block> blocks_;  // those now open
};

}  // namespace

bool host_runs_neon() {
#ifdef __aarch64__
  return true;
#else
  return false;
#endif
}

bool host_has_dot_products() {
  return host_runs_neon() &&
         vixl::CPUFeatures::InferFromOS(vixl::CPUFeatures::kDontQueryIDRegisters)
             .Has(vixl::CPUFeatures::kDotProduct);
}

std::optional<CodeImage> lower(const ir::Function& function) {
  if (Lowering joined(fold_lanes(function, true)); !joined.spills_vectors())
    return std::move(joined).run();
  return Lowering(fold_lanes(function, false)).run();
}

std::shared_ptr<const Kernel> compile(ir::Function function) {
  const std::optional<CodeImage> image = lower(function);
  auto kernel = image ? make_executable(*image) : nullptr;
  return kernel != nullptr ? kernel : portable::compile(std::move(function));
}

}  // namespace einsmith::cpu::arm
