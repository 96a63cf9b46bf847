#include "neon_target.h"

#include <aarch64/simulator-aarch64.h>

#include <memory>
#include <stdexcept>
#include <utility>

#include "cpu/arm/compile.h"

namespace einsmith::testing {
namespace {

using vixl::aarch64::Simulator;

class SimulatedKernel final : public cpu::Kernel {
 public:
  explicit SimulatedKernel(cpu::CodeImage image) : image_(std::move(image)) {}

  [[nodiscard]] std::span<const std::uint8_t> machine_code() const override {
    return std::span(image_.bytes).subspan(image_.entry);
  }

 private:
  void interpret(const std::int64_t* arguments) const override {
    thread_local vixl::aarch64::Decoder decoder;
    thread_local Simulator simulator(&decoder, stderr, vixl::aarch64::SimStack(1 << 20).Allocate());
    constexpr std::int64_t kMark = 0x0123456789abcd00;
    for (int reg = 18; reg < 30; ++reg) simulator.WriteXRegister(reg, kMark + reg);
    for (int reg = 8; reg < 16; ++reg) simulator.WriteDRegisterBits(reg, kMark + reg);
    const auto stack_pointer = [] {
      return simulator.ReadXRegister(31, vixl::aarch64::Reg31IsStackPointer);
    };
    const std::int64_t stack_before = stack_pointer();

    simulator.WriteXRegister(0, reinterpret_cast<std::int64_t>(arguments));
    simulator.RunFrom(reinterpret_cast<const vixl::aarch64::Instruction*>(machine_code().data()));

    bool is_preserved = stack_pointer() == stack_before;
    for (int reg = 18; reg < 30; ++reg) is_preserved &= simulator.ReadXRegister(reg) == kMark + reg;
    for (int reg = 8; reg < 16; ++reg)
      is_preserved &= simulator.ReadDRegisterBits(reg) == std::uint64_t{kMark} + reg;
    if (!is_preserved) throw std::logic_error("a kernel changed a register that it must preserve");
  }

  cpu::CodeImage image_;
};

}  // namespace

const cpu::Target& simulated_neon() {
  static const cpu::Target target = [] {
    cpu::Target neon = *cpu::find_target("neon");
    neon.name = "simulated_neon";
    // NOLINTNEXTLINE(performance-unnecessary-value-param): the type of `Target::compile`
    neon.compile = [](cpu::ir::Function function) -> std::shared_ptr<const cpu::Kernel> {
      return std::make_shared<SimulatedKernel>(cpu::arm::lower(function).value());
    };
    return neon;
  }();
  return target;
}

}  // namespace einsmith::testing
