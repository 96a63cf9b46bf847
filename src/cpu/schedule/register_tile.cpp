#include "cpu/schedule/register_tile.h"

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

/// Tiles of one size, and how many there are.
struct Piece {
  double size;
  double count;
};

std::array<Piece, 2> pieces(std::int64_t extent, int tile) {
  const std::int64_t whole = extent / tile;
  const std::int64_t rest = extent - whole * tile;
  return {{{static_cast<double>(tile), static_cast<double>(whole)},
           {static_cast<double>(rest), rest > 0 ? 1.0 : 0.0}}};
}

/// The size of the fewest and most even tiles of at most `most`.
int even_tile(std::int64_t extent, int most) {
  return static_cast<int>(divide_up(extent, divide_up(extent, most)));
}

}  // namespace

RegisterTiler::RegisterTiler(const Formula& formula, const Target& target, bool both_in_lanes,
                             bool whole_lines, bool rows_alias)
    : costs_(*target.costs),
      lanes_(formula.lanes(target.vector_bytes)),
      widest_(target.tile_vectors),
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
  if (!formula.is_multiply_add()) {
    const bool is_real = core::is_float(formula.compute_type());
    registers_ -= is_real ? tuning::kFloatTemporaries : tuning::kIntegerTemporaries;
    sum_cycles_ = formula.combining_instructions() * costs_.instruction_cycles;
    if (!is_real || !formula.reduction)
      sum_cycles_ = std::max(sum_cycles_, tuning::kIntegerTermCycles);
  }
}

void RegisterTiler::measure(const Plane& plane, RegisterTile& tile) const {
  const std::int64_t run = divide_up(plane.run, lanes_);
  // A tile that spans two loops in one direction takes the inner one whole.
  std::array<Piece, 2> across = pieces(run, tile.vectors);
  double repeats = static_cast<double>(plane.columns);
  if (tile.columns > 1) {
    across = pieces(plane.columns, tile.columns);
    for (Piece& piece : across) piece.size *= tile.vectors;
    repeats = static_cast<double>(divide_up(run, tile.vectors));
  }
  std::array<Piece, 2> down = pieces(plane.rows, tile.rows);
  if (tile.outer_rows > 1) {
    down = pieces(plane.outer_rows, tile.outer_rows);
    for (Piece& piece : down) piece.size *= tile.rows;
  } else {
    repeats *= static_cast<double>(plane.outer_rows);
  }

  for (const Piece& width : across) {
    for (const Piece& height : down) {
      const double count = width.count * height.count * repeats;
      const double sums = width.size * height.size;
      const double loads = (width.size * run_inputs_ + height.size * row_inputs_ * parts_) *
                           costs_.sustained_load_cycles;

      tile.term_cycles +=
          count * (std::max({sums * sum_cycles_ + (width.size + height.size) * load_cycles_, loads,
                             tuning::kMultiplyAddLatency + 0.3}) +
                   width.size * costs_.hidden_vector_cycles +
                   height.size * parts_ * costs_.hidden_scalar_cycles);
      tile.tiles += count;
      tile.sums += count * sums;
    }
  }
}

RegisterTile RegisterTiler::choose(const Plane& plane) const {
  const std::int64_t run = divide_up(plane.run, lanes_);
  RegisterTile best;
  const auto consider = [&](int vectors, int columns) {
    const int width = vectors * columns;
    const int most = std::min(
        width < 3 ? most_rows_ : std::min(most_rows_, tuning::kCacheWays),
        std::max((registers_ - width * registers_per_vector_) / (width * registers_per_sum_),
                 width == 1 ? 1 : 0));
    if (most < 1) return;
    RegisterTile tile = {vectors, columns, even_tile(plane.rows, most)};
    if (tile.rows == plane.rows) tile.outer_rows = even_tile(plane.outer_rows, most / tile.rows);
    measure(plane, tile);
    if (best.tiles == 0 || tile.term_cycles < best.term_cycles) best = tile;
  };
  // With few rows, only a wide tile keeps enough sums in flight.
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
