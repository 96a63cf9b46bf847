#include "language/extents.h"

#include <algorithm>

#include "core/message.h"

namespace einsmith::language {

using core::concat;
using core::counted;

Extents::Extents(const Syntax& syntax, const Assignment& statement, bool strict)
    : syntax_(syntax), statement_(statement), strict_(strict) {
  for (int index = 0; index < std::ssize(statement.indices); ++index) {
    axes_.emplace_back(is_ellipsis(index) ? 0 : 1);
  }
}

std::vector<Extents::Slot> Extents::slots_of(const SyntaxNode& element, const Dims& shape) const {
  const bool has_ellipsis =
      std::ranges::any_of(element.indices, [this](int index) { return is_ellipsis(index); });
  const std::size_t named = element.indices.size() - (has_ellipsis ? 1 : 0);
  if (has_ellipsis ? shape.size() < named : shape.size() != named) {
    syntax_.fail_at(element.place, ErrorCode::shape,
                    concat("'", element.tensor, "' has shape ", shape, ", but ",
                           counted(named, "index", "indices")));
  }
  std::vector<Slot> slots;
  for (const int index : element.indices) {
    std::size_t count = is_ellipsis(index) ? shape.size() - named : 1;
    while (count-- > 0) slots.push_back({index, count});
  }
  return slots;
}

std::string Extents::describe(const Slot& slot) const {
  if (is_ellipsis(slot.index)) return concat("axis -", slot.from_end + 1, " of '...'");
  return concat("index '", statement_.indices[slot.index].text, "'");
}

void Extents::observe(const SyntaxNode& element, const Dims& shape, bool is_written) {
  const std::vector<Slot> slots = slots_of(element, shape);
  for (std::size_t n = 0; n < slots.size(); ++n) {
    const auto [index, from_end] = slots[n];
    const auto refuse = [&](std::int64_t extent, std::string_view tensor) {
      syntax_.fail_at(element.place, ErrorCode::shape,
                      concat(describe(slots[n]), " is ", extent, " in '", tensor, "' and ",
                             shape[n], " in '", element.tensor, "'"));
    };
    const bool is_named = !is_ellipsis(index);
    for (std::size_t earlier = 0; is_named && earlier < n; ++earlier) {
      if (slots[earlier].index == index && shape[earlier] != shape[n]) {
        refuse(shape[earlier], element.tensor);
      }
    }

    if (axes_[index].size() <= from_end) axes_[index].resize(from_end + 1);
    Axis& axis = axes_[index][from_end];
    const bool broadcasts = !strict_ || !is_named;
    if (axis.extent < 0 || (broadcasts && axis.extent == 1 && !axis.is_fixed)) {
      axis = {shape[n], element.tensor};
    } else if (shape[n] != axis.extent && (!broadcasts || shape[n] != 1 || is_written)) {
      refuse(axis.extent, axis.tensor);
    }
    axis.is_fixed = axis.is_fixed || is_written;
  }
}

void Extents::declare(std::vector<core::Index>& indices) {
  for (int index = 0; index < std::ssize(axes_); ++index) {
    const auto& [name, place] = statement_.indices[index];
    for (std::size_t from_end = axes_[index].size(); from_end-- > 0;) {
      Axis& axis = axes_[index][from_end];
      if (axis.extent < 0) {
        syntax_.fail_at(place, ErrorCode::shape,
                        concat("index '", name,
                               "' has no size, since no argument, earlier result or destination is "
                               "indexed by it"));
      }
      axis.loop = static_cast<core::IndexId>(indices.size());
      indices.push_back({is_ellipsis(index) ? concat("_", from_end + 1) : name, axis.extent});
    }
  }
}

std::vector<core::IndexId> Extents::loops(std::span<const int> indices) const {
  std::vector<core::IndexId> result;
  for (const int index : indices) {
    for (std::size_t n = axes_[index].size(); n-- > 0;) result.push_back(axes_[index][n].loop);
  }
  return result;
}

std::vector<core::IndexId> Extents::loops(const SyntaxNode& element, const Dims& shape) const {
  std::vector<core::IndexId> result;
  for (const auto& [index, from_end] : slots_of(element, shape)) {
    result.push_back(axes_[index][from_end].loop);
  }
  return result;
}

std::vector<core::IndexId> Extents::subscripts(const SyntaxNode& element, const Dims& shape) const {
  std::vector<core::IndexId> result;
  for (const auto& [index, from_end] : slots_of(element, shape)) {
    const Axis& axis = axes_[index][from_end];
    result.push_back(axis.extent == shape[result.size()] ? axis.loop : core::kBroadcast);
  }
  return result;
}

}  // namespace einsmith::language
