#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ostream>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/target.h"

namespace einsmith::testing {

/// An x86-64 instruction in Intel syntax, such as "vmovups" with "zmm0{k1}{z},ZMMWORD PTR [rdi]".
struct MachineInstruction {
  std::uint64_t address = 0;  // from the start of the kernel
  std::string mnemonic;
  std::string operands;

  [[nodiscard]] bool mentions(std::string_view text) const {
    return operands.find(text) != std::string::npos;
  }
  [[nodiscard]] bool is_valid() const {
    return !mnemonic.starts_with('.') && (mnemonic + operands).find("bad)") == std::string::npos &&
           !mentions("bad}");
  }
  [[nodiscard]] bool is_masked() const { return mentions("{k"); }
  /// True of spills and their reloads, but not of the pushes and pops that save registers.
  [[nodiscard]] bool touches_stack() const { return mentions("[rsp"); }

  friend std::ostream& operator<<(std::ostream& out, const MachineInstruction& instruction) {
    return out << '\n' << instruction.mnemonic << ' ' << instruction.operands;
  }
};

using Listing = std::vector<MachineInstruction>;

/// What objdump prints for `code`. Throws if it cannot be run.
inline std::string run_objdump(std::span<const std::uint8_t> code) {
  const char* folder = std::getenv("TMPDIR");
  std::string path = std::string(folder != nullptr ? folder : "/tmp") + "/einsmith-code-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0) throw std::runtime_error("cannot create " + path);
  unlink(path.c_str());  // objdump inherits the open file
  const bool written = write(file, code.data(), code.size()) == std::ssize(code);
  const std::string command =
      "objdump -D -z -b binary -m i386:x86-64 -M intel --no-show-raw-insn /dev/fd/" +
      std::to_string(file);
  FILE* pipe = written ? popen(command.c_str(), "r") : nullptr;
  std::string text;
  std::array<char, 4096> buffer{};
  while (pipe != nullptr && std::fgets(buffer.data(), buffer.size(), pipe) != nullptr) {
    text += buffer.data();
  }
  const bool succeeded = pipe != nullptr && pclose(pipe) == 0;
  close(file);
  if (!succeeded) throw std::runtime_error("failed: " + command + " (is binutils installed?)");
  return text;
}

/// Throws if there is no code, so that a test cannot pass on an empty listing.
inline Listing disassemble(std::span<const std::uint8_t> code) {
  if (code.empty()) throw std::runtime_error("there is no machine code to disassemble");
  Listing listing;
  std::istringstream lines(run_objdump(code));
  for (std::string line; std::getline(lines, line);) {
    if (line.find(":\t") == std::string::npos) continue;
    std::istringstream fields(line.substr(0, line.find(" #")));
    MachineInstruction& instruction = listing.emplace_back();
    char colon = 0;
    fields >> std::hex >> instruction.address >> colon >> instruction.mnemonic >> std::ws;
    if (instruction.mnemonic == "{vex}") fields >> instruction.mnemonic >> std::ws;
    std::getline(fields, instruction.operands);
    instruction.operands.erase(instruction.operands.find_last_not_of(' ') + 1);
  }
  if (listing.empty()) throw std::runtime_error("objdump listed no instruction");
  return listing;
}

inline Listing disassemble(const cpu::Kernel& kernel) { return disassemble(kernel.machine_code()); }

/// The loops that hold no other loop, each from its head to its backward jump.
inline std::vector<Listing> innermost_loops(const Listing& listing) {
  std::vector<Listing> loops;
  auto after_latest_loop = listing.begin();
  for (auto jump = listing.begin(); jump != listing.end(); ++jump) {
    if (!jump->mnemonic.starts_with('j')) continue;
    const std::uint64_t destination = std::stoull(jump->operands, nullptr, 16);
    if (destination > jump->address) continue;
    const auto head =
        std::ranges::lower_bound(listing, destination, {}, &MachineInstruction::address);
    if (head >= after_latest_loop) loops.emplace_back(head, jump + 1);
    after_latest_loop = jump + 1;
  }
  return loops;
}

/// How many of the instructions have a mnemonic that starts with `prefix`.
inline int count_mnemonics(const Listing& listing, std::string_view prefix) {
  return static_cast<int>(std::ranges::count_if(
      listing, [&](const auto& instruction) { return instruction.mnemonic.starts_with(prefix); }));
}

}  // namespace einsmith::testing
