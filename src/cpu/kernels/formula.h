#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/expression.h"
#include "planner/summation.h"

namespace einsmith::cpu {

/// Operands are numbered: the inputs first, and the output always here.
inline constexpr int kOutput = 7;
inline constexpr int kOperands = 8;

/// The numbers of some operands, without a visit to the heap.
class OperandList {
 public:
  void add(int operand) { operands_[size_++] = static_cast<std::uint8_t>(operand); }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::uint8_t* begin() const { return operands_.data(); }
  [[nodiscard]] const std::uint8_t* end() const { return operands_.data() + size_; }

 private:
  std::array<std::uint8_t, kOperands> operands_ = {};
  int size_ = 0;
};

struct Input {
  static constexpr int kCombined = -1;
  static constexpr int kIdle = -2;  // another kernel of the same step reads it

  DType dtype = DType::f64;
  /// Of its element and then its auxiliary inputs'. An auxiliary input has none.
  core::Expression read;
  /// The operand whose expression it is read by, or one of the constants above.
  int host = kCombined;
  bool is_position = false;      // as in `planner::Access`
  bool is_constant = false;      // it varies in no loop
  std::int64_t ahead_bytes = 0;  // if not 0, each load asks for the line this far on
  bool is_output = false;        // it may be the output's own memory
  /// If it is 0 or 1, a further input that `combine` takes varies only where that one does, and so
  /// can stand beside it in a micro-tile.
  int side = -1;
  std::int64_t lag_bytes = 0;  // as in `planner::Access`
  /// If the input is displaced, as `planner::Access` says: the auxiliary input that has its
  /// displacements. The two `ahead_bytes` then lead to the same row.
  int displaced_by = -1;
  bool is_displacement = false;
  /// Whether an auxiliary input varies in a loop in which it does not, as a nibble's position does.
  /// A buffer has room for such a loop only if that is reduced.
  bool is_unpacked = false;
  bool fits_buffer = true;

  [[nodiscard]] bool is_displaced() const { return displaced_by >= 0; }

  bool operator==(const Input&) const = default;
};

/// What is asked of a formula for each new shape, found once.
struct FormulaSummary {
  OperandList operands;
  int combined_inputs = 0;
  std::array<std::uint8_t, kOperands> element_bytes = {};
  std::array<bool, kOperands> is_position = {};
  bool keeps_order = false;
  int lanes_in_line = 0;  // `Formula::lanes` for a vector as wide as a cache line
  double term_instructions = 0;
  double write_instructions = 0;
};

/// What a kernel computes: `write(reduce(combine(read(input 0), ...)))`.
struct Formula {
  std::vector<Input> inputs;
  core::Expression combine;  // its argument n is input n
  std::optional<core::Op> reduction;
  core::Expression write;  // of the result and then the output's auxiliary inputs
  /// Whether each sum must add its terms one by one, in the order of the problem's loops.
  bool keeps_order = false;
  /// Whether the output is also an input, so that no element may be computed twice.
  bool is_in_place = false;
  planner::Summation summation = planner::Summation::plain;
  /// Whether the inputs are the parts of states, which are merged. `combine` then gives only a
  /// dtype.
  bool merges_states = false;
  /// If not 0, the output gets the state unfinished, with its parts this many bytes apart.
  std::int64_t state_pitch = 0;

  [[nodiscard]] bool has(int operand) const {
    return operand == kOutput ||
           (operand < std::ssize(inputs) && inputs[operand].host != Input::kIdle);
  }
  /// The inputs that it reads, and with `operands` the output after them.
  [[nodiscard]] OperandList read_inputs() const;
  [[nodiscard]] OperandList operands() const;
  /// The auxiliary inputs of an operand, or with `Input::kCombined` the inputs that `combine`
  /// takes.
  [[nodiscard]] OperandList hosted_by(int host) const;

  [[nodiscard]] DType compute_type() const { return combine.dtype(); }

  /// An operand's `read` or `write`.
  [[nodiscard]] const core::Expression& expression(int operand) const {
    return operand == kOutput ? write : inputs[operand].read;
  }

  /// The size of an operand's elements in memory, and in a buffer that packs it.
  [[nodiscard]] int element_bytes(int operand) const;
  [[nodiscard]] int packed_bytes(int operand) const;

  /// Whether an operand's elements in memory are those that a buffer would hold.
  [[nodiscard]] bool is_plain(int operand) const;

  /// Whether it combines inputs 0 and 1, and no others but those on their sides, all of the compute
  /// type.
  [[nodiscard]] bool is_pairwise() const;

  [[nodiscard]] bool unpacks() const { return std::ranges::any_of(inputs, &Input::is_unpacked); }

  /// Input 0 or 1, and the others on its side.
  [[nodiscard]] OperandList on_side(int side) const;
  /// Whether it sums products that multiply-add or dot instructions take. A term
  /// may have several, as in `a * b - c * d`.
  [[nodiscard]] bool is_multiply_add() const;

  /// A sum of one complex product takes two: one by each part of input 0.
  [[nodiscard]] int registers_per_sum() const;

  /// If it is made of multiply-adds: whether a term has more than one product.
  [[nodiscard]] bool has_several_products() const { return combine.nodes.size() > 3; }
  [[nodiscard]] bool is_compensated() const { return summation == planner::Summation::compensated; }
  [[nodiscard]] bool multiplies_lanes() const {
    return combine.nodes.back().op == core::Op::lane_product;
  }

  [[nodiscard]] int state_parts() const {
    return reduction ? core::count_state_parts(*reduction, compute_type()) : 1;
  }
  /// Whether its reduction keeps more than a total.
  [[nodiscard]] bool has_state() const { return state_parts() > 1; }

  /// Whether input 0 gives each term's position, as in an `argmax`. Those must rise in each lane.
  [[nodiscard]] bool takes_positions() const {
    return reduction && core::finds_position(*reduction) && !merges_states;
  }

  /// Whether its terms are products of any two real floats, such as squares of differences.
  [[nodiscard]] bool sums_real_products() const;

  /// How many elements go through it at once: as many as a vector holds of its widest value.
  [[nodiscard]] int lanes(int vector_bytes) const;
  /// The same for `write`. All reductions but register tiles of floats write wider values in
  /// pieces.
  [[nodiscard]] int written_lanes(int vector_bytes) const;

  /// Roughly how many instructions a vector of terms takes: to combine and reduce, and to read too.
  [[nodiscard]] double combining_instructions() const;
  [[nodiscard]] double term_instructions() const;

  [[nodiscard]] FormulaSummary summary() const;

  /// The same function, with inputs 0 and 1 exchanged.
  [[nodiscard]] Formula swapped() const;

  /// The copy that takes an operand through its expression: an input to its buffer, or the output
  /// from its own. The source is input 0, and auxiliary inputs keep their numbers.
  [[nodiscard]] Formula copy_of(int operand) const;

  /// Leaves an operand's expression and auxiliary inputs to `copy_of`.
  void pack(int operand);

  /// The same reduction and `write`, of states whose parts are the inputs.
  [[nodiscard]] Formula merging_states() const;

  /// Makes every input idle, but for the output's auxiliary inputs. The caller must replace
  /// `combine`.
  void drop_terms();

  bool operator==(const Formula&) const = default;
};

}  // namespace einsmith::cpu
