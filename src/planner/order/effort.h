#pragma once

#include "runtime/interrupt.h"

namespace einsmith::planner::order {

/// Counts a search's work, in units that take about a nanosecond each. No clock is read, so the
/// same input always gets the same order.
class Effort {
 public:
  /// Throws if the caller has asked to stop.
  void spend(double units) {
    spent_ += units;
    if (spent_ > next_poll_) poll();
  }

  [[nodiscard]] double spent() const { return spent_; }

 private:
  static constexpr double kBetweenPolls = 1e6;

  void poll() {
    next_poll_ = spent_ + kBetweenPolls;
    runtime::check_interrupt();
  }

  double spent_ = 0;
  double next_poll_ = kBetweenPolls;
};

}  // namespace einsmith::planner::order
