#pragma once

#include <vector>

#include "cpu/ir/function.h"

namespace einsmith::cpu::ir {

/// Where an instruction stands among the blocks. A loop's two ends count as inside it.
struct Nesting {
  int partner = -1;        // for either end of a block, the other end
  bool innermost = false;  // whether it is in a loop that has no other loop in it
  double frequency = 1;    // a guess at how often it runs, from the number of loops around it
};

/// How much more often a loop's body is taken to run than the code around it.
inline constexpr double kLoopFrequency = 8;

/// How much less often a block runs that is marked as rare.
inline constexpr double kRarity = 64;

/// One entry for each instruction.
std::vector<Nesting> find_nesting(const Function& function);

}  // namespace einsmith::cpu::ir
