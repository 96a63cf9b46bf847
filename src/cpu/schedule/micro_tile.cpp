#include "cpu/schedule/micro_tile.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/dtype_traits.h"
#include "cpu/costs.h"
#include "cpu/schedule/loop_list.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// More rows than this gain nothing, and in place they would outnumber a cache's ways.
constexpr int kMostRows = 14;

/// Micro-tiles of one size, and how many there are.
struct Piece {
  double size;
  double count;
};

std::array<Piece, 2> pieces(std::int64_t extent, int microtile) {
  const std::int64_t whole = extent / microtile;
  const std::int64_t rest = extent - whole * microtile;
  return {{{static_cast<double>(microtile), static_cast<double>(whole)},
           {static_cast<double>(rest), rest > 0 ? 1.0 : 0.0}}};
}

/// The size of the fewest and most even micro-tiles of at most `most`.
int even_microtile(std::int64_t extent, int most) {
  return static_cast<int>(divide_up(extent, divide_up(extent, most)));
}

}  // namespace

MicroTiler::MicroTiler(const Formula& formula, const Target& target, bool both_in_lanes,
                       bool whole_lines, bool rows_alias)
    : costs_(*target.costs),
      lanes_(formula.lanes(target.vector_bytes)),
      widest_(target.microtile_vectors),
      narrowest_(whole_lines ? tuning::kLineBytes / target.vector_bytes : 1),
      most_rows_(rows_alias ? tuning::kCacheWays : kMostRows),
      registers_(target.vector_registers - 1),
      parts_(core::is_complex(formula.compute_type()) && formula.is_multiply_add() ? 2 : 1),
      row_inputs_(formula.on_side(0).size()),
      run_inputs_(formula.on_side(1).size()),
      registers_per_sum_(
          formula.is_compensated() && formula.keeps_order ? 2 : formula.registers_per_sum()),
      registers_per_vector_(run_inputs_),
      sum_cycles_(formula.combining_instructions() * tuning::kMultiplyAddCycles),
      load_cycles_(formula.is_multiply_add() ? 0 : costs_.instruction_cycles),
      both_in_lanes_(both_in_lanes) {
  if (parts_ == 2) registers_ -= 1;
  if (both_in_lanes) registers_ -= parts_ == 2 ? 3 * narrowest_ - 2 : narrowest_ - 1;
  // A term of several products has registers of its own, and a complex one each vector times i.
  if (row_inputs_ + run_inputs_ > 2) registers_ -= parts_ * (row_inputs_ - 1) + 2;
  if (formula.has_several_products()) registers_per_vector_ *= parts_;
  if (formula.multiplies_lanes() && formula.compute_type() == DType::i32 &&
      !target.dot_instructions.of_mixed_bytes && !target.dot_instructions.of_signed_bytes) {
    registers_ -= 1;  // for the product, which is then added
  }
  if (!formula.is_multiply_add()) {
    const bool is_real = core::is_float(formula.compute_type());
    registers_ -= is_real ? tuning::kFloatTemporaries : tuning::kIntegerTemporaries;
    sum_cycles_ = formula.combining_instructions() * costs_.instruction_cycles;
    if (!is_real || !formula.reduction)
      sum_cycles_ = std::max(sum_cycles_, tuning::kIntegerTermCycles);
  }
}

void MicroTiler::measure(const Plane& plane, MicroTile& microtile) const {
  const std::int64_t run = divide_up(plane.run, lanes_);
  // A micro-tile that spans two loops in one direction takes the inner one whole.
  std::array<Piece, 2> across = pieces(run, microtile.vectors);
  double repeats = static_cast<double>(plane.columns);
  if (microtile.columns > 1) {
    across = pieces(plane.columns, microtile.columns);
    for (Piece& piece : across) piece.size *= microtile.vectors;
    repeats = static_cast<double>(divide_up(run, microtile.vectors));
  }
  std::array<Piece, 2> down = pieces(plane.rows, microtile.rows);
  if (microtile.outer_rows > 1) {
    down = pieces(plane.outer_rows, microtile.outer_rows);
    for (Piece& piece : down) piece.size *= microtile.rows;
  } else {
    repeats *= static_cast<double>(plane.outer_rows);
  }

  for (const Piece& width : across) {
    for (const Piece& height : down) {
      const double count = width.count * height.count * repeats;
      const double sums = width.size * height.size;
      const double loads = (width.size * run_inputs_ + height.size * row_inputs_ * parts_) *
                           costs_.sustained_load_cycles;

      microtile.term_cycles +=
          count * (std::max({sums * sum_cycles_ + (width.size + height.size) * load_cycles_, loads,
                             tuning::kMultiplyAddLatency + 0.3}) +
                   width.size * costs_.hidden_vector_cycles +
                   height.size * parts_ * costs_.hidden_scalar_cycles);
      microtile.microtiles += count;
      microtile.sums += count * sums;
    }
  }
}

MicroTile MicroTiler::choose(const Plane& plane) const {
  const std::int64_t run = divide_up(plane.run, lanes_);
  MicroTile best;
  const auto consider = [&](int vectors, int columns) {
    const int width = vectors * columns;
    const int most = std::min(
        width < 3 ? most_rows_ : std::min(most_rows_, tuning::kCacheWays),
        std::max((registers_ - width * registers_per_vector_) / (width * registers_per_sum_),
                 width == 1 ? 1 : 0));
    if (most < 1) return;
    MicroTile microtile = {vectors, columns, even_microtile(plane.rows, most)};
    if (microtile.rows == plane.rows)
      microtile.outer_rows = even_microtile(plane.outer_rows, most / microtile.rows);
    measure(plane, microtile);
    if (best.microtiles == 0 || microtile.term_cycles < best.term_cycles) best = microtile;
  };
  // With few rows, only a wide micro-tile keeps enough sums in flight.
  const bool has_few_rows = plane.rows * plane.outer_rows < 4;
  const int widest = has_few_rows ? 2 * widest_ : widest_;
  consider(1, 1);
  if (narrowest_ > 1 && narrowest_ <= run)
    best.term_cycles = std::numeric_limits<double>::infinity();
  for (int vectors = narrowest_;
       vectors <= (both_in_lanes_ ? narrowest_ : widest) && vectors <= run; vectors += narrowest_) {
    consider(vectors, 1);
    if (vectors < run && !both_in_lanes_) continue;
    const int most = both_in_lanes_ ? 6 : widest / vectors;
    for (int columns = 2; columns <= most && columns <= plane.columns; ++columns) {
      consider(vectors, columns);
    }
  }
  return best;
}

}  // namespace einsmith::cpu
