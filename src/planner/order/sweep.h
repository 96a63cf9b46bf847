#pragma once

#include <vector>

#include "planner/order/effort.h"
#include "planner/order/forest.h"
#include "planner/order/random.h"

namespace einsmith::planner::order {

/// Orders in which one tensor takes in all the others, each time the neighbour that makes it grow
/// least. On lattices and random graphs they are far better than greedy ones, whose many large
/// pieces must meet in the end. A trial builds no tensor, so it is cheap.
class Sweeper {
 public:
  /// The forest must outlive the sweeper.
  explicit Sweeper(const Forest& start);

  struct Sweep {
    std::vector<int> sequence;  // of positions among the roots
    double work = 0;            // `kHopeless` if it was cut short
  };

  /// Stops once the work reaches `max_work`.
  Sweep run(double max_work, Random& random, Effort& effort);

  /// The forest as one tree.
  [[nodiscard]] Forest build(const Sweep& sweep) const;

 private:
  struct Bond {
    int first_holder = 0;  // in `holders_`
    int holders = 0;
    int waiting = 0;  // holders that are not yet taken in
    float log_extent = 0;
    bool is_output = false;
  };
  struct Member {
    float growth = 0;  // the logarithm of the factor by which it would grow the tensor
    bool is_taken = false;
  };
  struct Offer {
    float priority;
    int member;
  };

  const Forest& start_;
  std::vector<int> roots_;
  std::vector<int> holders_;
  std::vector<Bond> bonds_;
  std::vector<Member> members_;
  std::vector<Offer> offers_;  // a heap; some are out of date
  int last_taken_ = 0;
};

}  // namespace einsmith::planner::order
