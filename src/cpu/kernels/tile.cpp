#include "cpu/kernels/tile.h"

#include <algorithm>

#include "core/dtype_traits.h"
#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

Offsets operator+(Offsets a, const Offsets& b) {
  for (int operand = 0; operand < kOperands; ++operand) a[operand] += b[operand];
  return a;
}

}  // namespace

TileEmitter::TileEmitter(ir::Builder& builder, const Nest& nest, const Frame& frame,
                         const std::vector<int>& extents, int vector_registers)
    : builder_(builder),
      arithmetic_(builder),
      nest_(nest),
      formula_(nest.formula),
      frame_(frame),
      extents_(extents),
      vector_registers_(vector_registers),
      lanes_(formula_.lanes(builder.vector_bytes())),
      lanes_are_reduced_(nest.lane_loops > 0 && nest.loops.front().reduced),
      overlaps_(!lanes_are_reduced_ && !tuning::has_mask_registers(builder.vector_bytes())),
      kept_(points(false, false)) {
  if (!lanes_are_reduced_) run_ = points(true, false);
}

std::vector<Offsets> TileEmitter::points(bool in_lanes, bool reduced) const {
  std::vector<Offsets> result = {Offsets{}};
  for (int n = 0; n < std::ssize(nest_.loops); ++n) {
    const Loop& loop = nest_.loops[n];
    if ((n < nest_.lane_loops) != in_lanes || loop.reduced != reduced) continue;
    const std::size_t inner = result.size();
    result.resize(inner * extents_[n]);
    for (std::size_t point = inner; point < result.size(); ++point) {
      result[point] = result[point - inner] + loop.strides;
    }
  }
  return result;
}

std::vector<TileEmitter::Chunk> TileEmitter::chunks(const std::vector<Offsets>& run,
                                                    bool overlap) const {
  const int size = static_cast<int>(run.size());
  std::vector<Chunk> result;
  for (int first = 0; first < size; first += lanes_) {
    const int start = overlap ? std::clamp(size - lanes_, 0, first) : first;
    result.push_back(Chunk(run).subspan(start, std::min(lanes_, size - start)));
  }
  return result;
}

int TileEmitter::registers_per_sum() const {
  return formula_.is_multiply_add() && core::is_complex(formula_.compute_type()) ? 2 : 1;
}

LaneOffsets TileEmitter::lane_offsets(int operand, std::int64_t base, Chunk chunk) {
  scratch_.resize(chunk.size());
  for (std::size_t n = 0; n < chunk.size(); ++n) scratch_[n] = base + chunk[n][operand];
  return scratch_;
}

void TileEmitter::open_inputs() {
  for (int input = 0; input < formula_.inputs(); ++input) {
    derived_[input].clear();
    gatherers_[input].emplace(builder_, frame_.pointers[input], formula_.element_bytes(input),
                              [this, input] {
                                std::vector<std::int64_t> all;
                                for (const Offsets& reduced : points(false, true)) {
                                  for (const Offsets& kept : kept_) {
                                    for (const Offsets& lane : run_) {
                                      all.push_back(reduced[input] + kept[input] + lane[input]);
                                    }
                                  }
                                }
                                return all;
                              });
  }
}

TileEmitter::Derived& TileEmitter::read(int input, std::int64_t base, Chunk chunk) {
  const ir::Vector raw = gatherers_[input]->load(lane_offsets(input, base, chunk));
  std::vector<Derived>& derived = derived_[input];
  for (auto known = derived.rbegin(); known != derived.rend(); ++known) {
    if (known->from.id == raw.id) return *known;
  }
  const core::Expression& expression = formula_.reads[input];
  const std::array<Value, 1> stored = {{{raw, expression.nodes.front().dtype}}};
  Value value = arithmetic_.evaluate(expression, stored);
  if (formula_.inputs() > 1) value = arithmetic_.widen(value);
  derived.push_back({raw, value, {}});
  return derived.back();
}

