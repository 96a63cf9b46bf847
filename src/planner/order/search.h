#pragma once

#include <cstdint>

#include "planner/order/forest.h"

namespace einsmith::planner::order {

enum class Diligence : std::uint8_t {
  quick,     // a few microseconds for each operand
  scaled,    // a tenth of the time that the contraction will take
  thorough,  // up to seconds, whatever the contraction costs
  exact,     // the best there is if the operands are few enough, and else thorough
};

/// Joins three or more leaves into one tree. Throws if every order that it tries is hopeless.
Forest search(const Forest& leaves, const Objective& objective, Diligence diligence,
              const OrderGoal& goal);

/// A tree no worse than this one.
Forest improve(Forest tree, const Objective& objective, const OrderGoal& goal);

[[noreturn]] void refuse_hopeless();

}  // namespace einsmith::planner::order
