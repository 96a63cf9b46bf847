#include "cpu/kernels/micro_kernel.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "core/dtype_traits.h"
#include "cpu/tuning.h"
#include "planner/step.h"

namespace einsmith::cpu {
namespace {

/// A term's products, if the micro-tile is to form them itself. Empty if it is to evaluate
/// `combine`.
std::vector<planner::SignedProduct> products_to_emit(const Formula& formula) {
  const bool has_instruction =
      core::is_inexact(formula.compute_type()) || formula.multiplies_lanes();
  if (formula.reduction != core::Op::add || !has_instruction) return {};
  std::vector<planner::SignedProduct> products = planner::products_in(formula.combine);
  // Several products of a term that keeps its order must round alike in every kernel, also in one
  // that makes only a diagonal and so has no micro-tile.
  if (formula.keeps_order && products.size() > 1) return products;
  if (!formula.is_multiply_add()) return {};
  // A complex product takes its first factor apart, which is quickest for one that is broadcast.
  // The choice shows in the rounding only where a term has several.
  for (planner::SignedProduct& product : products) {
    if (product.second == 0 || formula.inputs[product.second].side == 0)
      std::swap(product.first, product.second);
  }
  return products;
}

}  // namespace

MicroKernelEmitter::MicroKernelEmitter(ir::Builder& builder, const Nest& nest, const Frame& frame,
                                       const std::vector<int>& extents, int vector_registers)
    : builder_(builder),
      arithmetic_(builder),
      nest_(nest),
      formula_(nest.formula),
      frame_(frame),
      extents_(extents),
      vector_registers_(vector_registers),
      lanes_(formula_.lanes(builder.vector_bytes())),
      products_(products_to_emit(formula_)),
      is_plain_(formula_.summation == planner::Summation::plain),
      // The terms of one body are added pairwise, which needs no compensation.
      compensates_(formula_.is_compensated() &&
                   (formula_.keeps_order || !nest.nesting(true).empty())),
      rules_(formula_.has_state()
                 ? std::optional(core::reduction_of(*formula_.reduction, formula_.compute_type()))
                 : std::nullopt),
      prepares_(rules_ && !rules_->prepare.values.empty() && !formula_.merges_states),
      registers_per_sum_(formula_.registers_per_sum()),
      lanes_are_reduced_(nest.lane_loops > 0 && nest.loops.front().reduced),
      overlaps_(!lanes_are_reduced_ && !formula_.is_in_place &&
                !tuning::has_mask_registers(builder.vector_bytes())),
      kept_(points(false, false)) {
  if (!lanes_are_reduced_) run_ = points(true, false);
}

std::vector<Offsets> MicroKernelEmitter::points(bool in_lanes, bool reduced) const {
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

std::vector<MicroKernelEmitter::Chunk> MicroKernelEmitter::chunks(const std::vector<Offsets>& run,
                                                                  bool overlap) const {
  const int size = static_cast<int>(run.size());
  std::vector<Chunk> result;
  for (int first = 0; first < size; first += lanes_) {
    const int start = overlap ? std::clamp(size - lanes_, 0, first) : first;
    result.push_back(Chunk(run).subspan(start, std::min(lanes_, size - start)));
  }
  return result;
}

LaneOffsets MicroKernelEmitter::lane_offsets(int operand, std::int64_t base, Chunk chunk) {
  scratch_.resize(chunk.size());
  for (std::size_t n = 0; n < chunk.size(); ++n) scratch_[n] = base + chunk[n][operand];
  return scratch_;
}

std::vector<Offsets> MicroKernelEmitter::all_points(bool with_terms) const {
  const std::vector<Offsets> origin(1);
  const std::vector<Offsets> terms = with_terms ? points(false, true) : origin;
  const std::vector<Offsets>& lanes = with_terms || !lanes_are_reduced_ ? run_ : origin;
  std::vector<Offsets> all;
  all.reserve(terms.size() * kept_.size() * lanes.size());
  for (const Offsets& reduced : terms) {
    for (const Offsets& kept : kept_) {
      for (const Offsets& lane : lanes) all.push_back(reduced + kept + lane);
    }
  }
  return all;
}

void MicroKernelEmitter::open(int input, bool with_terms) {
  derived_[input].clear();
  known_[input].clear();
  computed_loads_[input].clear();
  origins_[input] = {};
  const auto list_elements = [this, input, with_terms] {
    std::vector<std::int64_t> all;
    std::ranges::transform(all_points(with_terms), std::back_inserter(all),
                           [&](const Offsets& point) { return point[input]; });
    return all;
  };
  const Input& own = formula_.inputs[input];
  DisplacedRows* displaced = nullptr;
  if (own.is_displaced()) {
    std::map<std::int64_t, std::int64_t> rows;
    for (const Offsets& point : all_points(with_terms))
      rows[point[input]] = point[own.displaced_by];
    displaced = &displaced_[input].emplace(builder_, frame_.pointers[input],
                                           frame_.pointers[own.displaced_by], std::move(rows));
    if (own.ahead_bytes != 0) {
      displaced->plan_prefetches(formula_.element_bytes(input), own.ahead_bytes,
                                 formula_.inputs[own.displaced_by].ahead_bytes);
    }
  }
  gatherers_[input].emplace(builder_, frame_.pointers[input], formula_.element_bytes(input),
                            own.is_output, list_elements, displaced);
}

void MicroKernelEmitter::open_terms() {
  for (const int input : formula_.read_inputs()) {
    if (formula_.inputs[input].host != kOutput) open(input, true);
  }
}

void MicroKernelEmitter::open_output_auxiliaries() {
  for (const int auxiliary : formula_.hosted_by(kOutput)) open(auxiliary, false);
}

TypedVector MicroKernelEmitter::load(int input, const Offsets& base, Chunk chunk) {
  const LaneOffsets offsets = lane_offsets(input, base[input], chunk);
  const Input& own = formula_.inputs[input];
  const auto once = [&](const auto& compute) {
    const auto [entry, is_new] =
        computed_loads_[input].try_emplace({offsets.begin(), offsets.end()});
    if (is_new) entry->second = compute();
    return entry->second;
  };
  if (own.is_position) return once([&] { return load_positions(input, offsets); });
  if (std::optional<DisplacedRows>& rows = displaced_[input]) {
    rows->prefetch(offsets.size());
  } else if (own.ahead_bytes != 0) {
    gatherers_[input]->prefetch(offsets, own.ahead_bytes, own.host == kOutput ? 2 : 1);
  }
  Gatherer& gatherer = *gatherers_[input];
  if (core::is_integer(own.dtype) && size_of(own.dtype) == 1 &&
      lanes_ * 4 <= builder_.vector_bytes()) {
    if (const std::optional<ir::Vector> bytes = gatherer.load_if_each_twice(offsets))
      return once([&] { return arithmetic_.each_twice({*bytes, own.dtype}); });
  }
  const std::optional<Gatherer::Words> words = gatherer.load_words(offsets);
  if (!words) return {gatherer.load(offsets), own.dtype};
  return once([&] {
    // A copy must keep every bit of a half, NaN's too.
    const bool is_copied = !formula_.reduction && formula_.term_instructions() == 0;
    if (!is_copied) return arithmetic_.from_words(words->vector, words->places, own.dtype);
    const DType bits = size_of(own.dtype) == 1 ? DType::u8 : DType::u16;
    const TypedVector value = arithmetic_.from_words(words->vector, words->places, bits);
    return TypedVector{arithmetic_.narrow(value).vector, own.dtype};
  });
}

TypedVector MicroKernelEmitter::load_positions(int input, LaneOffsets offsets) {
  const DType dtype = formula_.inputs[input].dtype;
  std::vector<std::uint8_t> distances(builder_.vector_bytes());
  for (std::size_t lane = 0; lane < offsets.size(); ++lane) {
    const std::uint64_t distance = offsets[lane] - planner::kPositionOrigin;
    std::memcpy(&distances[lane * size_of(dtype)], &distance, size_of(dtype));
  }
  ir::Vector& origin = origins_[input];
  if (!origin.valid()) origin = builder_.spread(dtype, frame_.pointers[input]);
  return arithmetic_.binary(core::Op::add, {origin, dtype}, {builder_.constant(distances), dtype});
}

MicroKernelEmitter::Derived& MicroKernelEmitter::read(int input, const Offsets& base, Chunk chunk) {
  std::array<TypedVector, kOperands> stored = {load(input, base, chunk)};
  std::array<int, kOperands> from = {stored[0].vector.id};
  int count = 1;
  for (const int auxiliary : formula_.hosted_by(input)) {
    if (formula_.inputs[auxiliary].is_displacement) continue;
    stored[count] = load(auxiliary, base, chunk);
    from[count] = stored[count].vector.id;
    ++count;
  }
  std::vector<Derived>& derived = derived_[input];
  for (auto known = derived.rbegin(); known != derived.rend(); ++known) {
    if (known->from[0] == from[0] && known->from == from) return *known;
  }
  const core::Expression& expression = formula_.inputs[input].read;
  TypedVector value = count > 1 ? arithmetic_.evaluate_once(expression, stored, known_[input])
                                : arithmetic_.evaluate(expression, stored);
  if (!formula_.combine.is_identity()) value = arithmetic_.widen(value);
  derived.push_back({from, value});
  return derived.back();
}

std::array<TypedVector, kOutput> MicroKernelEmitter::read_all(const Offsets& base, Chunk chunk) {
  std::array<TypedVector, kOutput> values;
  for (auto input = std::ssize(formula_.inputs); input-- > 0;) {
    if (formula_.inputs[input].host != Input::kCombined) continue;
    values[input] = read(static_cast<int>(input), base, chunk).value;
  }
  return values;
}

MicroKernelEmitter::Sum MicroKernelEmitter::empty_sum() {
  if (rules_ && !nest_.is_speculative) return {.state = empty_state()};
  const DType dtype = formula_.compute_type();
  if (formula_.reduction == core::Op::add) {
    const TypedVector value = arithmetic_.zero(dtype);
    return {value, registers_per_sum_ == 2 ? arithmetic_.zero(dtype) : TypedVector{}};
  }
  // A sum is updated in its register, which must be no constant's.
  const TypedVector neutral =
      arithmetic_.evaluate(core::Expression::neutral(*formula_.reduction, dtype), {});
  TypedVector value = arithmetic_.widen(neutral);
  const ir::Vector own = builder_.zero();
  builder_.copy(own, value.vector);
  value.vector = own;
  return {value};
}

void MicroKernelEmitter::add_term(Sum& sum, const Offsets& base, Chunk chunk) {
  if (!sum.state.empty()) return add_to_state(sum.state, base, chunk);
  const int count = static_cast<int>(chunk.size());
  const bool has_idle_lanes = lanes_are_reduced_ && count < lanes_;
  if (!products_.empty() && !has_idle_lanes) return add_products(sum, base, chunk);
  const std::array<TypedVector, kOutput> inputs = read_all(base, chunk);
  if (formula_.sums_real_products() && !has_idle_lanes) {
    return arithmetic_.add_product_to(sum.value, formula_.combine, inputs);
  }
  TypedVector value = arithmetic_.evaluate(formula_.combine, inputs);
  if (has_idle_lanes)
    value = arithmetic_.keep_lanes(arithmetic_.widen(value), count, *formula_.reduction);
  if (nest_.is_speculative && formula_.reduction != core::Op::multiply) {
    const ir::Opcode bare = formula_.reduction == core::Op::max ? ir::Opcode::max : ir::Opcode::min;
    builder_.binary(bare, value.dtype, sum.value.vector, value.vector, sum.value.vector);
    return;
  }
  sum.value = formula_.reduction
                  ? arithmetic_.binary(*formula_.reduction, sum.value, value, sum.value.vector)
                  : value;
}

/// A term's products are each rounded, so that equal ones cancel exactly, before it joins the sum.
void MicroKernelEmitter::add_products(Sum& sum, const Offsets& base, Chunk chunk) {
  if (products_.size() == 1) return add_product(sum, products_.front(), base, chunk);
  TypedVector term;
  for (const auto& [first, second, subtracts] : products_) {
    Sum product;
    if (core::is_complex(sum.value.dtype)) {
      product = empty_sum();
      add_product(product, {first, second}, base, chunk);
    } else {
      const TypedVector factor = read(second, base, chunk).value;
      product.value =
          arithmetic_.binary(core::Op::multiply, read(first, base, chunk).value, factor);
    }
    const core::Op op = subtracts ? core::Op::subtract : core::Op::add;
    term = term.vector.valid() ? arithmetic_.binary(op, term, product.value) : product.value;
  }
  arithmetic_.binary(core::Op::add, sum.value, term, sum.value.vector);
}

void MicroKernelEmitter::add_product(Sum& sum, planner::SignedProduct product, const Offsets& base,
                                     Chunk chunk) {
  if (formula_.multiplies_lanes()) {
    const std::array<TypedVector, kOutput> inputs = read_all(base, chunk);
    const std::vector<core::Node>& nodes = formula_.combine.nodes;
    const auto factor = [&](int n) {
      return inputs[nodes[nodes.back().operands[n]].argument].vector;
    };
    return arithmetic_.add_dot_to(sum.value, nodes.back(), factor(0), factor(1));
  }
  const int first = product.first;
  const auto add = [&](TypedVector to, ir::Vector x, ir::Vector y) {
    builder_.multiply_add(core::real_part(to.dtype), to.vector, x, y);
  };
  Derived& second = read(product.second, base, chunk);
  const ir::Vector y = second.value.vector;
  if (!core::is_complex(sum.value.dtype))
    return add(sum.value, read(first, base, chunk).value.vector, y);
  if (registers_per_sum_ == 1 && !second.rotated.valid())
    second.rotated = arithmetic_.rotated(second.value).vector;

  const bool is_broadcast =
      formula_.is_plain(first) &&
      std::ranges::all_of(chunk, [&](const auto& lane) { return lane[first] == chunk[0][first]; });
  for (int part = 0; part < 2; ++part) {
    ir::Vector x;
    if (is_broadcast) {
      x = gatherers_[first]->broadcast_half(base[first] + chunk[0][first], part);
    } else {
      Derived& whole = read(first, base, chunk);
      if (!whole.parts[part].valid())
        whole.parts[part] = arithmetic_.repeat_part(whole.value, part);
      x = whole.parts[part];
    }
    if (registers_per_sum_ == 1) {
      add(sum.value, x, part == 0 ? y : second.rotated);
    } else {
      add(part == 0 ? sum.value : sum.by_imaginary, x, y);
    }
  }
}

void MicroKernelEmitter::add_to_chain(Sum& chain, const Place& term, std::vector<int>& starts) {
  starts.push_back(builder_.position());
  const bool is_first = !chain.value.vector.valid();
  // The first of some real products needs no zero to be added to.
  if (formula_.sums_real_products() ? !is_first : !products_.empty()) {
    if (is_first) chain = empty_sum();
    return add_term(chain, term.base, term.chunk);
  }
  TypedVector value = arithmetic_.evaluate(formula_.combine, read_all(term.base, term.chunk));
  if (const int count = static_cast<int>(term.chunk.size()); lanes_are_reduced_ && count < lanes_) {
    value = arithmetic_.keep_lanes(value, count);
  }
  chain.value = is_first ? value : arithmetic_.binary(core::Op::add, chain.value, value);
}

TypedVector MicroKernelEmitter::add_pairwise(std::span<const Place> terms,
                                             std::vector<int>& starts) {
  if (terms.size() > tuning::kPairwiseChain) {
    const std::size_t half = std::bit_ceil(terms.size()) / 2;
    const TypedVector first = add_pairwise(terms.first(half), starts);
    return arithmetic_.binary(core::Op::add, first, add_pairwise(terms.subspan(half), starts));
  }
  Sum chain;
  for (const Place& term : terms) add_to_chain(chain, term, starts);
  return total(chain);
}

void MicroKernelEmitter::add_partial(Sum& sum, TypedVector partial) {
  if (!compensates_) {
    arithmetic_.binary(core::Op::add, sum.value, partial, sum.value.vector);
    return;
  }
  const auto [value, error] = arithmetic_.add_with_error(sum.value, partial);
  arithmetic_.binary(core::Op::add, sum.error, error, sum.error.vector);
  builder_.copy(sum.value.vector, value.vector);
}

TypedVector MicroKernelEmitter::joined(std::span<const Sum> sums) {
  TypedVector all = total(sums.front());
  for (const Sum& sum : sums.subspan(1))
    all = arithmetic_.binary(*formula_.reduction, all, total(sum));
  return all;
}

TypedVector MicroKernelEmitter::total(const Sum& sum) {
  if (sum.by_imaginary.vector.valid())
    return arithmetic_.binary(core::Op::add, sum.value, arithmetic_.rotated(sum.by_imaginary));
  if (!sum.error.vector.valid()) return sum.value;
  return arithmetic_.binary(core::Op::add, sum.value, arithmetic_.finite_or_zero(sum.error));
}

void MicroKernelEmitter::emit_whole() {
  const std::vector<Offsets> reduced = points(false, true);
  const auto vectors = std::ssize(kept_) * std::ssize(chunks(run_, false));
  if (lanes_are_reduced_ || !is_plain_ || rules_ ||
      (reduced.size() > 2 && vectors * registers_per_sum_ < vector_registers_)) {
    begin();
    add_terms();
    end();
    return;
  }
  // Each vector is finished before the next begins, so the micro-tile may outgrow the registers.
  open_terms();
  open_output_auxiliaries();
  const std::vector<Chunk> vectors_of_run = chunks(run_, overlaps_ && !nest_.accumulates);
  std::vector<int> starts;
  for (const Offsets& kept : kept_) {
    for (const Chunk chunk : vectors_of_run) {
      starts.push_back(builder_.position());
      Sum sum = formula_.reduction ? empty_sum() : Sum{};
      for (const Offsets& point : reduced) add_term(sum, kept + point, chunk);
      TypedVector value = total(sum);
      const Place place = {kept, chunk};
      if (nest_.accumulates) add_earlier_blocks({&value, 1}, {&place, 1});
      cut_and_store({&value, 1}, {&place, 1});
    }
  }
  interleave(starts, formula_.term_instructions() + formula_.write.instructions(), 0);
}

void MicroKernelEmitter::begin() {
  int per_point = static_cast<int>(chunks(run_, false).size());
  if (lanes_are_reduced_ && (!is_plain_ || prepares_)) {
    per_point = 1;  // the chains of one body are apart already
  } else if (lanes_are_reduced_ && has_streams_of_positions()) {
    per_point = copies_ = nest_.loops.back().unroll;
  } else if (lanes_are_reduced_) {
    int terms = 1;
    for (const Loop& loop : nest_.loops) terms *= loop.reduced ? loop.unroll : 1;
    // A term that is unpacked first takes longer than its addition, and needs the registers.
    const bool unpacks = formula_.unpacks();
    const int wanted =
        (unpacks ? 2 : tuning::kSumsInFlight) /
        (static_cast<int>(kept_.size()) * registers_per_sum_ * formula_.state_parts());
    per_point = copies_ = std::max(1, std::min(wanted, terms / lanes_));
  }
  if (nest_.prefetches_output && nest_.output_lines_per_body == 0) prefetch_output();
  sums_.resize(kept_.size() * per_point);
  const DType dtype = formula_.compute_type();
  for (Sum& sum : sums_) {
    sum = is_plain_ ? empty_sum() : Sum{arithmetic_.zero(dtype)};
    if (compensates_) sum.error = arithmetic_.zero(dtype);
  }
}

void MicroKernelEmitter::prefetch_output() {
  for (const Offsets& kept : kept_) {
    const ir::Address row = {frame_.pointers[kOutput], {}, kept[kOutput]};
    const std::int64_t last = run_.back()[kOutput];
    for (std::int64_t line = 0; line < last; line += tuning::kLineBytes) {
      builder_.prefetch(row + line, 1);
    }
    builder_.prefetch(row + last, 1);
  }
}

OperandList MicroKernelEmitter::inputs_to_reload() const {
  OperandList inputs;
  if (lanes_are_reduced_ || 2 * std::ssize(sums_) * registers_per_sum_ <= vector_registers_)
    return inputs;
  const std::vector<Offsets> terms = points(false, true);
  for (const int input : formula_.hosted_by(Input::kCombined)) {
    std::set<std::int64_t> by_term;
    std::set<std::int64_t> by_sum;
    std::set<std::int64_t> all;
    for (const Offsets& term : terms) {
      for (const Offsets& kept : kept_) {
        by_term.insert(term[input]);
        by_sum.insert(kept[input]);
        all.insert(term[input] + kept[input]);
      }
    }
    if (all.size() < by_term.size() * by_sum.size()) inputs.add(input);
  }
  return inputs;
}

void MicroKernelEmitter::add_terms() {
  if (lanes_are_reduced_) run_ = points(true, true);
  open_terms();
  if (!is_plain_) return add_terms_accurately();
  if (prepares_) return add_prepared_terms();
  const std::vector<Chunk> vectors = chunks(run_, overlaps_);
  std::vector<int> starts;
  const auto add = [&](Sum& sum, const Offsets& base, Chunk chunk) {
    starts.push_back(builder_.position());
    add_term(sum, base, chunk);
  };
  int turn = 0;
  const OperandList reloaded = inputs_to_reload();
  for (const Offsets& point : points(false, true)) {
    if (!lanes_are_reduced_) {
      for (const int input : reloaded) open(input, true);
      auto sum = sums_.begin();
      for (const Offsets& kept : kept_) {
        for (const Chunk chunk : vectors) add(*sum++, kept + point, chunk);
      }
      continue;
    }
    for (const Chunk chunk : vectors) {
      for (std::size_t n = 0; n < kept_.size(); ++n) {
        add(sums_[n * copies_ + turn], kept_[n] + point, chunk);
      }
      if (!has_streams_of_positions()) turn = (turn + 1) % copies_;
    }
    if (has_streams_of_positions()) ++turn;
  }
  interleave(starts, formula_.term_instructions(), sums_.size() * formula_.state_parts());
}

std::vector<std::vector<MicroKernelEmitter::Place>> MicroKernelEmitter::list_terms() const {
  const std::vector<Chunk> vectors = chunks(run_, overlaps_);
  const std::vector<Offsets> reduced = points(false, true);
  const std::size_t vectors_per_sum = lanes_are_reduced_ ? vectors.size() : 1;
  std::vector<std::vector<Place>> terms;
  for (const Offsets& kept : kept_) {
    for (std::size_t first = 0; first < vectors.size(); first += vectors_per_sum) {
      std::vector<Place>& own = terms.emplace_back();
      for (const Offsets& point : reduced) {
        for (std::size_t n = 0; n < vectors_per_sum; ++n)
          own.push_back({kept + point, vectors[first + n]});
      }
    }
  }
  return terms;
}

void MicroKernelEmitter::add_terms_accurately() {
  const std::vector<std::vector<Place>> terms = list_terms();
  std::vector<int> starts;
  const std::size_t count = terms.front().size();
  const std::size_t together = formula_.keeps_order ? 1 : count;
  const bool shares_inputs = formula_.is_pairwise() && !lanes_are_reduced_ && kept_.size() > 1;
  if (!shares_inputs || together > tuning::kPairwiseChain) {
    for (std::size_t n = 0; n < sums_.size(); ++n) {
      for (std::size_t first = 0; first < count; first += together)
        add_partial(sums_[n], add_pairwise({&terms[n][first], together}, starts));
    }
    return interleave(starts, formula_.term_instructions(), sums_.size() * (compensates_ ? 2 : 1));
  }
  // All sums take a term before any takes the next, so that few inputs are live at once. The chains
  // then fill the registers, and the allocator keeps the sums on the stack.
  for (std::size_t first = 0; first < count; first += together) {
    std::vector<Sum> chains(sums_.size());
    for (std::size_t term = first; term < first + together; ++term) {
      for (std::size_t n = 0; n < sums_.size(); ++n) {
        add_to_chain(chains[n], terms[n][term], starts);
        if (term + 1 == first + together) add_partial(sums_[n], total(chains[n]));
      }
    }
  }
  interleave(starts, formula_.term_instructions(), sums_.size());
}

std::vector<MicroKernelEmitter::Place> MicroKernelEmitter::places_of_results() {
  std::vector<Place> places;
  if (lanes_are_reduced_) {
    for (const Chunk chunk : chunks(kept_, false)) places.push_back({{}, chunk});
    return places;
  }
  const std::vector<Chunk> vectors = chunks(run_, overlaps_);
  for (const Offsets& kept : kept_) {
    for (const Chunk chunk : vectors) places.push_back({kept, chunk});
  }
  return places;
}

void MicroKernelEmitter::end() {
  if (rules_) return end_states();
  std::vector<TypedVector> values;
  for (std::size_t n = 0; n < sums_.size(); n += copies_)
    values.push_back(joined(std::span(sums_).subspan(n, copies_)));
  const std::vector<Place> places = places_of_results();
  if (lanes_are_reduced_) {
    const std::vector<TypedVector> whole = std::exchange(values, {});
    for (const auto& [base, chunk] : places) {
      const auto group = std::span(whole).subspan(chunk.data() - kept_.data(), chunk.size());
      values.push_back(arithmetic_.reduce_lanes(*formula_.reduction, group, lanes_));
    }
  }
  open_output_auxiliaries();
  if (nest_.accumulates) add_earlier_blocks(values, places);
  cut_and_store(values, places);
}

TypedVector MicroKernelEmitter::load_output(ir::Scalar pointer, std::int64_t offset,
                                            const Place& place) {
  const LaneOffsets offsets = lane_offsets(kOutput, place.base[kOutput] + offset, place.chunk);
  Gatherer earlier(builder_, pointer, formula_.element_bytes(kOutput), /*is_output=*/true,
                   [&] { return std::vector(offsets.begin(), offsets.end()); });
  return {earlier.load(offsets), formula_.compute_type()};
}

/// Earlier sums are all loaded before the first store, since places may overlap. A compensated sum
/// follows Kahan, so that the output holds the best total after every block.
void MicroKernelEmitter::add_earlier_blocks(std::span<TypedVector> values,
                                            std::span<const Place> places) {
  const ir::Scalar output = frame_.pointers[kOutput];
  const int bytes = formula_.element_bytes(kOutput);
  const auto offsets_of = [&](std::size_t n) {
    return lane_offsets(kOutput, places[n].base[kOutput], places[n].chunk);
  };
  const auto load_from = [&](ir::Scalar pointer, std::size_t n) {
    return load_output(pointer, 0, places[n]);
  };

  if (!formula_.is_compensated()) {
    return builder_.if_nonzero(builder_.load_word(frame_.accumulate), [&] {
      for (std::size_t n = 0; n < values.size(); ++n) {
        arithmetic_.binary(*formula_.reduction, values[n], load_from(output, n), values[n].vector);
      }
    });
  }
  const ir::Scalar stored_errors = builder_.add_word(output, frame_.errors_offset);
  std::vector<ir::Vector> errors(values.size());
  for (ir::Vector& error : errors) error = builder_.zero();
  builder_.if_nonzero(builder_.load_word(frame_.accumulate), [&] {
    for (std::size_t n = 0; n < values.size(); ++n) {
      const TypedVector term =
          arithmetic_.binary(core::Op::add, values[n], load_from(stored_errors, n));
      const auto [value, error] = arithmetic_.add_with_error(load_from(output, n), term);
      builder_.copy(errors[n], arithmetic_.finite_or_zero(error).vector);
      builder_.copy(values[n].vector, value.vector);
    }
  });
  for (std::size_t n = 0; n < values.size(); ++n)
    scatter(builder_, stored_errors, bytes, offsets_of(n), errors[n]);
}

void MicroKernelEmitter::cut_for_write(std::vector<VectorState>& values,
                                       std::vector<Place>& places) {
  const auto most = static_cast<std::size_t>(formula_.written_lanes(builder_.vector_bytes()));
  const std::vector<VectorState> whole = std::exchange(values, {});
  for (std::size_t n = 0; const auto& [base, chunk] : std::exchange(places, {})) {
    for (std::size_t first = 0; first < chunk.size(); first += most) {
      places.push_back({base, chunk.subspan(first, std::min(most, chunk.size() - first))});
      for (TypedVector& part : values.emplace_back(whole[n])) {
        if (first > 0) part = arithmetic_.lanes_from(static_cast<int>(first), part);
      }
    }
    ++n;
  }
}

void MicroKernelEmitter::cut_and_store(std::span<TypedVector> values,
                                       std::span<const Place> places) {
  if (formula_.written_lanes(builder_.vector_bytes()) == lanes_) return store(values, places);
  std::vector<VectorState> states;
  for (const TypedVector& value : values) states.push_back({value});
  std::vector<Place> smaller(places.begin(), places.end());
  cut_for_write(states, smaller);
  std::vector<TypedVector> pieces;
  pieces.reserve(states.size());
  for (const VectorState& state : states) pieces.push_back(state.front());
  store(pieces, smaller);
}

void MicroKernelEmitter::store(std::span<TypedVector> values, std::span<const Place> places) {
  const ir::Scalar pointer = frame_.pointers[kOutput];
  const int bytes = formula_.element_bytes(kOutput);
  // A spill holds for a value's whole life outside loops, so sums that may wait on the stack for
  // a long `write` get new names. Otherwise each of their terms would be added there.
  if (values.size() > 1 && nest_.nesting(true).empty() &&
      formula_.write.instructions() > tuning::kMostTermInstructionsInMicroTile) {
    for (TypedVector& value : values) {
      const ir::Vector sum = std::exchange(value.vector, builder_.zero());
      builder_.copy(value.vector, sum);
    }
  }
  std::vector<int> starts;
  for (std::size_t n = 0; n < values.size(); ++n) {
    starts.push_back(builder_.position());
    std::array<TypedVector, kOperands> arguments = {values[n]};
    int count = 1;
    for (const int auxiliary : formula_.hosted_by(kOutput)) {
      arguments[count++] = load(auxiliary, places[n].base, places[n].chunk);
    }
    const TypedVector written = arithmetic_.evaluate(formula_.write, arguments);
    const ir::Vector vector = arithmetic_.narrow(written).vector;
    const LaneOffsets offsets = lane_offsets(kOutput, places[n].base[kOutput], places[n].chunk);
    if (nest_.streams) {
      builder_.stream({pointer, {}, offsets.front()}, vector);
    } else {
      if (nest_.announces_stores) builder_.prefetch({pointer, {}, offsets.back()}, 1);
      scatter(builder_, pointer, bytes, offsets, vector);
    }
  }
  // Sums that wait their turn can as well do so on the stack.
  interleave(starts, formula_.write.instructions(), 0);
}

void MicroKernelEmitter::interleave(std::span<const int> starts, double instructions,
                                    std::size_t held) {
  if (starts.size() < 2 || instructions <= tuning::kMostTermInstructionsInMicroTile) return;
  builder_.interleave(starts, vector_registers_ - static_cast<int>(held));
}

}  // namespace einsmith::cpu