Value TileEmitter::term(const Offsets& base, Chunk chunk) {
  if (formula_.inputs() == 0) return {builder_.zero(), formula_.compute_type()};
  std::array<Value, 2> values;
  for (int input = formula_.inputs() - 1; input >= 0; --input) {
    values[input] = read(input, base[input], chunk).value;
  }
  return arithmetic_.evaluate(formula_.combine, values);
}

TileEmitter::Sum TileEmitter::empty_sum() {
  const Value value = arithmetic_.zero(formula_.compute_type());
  return {value, registers_per_sum() == 2 ? arithmetic_.zero(formula_.compute_type()) : Value{}};
}

void TileEmitter::add_product(Value sum, ir::Vector a, ir::Vector b) {
  builder_.multiply_add(core::real_part(sum.dtype), sum.vector, a, b);
}

void TileEmitter::add_term(Sum& sum, const Offsets& base, Chunk chunk) {
  const int count = static_cast<int>(chunk.size());
  const bool has_idle_lanes = lanes_are_reduced_ && count < lanes_;
  if (!formula_.is_multiply_add() || has_idle_lanes) {
    Value value = term(base, chunk);
    if (has_idle_lanes) value = arithmetic_.keep_lanes(arithmetic_.widen(value), count);
    sum.value = formula_.reduction
                    ? arithmetic_.binary(*formula_.reduction, sum.value, value, sum.value.vector)
                    : value;
    return;
  }

  const ir::Vector y = read(1, base[1], chunk).value.vector;
  if (registers_per_sum() == 1) {
    add_product(sum.value, read(0, base[0], chunk).value.vector, y);
    return;
  }
  const bool is_broadcast =
      formula_.is_plain(0) &&
      std::ranges::all_of(chunk, [&](const auto& lane) { return lane[0] == chunk[0][0]; });
  for (int part = 0; part < 2; ++part) {
    ir::Vector x;
    if (is_broadcast) {
      x = gatherers_[0]->broadcast_half(base[0] + chunk[0][0], part);
    } else {
      Derived& whole = read(0, base[0], chunk);
      if (!whole.parts[part].valid())
        whole.parts[part] = arithmetic_.repeat_part(whole.value, part);
      x = whole.parts[part];
    }
    add_product(part == 0 ? sum.value : sum.by_imaginary, x, y);
  }
}

Value TileEmitter::total(const Sum& sum) {
  if (!sum.by_imaginary.vector.valid()) return sum.value;
  return arithmetic_.add_rotated(sum.value, sum.by_imaginary);
}

void TileEmitter::emit_whole() {
  const std::vector<Offsets> reduced = points(false, true);
  const auto vectors = std::ssize(kept_) * std::ssize(chunks(run_, false));
  if (lanes_are_reduced_ ||
      (reduced.size() > 2 && vectors * registers_per_sum() < vector_registers_)) {
    begin();
    add_terms();
    end();
    return;
  }
  // Each vector is finished before the next begins, so the tile may outgrow the registers.
  open_inputs();
  const std::vector<Chunk> vectors_of_run = chunks(run_, overlaps_ && !nest_.accumulates);
  for (const Offsets& kept : kept_) {
    for (const Chunk chunk : vectors_of_run) {
      Sum sum = formula_.reduction ? empty_sum() : Sum{};
      for (const Offsets& point : reduced) add_term(sum, kept + point, chunk);
      const LaneOffsets offsets = lane_offsets(kOutput, kept[kOutput], chunk);
      std::array<Value, 1> value = {total(sum)};
      const std::array<std::vector<std::int64_t>, 1> place = {{{offsets.begin(), offsets.end()}}};
      store(value, place);
    }
  }
}

void TileEmitter::begin() {
  int per_point = static_cast<int>(chunks(run_, false).size());
  if (lanes_are_reduced_) {
    int terms = 1;
    for (const Loop& loop : nest_.loops) terms *= loop.reduced ? loop.tile : 1;
    const int wanted =
        tuning::kSumsInFlight / (static_cast<int>(kept_.size()) * registers_per_sum());
    per_point = copies_ = std::max(1, std::min(wanted, terms / lanes_));
  }
  if (nest_.prefetches_output) prefetch_output();
  sums_.resize(kept_.size() * per_point);
  for (Sum& sum : sums_) sum = empty_sum();
}

