#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "cpu/ir/builder.h"
#include "cpu/kernels/arithmetic.h"
#include "cpu/kernels/lanes.h"
#include "cpu/kernels/nest.h"

namespace einsmith::cpu {

/// The registers that a kernel holds throughout.
struct Frame {
  std::array<ir::Scalar, kOperands> pointers;
  ir::Address accumulate;
  ir::Address errors_offset;
};

/// Emits the straight code of one micro-tile of a nest's output: either `emit_whole`, or `begin`,
/// then `add_terms` inside the reduced loops, then `end`.
class MicroKernelEmitter {
 public:
  /// `extents` has the micro-tile's size in each loop. Those of reduced loops may change between
  /// calls.
  MicroKernelEmitter(ir::Builder& builder, const Nest& nest, const Frame& frame,
                     const std::vector<int>& extents, int vector_registers);

  /// For a micro-tile with no reduced loop left around it.
  void emit_whole();

  void begin();
  void add_terms();
  void end();

 private:
  /// Consecutive points, one for each lane.
  using Chunk = std::span<const Offsets>;

  /// A sum in progress. Complex products are summed by the real and by the imaginary parts of
  /// input 0 apart, so that each term takes two multiply-adds and no shuffle.
  struct Sum {
    TypedVector value;
    TypedVector by_imaginary;
    TypedVector error;  // of a compensated sum, whose value is then whole
    VectorState state;  // instead of the others, where the reduction has one
  };

  /// An input's value, and the registers of its element and its auxiliary inputs that it was made
  /// from.
  struct Derived {
    std::array<int, kOperands> from;
    TypedVector value;
    std::array<ir::Vector, 2> parts;
    ir::Vector rotated;
  };

  /// The points of one vector.
  struct Place {
    Offsets base;
    Chunk chunk;
  };

  [[nodiscard]] std::vector<Offsets> points(bool in_lanes, bool reduced) const;
  [[nodiscard]] std::vector<Chunk> chunks(const std::vector<Offsets>& run, bool overlap) const;
  LaneOffsets lane_offsets(int operand, std::int64_t base, Chunk chunk);

  /// The micro-tile's points, or with no terms those of its output.
  [[nodiscard]] std::vector<Offsets> all_points(bool with_terms) const;
  void open(int input, bool with_terms);
  void open_terms();
  /// Those of which several terms read one element, as in a convolution, where the sums leave too
  /// few registers to keep it.
  [[nodiscard]] OperandList inputs_to_reload() const;
  void open_output_auxiliaries();
  TypedVector load(int input, const Offsets& base, Chunk chunk);
  TypedVector load_positions(int input, LaneOffsets offsets);
  Derived& read(int input, const Offsets& base, Chunk chunk);
  /// The arguments of `combine`.
  std::array<TypedVector, kOutput> read_all(const Offsets& base, Chunk chunk);
  void add_term(Sum& sum, const Offsets& base, Chunk chunk);
  void add_products(Sum& sum, const Offsets& base, Chunk chunk);
  /// A chain that has no value yet begins with this term. The term's first instruction is noted in
  /// `starts`.
  void add_to_chain(Sum& chain, const Place& term, std::vector<int>& starts);
  /// The sum of a few terms, in short chains that are joined in pairs.
  TypedVector add_pairwise(std::span<const Place> terms, std::vector<int>& starts);
  /// Adds the sum of a few terms to a running sum, with compensation if that has any.
  void add_partial(Sum& sum, TypedVector partial);
  /// Those of each sum in the micro-tile, which has no copies.
  [[nodiscard]] std::vector<std::vector<Place>> list_terms() const;
  /// What `add_terms` does for a sum that is not plain.
  void add_terms_accurately();
  Sum empty_sum();
  void add_product(Sum& sum, planner::SignedProduct product, const Offsets& base, Chunk chunk);
  TypedVector total(const Sum& sum);
  /// The reduction of whole sums.
  TypedVector joined(std::span<const Sum> sums);
  /// Where the micro-tile's results go, in the order of its sums or of their groups.
  std::vector<Place> places_of_results();
  TypedVector load_output(ir::Scalar pointer, std::int64_t offset, const Place& place);
  void prefetch_output();
  void add_earlier_blocks(std::span<TypedVector> values, std::span<const Place> places);
  /// Cuts each place, and the vectors that go there, into pieces that `write` can take.
  void cut_for_write(std::vector<VectorState>& values, std::vector<Place>& places);
  void store(std::span<TypedVector> values, std::span<const Place> places);
  void cut_and_store(std::span<TypedVector> values, std::span<const Place> places);
  /// Lets vectors of this many instructions each take turns, while `held` registers stay in use.
  void interleave(std::span<const int> starts, double instructions, std::size_t held);

  // These are for a reduction with a state.
  VectorState empty_state();
  VectorState merged(const VectorState& a, const VectorState& b);
  /// A speculative kernel has only a bare total, which it takes for one term.
  VectorState state_of(const Sum& sum);
  void add_to_state(VectorState& state, const Offsets& base, Chunk chunk);
  /// What `add_terms` does for a state that must be prepared for its terms.
  void add_prepared_terms();
  /// Prepares the state once for these terms, and adds them.
  void add_together(const VectorState& state, std::span<const Place> terms);
  void assign(const VectorState& state, const VectorState& values);
  /// Whether an `argmax` reads its terms as several streams. Each needs a state of its own, to take
  /// positions in order.
  [[nodiscard]] bool has_streams_of_positions() const;
  void end_states();

  ir::Builder& builder_;
  Arithmetic arithmetic_;
  const Nest& nest_;
  const Formula& formula_;
  const Frame& frame_;
  const std::vector<int>& extents_;
  int vector_registers_;
  int lanes_;
  std::vector<planner::SignedProduct> products_;  // of a term, if it is made of multiply-adds
  bool is_plain_;
  bool compensates_;                      // within a block
  std::optional<core::Reduction> rules_;  // if it has a state
  bool prepares_;                         // its state for each body's terms
  int registers_per_sum_;
  bool lanes_are_reduced_;
  bool overlaps_;   // whether a short last vector steps back over its neighbour
  int copies_ = 1;  // of each sum, where lanes are reduced

  std::vector<Offsets> kept_;  // the micro-tile's points, but for those in lanes
  std::vector<Offsets> run_;   // those in lanes
  std::vector<Sum> sums_;
  std::array<std::optional<DisplacedRows>, kOutput> displaced_;
  std::array<std::optional<Gatherer>, kOutput> gatherers_;
  std::array<ir::Vector, kOutput> origins_;  // of positions, in every lane, once they are needed
  std::array<std::vector<Derived>, kOutput> derived_;
  std::array<Arithmetic::Known, kOutput> known_;  // of each `read`
  /// By their offsets: positions, and elements that were taken out of words.
  std::array<std::map<std::vector<std::int64_t>, TypedVector>, kOutput> computed_loads_;
  std::vector<std::int64_t> scratch_;
};

}  // namespace einsmith::cpu
