#include "blas/sharing.h"

namespace einsmith::blas {

Range part_of(Range whole, Index part, Index parts, Index unit, Slope slope) {
  const auto start = [&](Index n) {
    if (n == parts) return whole.end;
    double before = static_cast<double>(n) / static_cast<double>(parts);
    if (slope == Slope::rising) before = std::sqrt(before);
    if (slope == Slope::falling) before = 1 - std::sqrt(1 - before);
    const double units = before * static_cast<double>(whole.size()) / static_cast<double>(unit);
    return std::min<Index>(whole.begin + std::llround(units) * unit, whole.end);
  };
  return {start(part), start(part + 1)};
}

}  // namespace einsmith::blas
