#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cpu/ir/builder.h"
#include "cpu/kernels/displaced_rows.h"

namespace einsmith::cpu {

/// Where each lane's element lies, in bytes from an operand's pointer.
using LaneOffsets = std::span<const std::int64_t>;

/// Element n of the result is element `sources[n]` of a followed by b, or anything if that is
/// negative or missing. Elements have 4, 8 or 16 bytes.
ir::Vector shuffle_elements(ir::Builder& builder, int element_bytes, ir::Vector a, ir::Vector b,
                            std::span<const int> sources);

/// Transposes the square that each block of 16 bytes of the 2 or 4 rows forms.
std::vector<ir::Vector> transpose_blocks(ir::Builder& builder, std::vector<ir::Vector> rows);

/// Stores the first lanes of `vector`, and touches no other byte.
void scatter(ir::Builder& builder, ir::Scalar pointer, int element_bytes, LaneOffsets offsets,
             ir::Vector vector);

/// Brings one operand's elements into lanes, within one block of straight code. It picks the
/// cheapest way for each pattern of offsets, and loads nothing twice.
class Gatherer {
 public:
  /// `list_elements` gives the offsets of all that the block reads. A load may span only these and
  /// the gaps between near neighbours, so it never leaves the operand. Those of an output
  /// are not spanned, since other threads may be writing there.
  Gatherer(ir::Builder& builder, ir::Scalar pointer, int element_bytes, bool is_output,
           std::function<std::vector<std::int64_t>()> list_elements, DisplacedRows* rows = nullptr);

  /// Lanes beyond the offsets are unspecified.
  ir::Vector load(LaneOffsets offsets);

  /// Lanes of 4 bytes, and the byte of each at which its element starts.
  struct Words {
    ir::Vector vector;
    std::vector<int> places;
  };
  /// Shuffles move no less than 4 bytes. So scattered narrower elements come with their neighbours,
  /// if those are wanted too and the lanes have room. Empty where `load` is no slower.
  std::optional<Words> load_words(LaneOffsets offsets);

  /// If the offsets name adjacent elements twice each, those elements once each.
  std::optional<ir::Vector> load_if_each_twice(LaneOffsets offsets);

  /// Asks for the lines that lie `distance` past these offsets, each once.
  void prefetch(LaneOffsets offsets, std::int64_t distance, int level);

  /// The first (0) or second (1) half of one element, repeated.
  ir::Vector broadcast_half(std::int64_t offset, int half);

 private:
  struct Loaded {
    std::vector<std::int64_t> offsets;
    ir::Vector vector;
  };
  /// Adjacent bytes that one load fetches.
  struct Window {
    std::int64_t start = 0;
    int bytes = 0;
    ir::Vector vector;  // invalid until it is loaded
  };

  [[nodiscard]] std::optional<ir::Vector> find_loaded(LaneOffsets offsets) const;
  ir::Vector load_anew(LaneOffsets offsets);
  ir::Vector load_pieces(LaneOffsets offsets);
  std::vector<Window> cover(LaneOffsets offsets);
  bool spans_gap(const Window& window);
  ir::Vector load_from(std::vector<Window> windows, LaneOffsets offsets);
  std::optional<ir::Vector> load_transposed(LaneOffsets offsets);
  const std::vector<std::int64_t>& elements();
  [[nodiscard]] ir::Address at(std::int64_t offset) const {
    return rows_ != nullptr ? rows_->at(offset) : ir::Address{pointer_, {}, offset};
  }

  ir::Builder& builder_;
  ir::Scalar pointer_;
  int element_bytes_;
  bool is_output_;
  std::function<std::vector<std::int64_t>()> list_elements_;
  DisplacedRows* rows_;                 // if the operand is displaced
  std::vector<std::int64_t> elements_;  // sorted; listed only when a load needs them
  std::vector<Loaded> loaded_;
  std::vector<Window> windows_;
  std::vector<Window> halves_;
  std::vector<std::int64_t> prefetched_;
  std::unique_ptr<Gatherer> words_;  // of neighbouring narrow elements; made when first needed
};

}  // namespace einsmith::cpu
