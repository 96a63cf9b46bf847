#pragma once

// Tells from a sum's strides and expressions that one triangle of its output is enough: because the
// other is its mirror image, or because a bound discards the sums there.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/expression.h"
#include "planner/step.h"

namespace einsmith::planner {

/// A step that sums, with its prologues, its term and its epilogue in one expression.
struct FlatSum {
  static constexpr int kOutput = kMostInputs;

  struct Loop {
    std::int64_t extent = 1;
    std::array<std::int64_t, kMostInputs + 1> strides = {};
    bool is_reduced = false;
  };
  struct Input {
    DType dtype = DType::f64;
    bool is_position = false;
    int node = -1;  // its value, as far as it has been read; -1 if it is not used

    [[nodiscard]] bool is_like(const Input& other) const {
      return dtype == other.dtype && is_position == other.is_position;
    }
  };

  // These build it, in this order.
  void add_input(int input, DType dtype, bool is_position);
  void add_read(int input, const core::Expression& read, const std::vector<int>& auxiliaries);
  void add_sum(const core::Expression& combine);
  void add_write(const core::Expression& write, const std::vector<int>& auxiliaries);

  std::vector<Loop> loops;
  std::array<Input, kMostInputs> inputs;
  core::Expression expression;
  int term = -1;
  int sum = -1;  // stands as the term plus itself
  int value = -1;
};

/// The sums of a step that are needed: those whose *depth* is 0 or more.
struct Triangle {
  /// What must hold when the step runs: each input is at the address of its partner.
  struct Pairing {
    std::array<int, kMostInputs> partners = {0, 1, 2, 3, 4, 5, 6};
    bool conjugates = false;  // the mirror image
  };
  /// A label of the rows and its like among the columns, with their strides in the output.
  struct Digit {
    std::int64_t extent;
    std::int64_t row_stride;
    std::int64_t column_stride;
  };

  std::vector<std::int64_t> slopes;  // for each loop, how the depth grows along it
  std::int64_t depth = 0;            // of the first element
  double share = 1;                  // about how much of all sums that leaves
  std::vector<Pairing> pairings;     // any one will do
  /// The least significant first. None for a bound, where nothing is mirrored.
  std::vector<Digit> digits;

  [[nodiscard]] bool is_mirrored() const { return !digits.empty(); }
};

/// A first look, which needs no expressions.
bool is_worth_a_triangle(double outputs, double terms, DType compute_type);

/// None where it would not gain. The answer does not depend on the order of the loops or of the two
/// factors, so all schedules of a step give the same bits.
std::optional<Triangle> find_triangle(const FlatSum& sum);

}  // namespace einsmith::planner