void TileEmitter::prefetch_output() {
  for (const Offsets& kept : kept_) {
    const ir::Address row = {frame_.pointers[kOutput], {}, kept[kOutput]};
    const std::int64_t last = run_.back()[kOutput];
    for (std::int64_t line = 0; line < last; line += tuning::kLineBytes) {
      builder_.prefetch(row + line, 1);
    }
    builder_.prefetch(row + last, 1);
  }
}

void TileEmitter::add_terms() {
  if (lanes_are_reduced_) run_ = points(true, true);
  open_inputs();
  const std::vector<Chunk> vectors = chunks(run_, overlaps_);
  int turn = 0;
  for (const Offsets& point : points(false, true)) {
    if (!lanes_are_reduced_) {
      auto sum = sums_.begin();
      for (const Offsets& kept : kept_) {
        for (const Chunk chunk : vectors) add_term(*sum++, kept + point, chunk);
      }
      continue;
    }
    for (const Chunk chunk : vectors) {
      for (std::size_t n = 0; n < kept_.size(); ++n) {
        add_term(sums_[n * copies_ + turn], kept_[n] + point, chunk);
      }
      turn = (turn + 1) % copies_;
    }
  }
}

void TileEmitter::end() {
  std::vector<Value> values;
  for (std::size_t n = 0; n < sums_.size(); ++n) {
    const Value value = total(sums_[n]);
    if (n % copies_ == 0) {
      values.push_back(value);
    } else {
      values.back() = arithmetic_.binary(*formula_.reduction, values.back(), value);
    }
  }

  std::vector<std::vector<std::int64_t>> places;
  const auto add_place = [&](std::int64_t base, Chunk chunk) {
    const LaneOffsets offsets = lane_offsets(kOutput, base, chunk);
    places.emplace_back(offsets.begin(), offsets.end());
  };
  if (lanes_are_reduced_) {
    std::vector<Value> totals;
    for (const Chunk chunk : chunks(kept_, false)) {
      const auto group = std::span(values).subspan(chunk.data() - kept_.data(), chunk.size());
      totals.push_back(arithmetic_.reduce_lanes(*formula_.reduction, group, lanes_));
      add_place(0, chunk);
    }
    values = std::move(totals);
  } else {
    const std::vector<Chunk> vectors = chunks(run_, overlaps_);
    for (const Offsets& kept : kept_) {
      for (const Chunk chunk : vectors) add_place(kept[kOutput], chunk);
    }
  }
  store(values, places);
}

/// All loads come before the first store, since places may overlap.
void TileEmitter::store(std::span<Value> values,
                        std::span<const std::vector<std::int64_t>> places) {
  const ir::Scalar pointer = frame_.pointers[kOutput];
  const int bytes = formula_.element_bytes(kOutput);
  if (nest_.accumulates) {
    builder_.if_nonzero(builder_.load_word(frame_.accumulate), [&] {
      for (std::size_t n = 0; n < values.size(); ++n) {
        Gatherer output(builder_, pointer, bytes, [&] { return places[n]; });
        const Value earlier = {output.load(places[n]), formula_.compute_type()};
        arithmetic_.binary(*formula_.reduction, values[n], earlier, values[n].vector);
      }
    });
  }
  for (std::size_t n = 0; n < values.size(); ++n) {
    const Value written = arithmetic_.evaluate(formula_.write, values.subspan(n, 1));
    const ir::Vector vector = arithmetic_.narrow(written).vector;
    if (nest_.streams) {
      builder_.stream({pointer, {}, places[n].front()}, vector);
    } else {
      scatter(builder_, pointer, bytes, places[n], vector);
    }
  }
}

}  // namespace einsmith::cpu
