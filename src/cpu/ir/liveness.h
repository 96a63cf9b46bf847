#pragma once

#include <span>
#include <vector>

#include "cpu/ir/blocks.h"
#include "cpu/ir/function.h"
#include "cpu/ir/operands.h"

namespace einsmith::cpu::ir {

/// Each instruction reads at one point in time and writes at the next, so that its result can take
/// the register of an operand that dies.
constexpr int read_point(int instruction) { return 2 * instruction; }
constexpr int write_point(int instruction) { return 2 * instruction + 1; }

/// Values are the virtual registers of both banks under one numbering, scalars first.
inline int value_of(const Function& function, Bank bank, int id) {
  return bank == kScalars ? id : function.scalars + id;
}

/// The points between which a value must be kept, both included.
struct Interval {
  int start = -1;
  int end = -1;
  double spill_cost = 0;  // of living on the stack, apart from its visits
};

/// The use, in an innermost loop, of a value that was assigned before it. A value that lives on the
/// stack can still spend a visit in a register.
struct Visit {
  int value = 0;
  int loop = 0;  // the instruction that opens it
  bool written = false;
  double spill_cost = 0;
};

struct Liveness {
  std::vector<Interval> intervals;  // by value
  std::vector<Visit> visits;        // in the order of their loops
  /// The values whose interval starts at a loop and not at an assignment, in the order of starts.
  std::vector<int> carried;
};

Liveness find_liveness(const Function& function, std::span<const Nesting> nesting);

}  // namespace einsmith::cpu::ir
