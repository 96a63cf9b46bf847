#include "cpu/x86/lower.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "cpu/ir/allocator.h"
#include "cpu/x86/assembler.h"
#include "cpu/x86/operation.h"

namespace einsmith::cpu::x86 {
namespace {

using ir::Opcode;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::util::rax;
using Xbyak::util::rsp;

/// In the allocator's order. rax is left out: it holds the offsets that no instruction can.
constexpr std::array kScalarRegisters{Operand::RDI, Operand::RSI, Operand::RDX, Operand::RCX,
                                      Operand::R8,  Operand::R9,  Operand::R10, Operand::R11,
                                      Operand::RBX, Operand::RBP, Operand::R12, Operand::R13,
                                      Operand::R14, Operand::R15};
constexpr int kScalarCount = kScalarRegisters.size();
constexpr int kFirstCalleeSaved = 8;

constexpr int kLoopAlignment = 32;
constexpr int kPageBytes = 4096;
/// More than any instruction of the IR needs, and than the prologue and the epilogue each do.
constexpr std::size_t kMostBytesPerInstruction = 320;
constexpr std::size_t kMostBytesPerTransfer = 16;

Reg64 scalar(int reg) { return Reg64(kScalarRegisters[reg]); }

bool fits_displacement(std::int64_t offset) {
  return std::in_range<std::int32_t>(offset) && std::in_range<std::int32_t>(offset + 64);
}

class Lowering {
 public:
  Lowering(const ir::Function& function, bool has_vnni)
      : function_(function),
        nesting_(ir::find_nesting(function)),
        allocation_(ir::allocate_registers(function, nesting_,
                                           {kScalarCount, function.vector_bytes == 64 ? 32 : 16})),
        as_(function.vector_bytes,
            (function.code.size() + 2) * kMostBytesPerInstruction +
                allocation_.transfers.size() * kMostBytesPerTransfer,
            has_vnni) {}

  CodeImage run() && {
    emit_prologue();
    auto transfer = allocation_.transfers.begin();
    for (int n = 0; n < std::ssize(function_.code); ++n) {
      for (; transfer != allocation_.transfers.end() && transfer->before == n; ++transfer) {
        emit_transfer(*transfer);
      }
      const Opcode opcode = function_.code[n].opcode;
      if (ir::opens_block(opcode) || ir::closes_block(opcode)) {
        emit_control(n);
      } else if (opcode == Opcode::spread) {
        emit_spread(n);
      } else if (ir::bank_of(opcode, ir::kResult) == ir::kScalars) {
        emit_scalar(n);
      } else {
        emit_vector(n);
      }
    }
    emit_epilogue();
    return as_.image();
  }

 private:
  struct Block {
    std::size_t after_skip = 0;  // the end of the jump over the block
    const std::uint8_t* body = nullptr;
  };

  // The frame, if there are spills: vector slots, scalar slots, and the caller's stack pointer.

  [[nodiscard]] int slot_offset(ir::Bank bank, int slot) const {
    if (bank == ir::kVectors) return slot * function_.vector_bytes;
    return allocation_.slot_counts[ir::kVectors] * function_.vector_bytes + slot * 8;
  }

  [[nodiscard]] int slots_end() const {
    return slot_offset(ir::kScalars, allocation_.slot_counts[ir::kScalars]);
  }

  [[nodiscard]] bool is_used(int reg) const {
    return (allocation_.used_registers[ir::kScalars] >> reg & 1) != 0;
  }

  void emit_prologue() {
    for (int reg = kFirstCalleeSaved; reg < kScalarCount; ++reg) {
      if (is_used(reg)) as_.push(scalar(reg));
    }
    if (slots_end() > 0) {
      as_.mov(rax, rsp);
      int left = slots_end() + 8;
      // Touching the pages in turn, a full stack hits its guard page and not what lies beyond.
      for (; left > kPageBytes / 2; left -= kPageBytes / 2) {
        as_.sub(rsp, kPageBytes / 2);
        as_.mov(as_.qword[rsp], rax);
      }
      as_.sub(rsp, left);
      as_.and_(rsp, -function_.vector_bytes);
      as_.mov(as_.qword[rsp + slots_end()], rax);
    }
    if (as_.avx512()) keep_commonest_masks();
  }

