#include "blas/tuning.h"

#include <algorithm>

#include "core/dtype_traits.h"
#include "cpu/target.h"

namespace einsmith::blas {
namespace {

constexpr Index kDepthBytes = 2048;  // deep enough to hide the output's traffic
constexpr Index kLeastDepth = 192;
constexpr Index kMostDepth = 384;
constexpr Index kSecondCacheParts = 3;  // the right factor and the output pass through it too
constexpr Index kMostLeftBytes = 512 << 10;
constexpr Index kRightBytes = 3 << 20;  // wide enough to hide the packing of the left factor

}  // namespace

const Geometry& make_geometry(DType type) {
  const cpu::Target& target = cpu::default_target();
  const int bytes = size_of(type);
  const int parts = core::is_complex(type) ? 2 : 1;
  const bool is_roomy = target.vector_registers >= 32;
  auto& sizes = *new Geometry;
  sizes.lanes = target.vector_bytes / bytes;
  sizes.lane_shift = std::countr_zero(static_cast<unsigned>(sizes.lanes));
  sizes.fmas_per_term = static_cast<double>(parts) / sizes.lanes;
  sizes.tile_rows = (is_roomy ? 3 : 2) * sizes.lanes;
  sizes.tile_columns = (is_roomy ? 8 : 6) / parts;
  sizes.group = 8 / parts;
  sizes.small_group = is_roomy ? sizes.group : sizes.group / 2;
  sizes.depth = std::clamp(kDepthBytes / bytes, kLeastDepth, kMostDepth);
  const auto fitting = [&](Index room, Index unit) {
    return std::max<Index>(room / (sizes.depth * bytes) / unit, 1) * unit;
  };
  sizes.block_rows =
      fitting(std::min(target.l2_bytes / kSecondCacheParts, kMostLeftBytes), sizes.tile_rows);
  sizes.block_columns = fitting(kRightBytes, sizes.tile_columns);
  return sizes;
}

}  // namespace einsmith::blas
