#include "cpu/ir/blocks.h"

#include "cpu/ir/operands.h"

namespace einsmith::cpu::ir {

std::vector<Nesting> find_nesting(const Function& function) {
  std::vector<Nesting> nesting(function.code.size());
  std::vector<int> open;
  int latest_loop = -1;
  double frequency = 1;
  for (int n = 0; n < std::ssize(function.code); ++n) {
    const Opcode opcode = function.code[n].opcode;
    if (opcode == Opcode::loop) {
      latest_loop = n;
      frequency *= kLoopFrequency;
    }
    nesting[n].frequency = frequency;
    if (opcode == Opcode::if_nonzero && function.code[n].immediate == 1) frequency /= kRarity;
    if (opens_block(opcode)) open.push_back(n);
    if (!closes_block(opcode)) continue;
    const int start = open.back();
    open.pop_back();
    nesting[start].partner = n;
    nesting[n].partner = start;
    frequency = nesting[start].frequency / (opcode == Opcode::end_loop ? kLoopFrequency : 1);
    if (start == latest_loop) {
      for (int inside = start; inside <= n; ++inside) nesting[inside].innermost = true;
    }
  }
  return nesting;
}

}  // namespace einsmith::cpu::ir