  void keep_commonest_masks() {
    std::map<std::uint64_t, double> uses;
    for (std::size_t n = 0; n < function_.code.size(); ++n) {
      const ir::Instruction& instruction = function_.code[n];
      const std::uint64_t mask = instruction.opcode == Opcode::shuffle
                                     ? shuffle_mask(instruction, function_.data)
                                     : memory_access_mask(instruction);
      if (mask != 0) uses[mask] += nesting_[n].frequency;
    }
    for (int kept = 0; kept < Assembler::kResidentMasks && !uses.empty(); ++kept) {
      const auto commonest =
          std::ranges::max_element(uses, {}, [](auto use) { return use.second; });
      as_.keep_mask(commonest->first);
      uses.erase(commonest);
    }
  }

  void emit_epilogue() {
    if (std::ranges::count(function_.code, Opcode::stream, &ir::Instruction::opcode) > 0) {
      as_.sfence();
    }
    if (slots_end() > 0) as_.mov(rsp, as_.qword[rsp + slots_end()]);
    for (int reg = kScalarCount - 1; reg >= kFirstCalleeSaved; --reg) {
      if (is_used(reg)) as_.pop(scalar(reg));
    }
    as_.vzeroupper();
    as_.ret();
  }

  void emit_transfer(const ir::Transfer& transfer) {
    const Xbyak::Address slot = as_.ptr[rsp + slot_offset(transfer.bank, transfer.slot)];
    if (transfer.bank == ir::kScalars) {
      const Reg64 reg = scalar(transfer.reg);
      transfer.to_stack ? as_.mov(slot, reg) : as_.mov(reg, slot);
    } else {
      const Xmm reg = as_.vector(transfer.reg);
      transfer.to_stack ? as_.vmovaps(slot, reg) : as_.vmovaps(reg, slot);
    }
  }

  // Jumps are patched here, since Xbyak's labels cost several allocations each.
  void emit_control(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const int reg = allocation_.placements[n].registers[ir::kA];
    const auto on_stack = [&] {
      return as_.qword[rsp + slot_offset(ir::kScalars, allocation_.slots[instruction.a])];
    };
    if (ir::opens_block(instruction.opcode)) {
      const bool is_loop = instruction.opcode == Opcode::loop;
      reg >= 0 ? as_.test(scalar(reg), scalar(reg)) : as_.cmp(on_stack(), 0);
      const std::uint8_t* far_away = reinterpret_cast<const std::uint8_t*>(
          reinterpret_cast<std::uintptr_t>(as_.getCurr()) + kPageBytes);
      is_loop ? as_.jle(far_away) : as_.jz(far_away);
      const std::size_t after_skip = as_.getSize();
      if (is_loop && nesting_[n].innermost) as_.pad_to(kLoopAlignment);
      blocks_.push_back({after_skip, as_.getCurr()});
      return;
    }
    const Block block = blocks_.back();
    blocks_.pop_back();
    if (instruction.opcode == Opcode::end_loop) {
      reg >= 0 ? as_.dec(scalar(reg)) : as_.dec(on_stack());
      as_.jnz(block.body);
    }
    as_.rewrite(block.after_skip - 4, as_.getSize() - block.after_skip, 4);
  }

  /// May load rax.
  Xbyak::RegExp address_of(int n) {
    const ir::Address& address = function_.code[n].address;
    if (!address.base.valid()) return {};
    const auto& registers = allocation_.placements[n].registers;
    const Reg64 base = scalar(registers[ir::kBase]);
    const auto offset = static_cast<std::size_t>(address.offset);
    if (fits_displacement(address.offset)) {
      return address.index.valid() ? base + scalar(registers[ir::kIndex]) + offset : base + offset;
    }
    as_.mov(rax, offset);
    if (address.index.valid()) as_.add(rax, scalar(registers[ir::kIndex]));
    return base + rax;
  }

