#pragma once

#include <einsmith/dims.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/program.h"
#include "language/syntax.h"

namespace einsmith::language {

/// Finds the sizes of one statement's indices from the shapes of the tensors that they index.
class Extents {
 public:
  Extents(const Syntax& syntax, const Assignment& statement, bool strict);

  /// Throws if the shape does not fit. The axes of a tensor that is written never broadcast.
  void observe(const SyntaxNode& element, const Dims& shape, bool is_written);

  /// Adds the statement's loops to a program's. Throws if an index has no size.
  void declare(std::vector<core::Index>& indices);

  // The rest are for after that.

  /// With `...` spelled out.
  [[nodiscard]] std::vector<core::IndexId> loops(std::span<const int> indices) const;
  /// One for each axis of an element that was observed.
  [[nodiscard]] std::vector<core::IndexId> loops(const SyntaxNode& element,
                                                 const Dims& shape) const;
  /// The same, with `core::kBroadcast` where it applies.
  [[nodiscard]] std::vector<core::IndexId> subscripts(const SyntaxNode& element,
                                                      const Dims& shape) const;

 private:
  struct Axis {
    std::int64_t extent = -1;
    std::string_view tensor;  // which gave it that extent
    bool is_fixed = false;
    core::IndexId loop = 0;
  };
  /// Where an axis of a tensor is in `axes_`.
  struct Slot {
    int index;
    std::size_t from_end;
  };

  [[nodiscard]] bool is_ellipsis(int index) const {
    return statement_.indices[index].text == kEllipsis;
  }
  [[nodiscard]] std::vector<Slot> slots_of(const SyntaxNode& element, const Dims& shape) const;
  [[nodiscard]] std::string describe(const Slot& slot) const;

  const Syntax& syntax_;
  const Assignment& statement_;
  bool strict_;
  std::vector<std::vector<Axis>> axes_;  // one for each index; for `...`, its last axis first
};

}  // namespace einsmith::language
