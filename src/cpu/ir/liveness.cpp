#include "cpu/ir/liveness.h"

#include <algorithm>
#include <utility>

namespace einsmith::cpu::ir {
namespace {

class Analysis {
 public:
  Analysis(const Function& function, std::span<const Nesting> nesting)
      : function_(function), nesting_(nesting), origins_(function.scalars + function.vectors) {
    liveness_.intervals.resize(origins_.size());
  }

  Liveness run() && {
    for (int n = 0; n < std::ssize(function_.code); ++n) {
      const Instruction& instruction = function_.code[n];
      const Opcode opcode = instruction.opcode;
      if (opcode == Opcode::loop) loops_.push_back(n);
      const auto ids = operands_of(instruction);
      for (int role = kRoles - 1; role >= 0; --role) {
        if (ids[role] < 0) continue;
        mention(value_of(function_, bank_of(opcode, role), ids[role]), n, is_written(opcode, role));
      }
      if (opens_block(opcode)) block_ends_.push_back(nesting_[n].partner);
      if (closes_block(opcode)) block_ends_.pop_back();
      if (opcode == Opcode::end_loop) loops_.pop_back();
    }
    std::ranges::sort(liveness_.carried, {}, [&](int value) {
      return std::pair(liveness_.intervals[value].start, value);
    });
    return std::move(liveness_);
  }

 private:
  /// Where a value is first named.
  struct Origin {
    int instruction = -1;
    int block_end = 0;    // up to here, that assignment is sure to have run
    int outer_loop = -1;  // the outermost loop around it, until the value is carried around that
    int latest_visit = -1;
  };

  void mention(int value, int n, bool written) {
    Interval& interval = liveness_.intervals[value];
    Origin& origin = origins_[value];
    const int point = written ? write_point(n) : read_point(n);
    if (origin.instruction < 0) {
      interval.start = point;
      origin.instruction = n;
      if (written) origin.block_end = block_ends_.back();
      if (!loops_.empty()) origin.outer_loop = loops_.front();
    }
    interval.end = std::max(interval.end, point);

    // Outside the block that assigned it, the value may stem from any earlier round of any loop.
    if (n > origin.block_end && origin.outer_loop >= 0) {
      interval.start = read_point(origin.outer_loop);
      keep_through(interval, std::exchange(origin.outer_loop, -1));
      liveness_.carried.push_back(value);
    }

    const bool enters_loop = !loops_.empty() && loops_.back() >= origin.instruction;
    if (enters_loop) keep_through(interval, *std::ranges::lower_bound(loops_, origin.instruction));

    if (enters_loop && nesting_[n].innermost) {
      Visit& visit = current_visit(value, n);
      visit.written |= written;
      visit.spill_cost += nesting_[n].frequency;
    } else {
      interval.spill_cost += nesting_[n].frequency;
    }
  }

  void keep_through(Interval& interval, int loop) const {
    interval.end = std::max(interval.end, write_point(nesting_[loop].partner));
  }

  Visit& current_visit(int value, int n) {
    int& latest = origins_[value].latest_visit;
    if (latest < 0 || liveness_.visits[latest].loop != loops_.back()) {
      latest = static_cast<int>(liveness_.visits.size());
      liveness_.visits.push_back({.value = value, .loop = loops_.back()});
      liveness_.intervals[value].spill_cost += nesting_[n].frequency / kLoopFrequency;
    }
    return liveness_.visits[latest];
  }

  const Function& function_;
  std::span<const Nesting> nesting_;
  std::vector<Origin> origins_;
  std::vector<int> loops_;  // those now open, outermost first
  std::vector<int> block_ends_{static_cast<int>(function_.code.size())};
  Liveness liveness_;
};

}  // namespace

Liveness find_liveness(const Function& function, std::span<const Nesting> nesting) {
  return Analysis(function, nesting).run();
}

}  // namespace einsmith::cpu::ir