  void emit_scalar(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const auto& registers = allocation_.placements[n].registers;
    const Reg64 d = scalar(registers[ir::kResult]);
    const Xbyak::RegExp address = address_of(n);
    switch (instruction.opcode) {
      case Opcode::any:
        if (!as_.avx512()) return as_.vmovmskps(d.cvt32(), as_.vector(registers[ir::kA]));
        as_.vpmovd2m(as_.scratch_mask(), as_.vector(registers[ir::kA]));
        return as_.kmovw(d.cvt32(), as_.scratch_mask());
      case Opcode::arguments:
        if (d != as_.rdi) as_.mov(d, as_.rdi);
        return;
      case Opcode::set:
        return as_.mov(d, instruction.immediate);
      case Opcode::offset:
        if (address.getIndex().getBit() != 0) return as_.lea(d, as_.ptr[address]);
        return emit_sum(d, scalar(registers[ir::kBase]), instruction.address.offset);
      case Opcode::load_word:
        if (instruction.bytes == 4) return as_.movsxd(d, as_.dword[address]);
        return as_.mov(d, as_.qword[address]);
      default:
        if (registers[ir::kResult] == registers[ir::kA]) return as_.add(d, as_.qword[address]);
        as_.mov(d, as_.qword[address]);
        return as_.add(d, scalar(registers[ir::kA]));
    }
  }

  void emit_sum(const Reg64& d, const Reg64& a, std::int64_t offset) {
    if (d == a) {
      if (offset != 0) as_.add(d, static_cast<std::uint32_t>(offset));
    } else if (offset == 0) {
      as_.mov(d, a);
    } else {
      as_.lea(d, as_.ptr[a + static_cast<std::size_t>(offset)]);
    }
  }

  void emit_spread(int n) {
    const auto& registers = allocation_.placements[n].registers;
    const Xmm d = as_.vector(registers[ir::kResult]);
    const Xmm low = first_bytes(d, 16);
    as_.vmovq(low, scalar(registers[ir::kA]));
    size_of(function_.code[n].type) == 4 ? as_.vpbroadcastd(d, low) : as_.vpbroadcastq(d, low);
  }

  void emit_vector(int n) {
    const ir::Instruction& instruction = function_.code[n];
    const ir::Placement& placement = allocation_.placements[n];
    std::uint32_t named = 0;
    const auto vector_in = [&](ir::Role role) -> const Xmm& {
      static constexpr Xmm kUnused;
      const int reg = placement.registers[role];
      if (reg < 0) return kUnused;
      named |= 1U << reg;
      return as_.vector(reg);
    };
    const Operation op{instruction,       vector_in(ir::kResult), vector_in(ir::kA),
                       vector_in(ir::kB), vector_in(ir::kC),      address_of(n)};
    as_.begin_operation(placement.spare_vectors, named);
    emit_operation(op);
    as_.end_operation();
  }

  void emit_operation(const Operation& op) {
    const ir::Instruction& instruction = op.instruction;
    const std::span data(function_.data);
    if (ir::is_arithmetic(instruction.opcode)) return emit_arithmetic(as_, op, data);
    if (instruction.opcode < Opcode::zero) return emit_memory_access(as_, op);
    switch (instruction.opcode) {
      case Opcode::zero:
        return as_.clear(op.d);
      case Opcode::constant:
        return as_.vmovaps(op.d,
                           as_.constant(data.subspan(instruction.immediate, as_.vector_bytes())));
      case Opcode::copy:
        return as_.copy(op.d, op.a);
      case Opcode::shuffle:
        return emit_shuffle(as_, op, data);
      case Opcode::convert:
        return emit_convert(as_, op);
      default:
        return emit_unary(as_, op, data);
    }
  }

  const ir::Function& function_;
  std::vector<ir::Nesting> nesting_;
  ir::Allocation allocation_;
  Assembler as_;
  std::vector<Block> blocks_;  // those now open
};

}  // namespace

CodeImage lower(const ir::Function& function, bool has_vnni) {
  return Lowering(function, has_vnni).run();
}

}  // namespace einsmith::cpu::x86
