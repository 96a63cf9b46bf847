#include "api/cache/canonical_sizes.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "api/cache/tuning.h"
#include "core/strides.h"

namespace einsmith::api {
namespace {

bool has_size(const Dims& sizes, std::int64_t size) {
  return std::ranges::find(sizes, size) != sizes.end();
}

/// A power of two, or three times one. People choose such sizes, and then keep them.
bool is_round(std::int64_t size) {
  return size >> std::countr_zero(static_cast<std::uint64_t>(size)) <= 3;
}

bool has_gaps(const Tensor* tensor) {
  const auto [begin, end] = core::address_range(*tensor);
  return static_cast<std::int64_t>(end - begin) > tensor->size() * size_of(tensor->dtype());
}

/// Whether each axis steps over all those of smaller strides.
bool is_nested(const Tensor& tensor) {
  const Dims axes = core::axes_by_stride(tensor);
  std::int64_t reach = 0;
  for (std::size_t n = axes.size(); n-- > 0;) {
    const std::int64_t stride = std::abs(tensor.strides()[axes[n]]);
    if (tensor.shape()[axes[n]] == 1) continue;
    if (stride <= reach) return false;
    reach += stride * (tensor.shape()[axes[n]] - 1);
  }
  return true;
}

}  // namespace

std::optional<CanonicalSizes> CanonicalSizes::of(std::span<const Tensor* const> tensors,
                                                 const Dims& fixed) {
  double elements = 0;
  double bytes = 0;
  for (const Tensor* tensor : tensors) {
    if (tensor->size() == 0 || !exec::is_on_cpu(*tensor)) return std::nullopt;
    elements += static_cast<double>(tensor->size());
    bytes += static_cast<double>(tensor->size()) * size_of(tensor->dtype());
  }
  if (bytes > tuning::kMostResizedBytes) return std::nullopt;
  std::int64_t most_fixed = tuning::kMostFixedSize;
  if (elements <= tuning::kMostTinyElements) most_fixed = tuning::kMostFixedTinySize;
  if (bytes > tuning::kLeastLargeBytes) most_fixed = tuning::kMostFixedLargeSize;
  // With no order of products to choose, one range serves all the smallest sizes.
  const std::int64_t least = tensors.size() <= 2 ? tuning::kMostFixedSize : 0;
  CanonicalSizes sizes;
  for (const Tensor* tensor : tensors) {
    for (const std::int64_t size : tensor->shape()) {
      if (size <= most_fixed || has_size(sizes.own_, size) || has_size(fixed, size)) continue;
      if (sizes.own_.size() == tuning::kMostVaryingSizes) return std::nullopt;
      auto canonical = static_cast<std::int64_t>(
          std::bit_ceil(static_cast<std::uint64_t>(std::max(size, least))));
      const std::int64_t step = std::max<std::int64_t>(canonical / 16, 1);
      while (has_size(sizes.canonical_, canonical) || has_size(fixed, canonical)) canonical += step;
      sizes.own_.push_back(size);
      sizes.canonical_.push_back(canonical);
    }
  }
  if (sizes.own_.empty()) return std::nullopt;
  // A view with gaps may be the used part of a buffer, and then only passes through a round size.
  const bool will_stay = std::ranges::all_of(sizes.own_, is_round) &&
                         std::ranges::max(sizes.own_) >= 2 * tuning::kMostFixedSize &&
                         std::ranges::none_of(tensors, has_gaps);
  return will_stay ? std::nullopt : std::optional(std::move(sizes));
}

Tensor CanonicalSizes::stand_in(const Tensor& tensor) const {
  Dims shape = tensor.shape();
  Dims strides = shape;
  const Dims axes = core::axes_by_stride(tensor);
  std::int64_t reach = 0;
  for (std::size_t n = axes.size(); n-- > 0;) {
    const std::int64_t axis = axes[n];
    const auto* const varying = std::ranges::find(own_, shape[axis]);
    if (varying != own_.end()) shape[axis] = canonical_[varying - own_.begin()];
    strides[axis] = 0;
    if (shape[axis] == 1 || tensor.strides()[axis] == 0) continue;
    // Only a gap between neighbouring elements bears on the planner's choices.
    strides[axis] = reach > 0 ? reach : std::min<std::int64_t>(std::abs(tensor.strides()[axis]), 2);
    reach = strides[axis] * shape[axis];
  }
  Tensor made = Tensor::placeholder(shape, tensor.dtype(), strides);
  if (tensor.conjugated()) made.set_conjugated(true);
  if (tensor.negated()) made.set_negated(true);
  return made;
}

bool CanonicalSizes::fix(const Dims& extents, Dims& fixed) const {
  const std::size_t before = fixed.size();
  for (std::size_t n = 0; n < own_.size(); ++n) {
    if (has_size(extents, canonical_[n])) fixed.push_back(own_[n]);
  }
  return fixed.size() > before;
}

bool has_plain_destinations(const exec::Call& call) {
  const auto is_plain = [](const std::optional<Tensor>& out) { return !out || is_nested(*out); };
  const auto is_told = [&](const planner::Overlap& overlap) {
    if (overlap.with != planner::Overlap::With::argument_at_same_address) return true;
    const Tensor& argument = call.arguments[overlap.other];
    const Tensor& destination = *call.destination(overlap.result);
    return argument.shape() == destination.shape() && argument.strides() == destination.strides();
  };
  return std::ranges::all_of(call.destinations, is_plain) &&
         std::ranges::all_of(call.overlaps, is_told);
}

}  // namespace einsmith::api
