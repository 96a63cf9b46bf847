#include "planner/fitting.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "planner/emit.h"
#include "planner/slicing.h"
#include "planner/tiling.h"

namespace einsmith::planner {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
// Less than this is not worth asking what the process may use.
constexpr double kAlwaysAffordableBytes = 4 << 20;
// No machine holds an array of this size, and sums of many might overflow.
constexpr double kHopelessBytes = 0x1p47;

/// Half of what the operands and the result leave. Operands may be mapped files, or repeat
/// themselves, so they cannot take everything.
double default_limit(const Tree& tree, const Machine& machine) {
  if (machine.memory_bytes == nullptr) return kUnbounded;
  const auto usable = static_cast<double>(machine.memory_bytes());
  double left = usable - tree.result.size() * size_of(tree.result.dtype);
  for (const Array& argument : tree.arguments) left -= argument.size() * size_of(argument.dtype);
  return std::max(left, usable / 8) / 2;
}

class Fitter {
 public:
  Fitter(const Tree& tree, const Request& request) : tree_(tree), request_(request) {}

  Nesting run(std::vector<Cut> slices) {
    Nesting wished{.slices = std::move(slices)};
    wished.hoisted = choose_hoisted(tree_, wished.slices, kUnbounded);
    choose_tiles(tree_, request_.machine, wished);
    if (!request_.memory_limit && all_bytes() <= kAlwaysAffordableBytes) return wished;
    limit_ = request_.memory_limit ? static_cast<double>(*request_.memory_limit)
                                   : default_limit(tree_, request_.machine);
    double least = workspace(wished);
    if (least <= limit_) return wished;

    std::vector<std::vector<Cut>> slicings = {wished.slices};
    if (!request_.slices) slicings = list_slicings(tree_, wished.slices, !tree_.strips_exponent);
    for (const std::vector<Cut>& cuts : slicings) {
      const Nesting plain{cuts};
      if (largest_bytes(plain) > limit_) continue;
      if (const double bytes = workspace(plain); bytes <= limit_) return hasten(plain, bytes);
    }
    for (auto cuts = slicings.rbegin(); cuts != slicings.rend(); ++cuts) {
      const Nesting plain{*cuts};
      if (largest_bytes(plain) >= least) continue;
      if (const double bytes = workspace(plain); bytes <= least) {
        least = bytes;
        wished = plain;
      }
    }
    wished.unmet_bytes = least;
    return wished;
  }

 private:
  /// Spends what the limit leaves on hoisting and on tiles.
  [[nodiscard]] Nesting hasten(Nesting nesting, double bytes) const {
    for (const double room : {kUnbounded, limit_ - bytes}) {
      Nesting hoisted{nesting.slices, choose_hoisted(tree_, nesting.slices, room)};
      if (workspace(hoisted) > limit_) continue;
      nesting = std::move(hoisted);
      break;
    }
    Nesting tiled = nesting;
    choose_tiles(tree_, request_.machine, tiled);
    return tiled.groups.empty() || workspace(tiled) > limit_ ? nesting : tiled;
  }

  /// As if every node's array were stored whole, side by side.
  [[nodiscard]] double all_bytes() const {
    const Extents extents = tree_.extents();
    double elements = 0;
    for (int node = tree_.first_step(); node <= tree_.root(); ++node) {
      elements += volume_of(tree_.nodes[node].kept, extents);
    }
    return elements * size_of(tree_.compute);
  }

  /// A quick bound on the workspace from below.
  [[nodiscard]] double largest_bytes(const Nesting& nesting) const {
    return largest_intermediate(tree_, nesting) * size_of(tree_.compute);
  }

  /// Exact, since places depend on sizes alone, and not on layouts.
  [[nodiscard]] double workspace(const Nesting& nesting) const {
    if (const double bytes = largest_bytes(nesting); bytes > kHopelessBytes) return bytes;
    std::vector<IndexOrder> layouts;
    layouts.reserve(tree_.nodes.size());
    for (const Tree::Node& node : tree_.nodes) layouts.push_back(node.kept);
    Plan trial;
    emit(tree_, nesting, layouts, tree_.result, request_.machine.threads, trial);
    return static_cast<double>(trial.workspace_bytes);
  }

  const Tree& tree_;
  const Request& request_;
  double limit_ = kUnbounded;
};

}  // namespace

Nesting choose_nesting(const Tree& tree, std::vector<Cut> slices, const Request& request) {
  if (slices.empty() && tree.root() == tree.first_step()) return {};  // nothing to shrink
  return Fitter(tree, request).run(std::move(slices));
}

double largest_intermediate(const Tree& tree, const Nesting& nesting) {
  const Extents extents = tree.extents(nesting.slices);
  double elements = 0;
  for (int node = tree.first_step(); node < tree.root(); ++node) {
    if (nesting.is_inside_group(node)) continue;
    elements = std::max(elements, volume_of(tree.nodes[node].kept, extents));
  }
  return elements;
}

}  // namespace einsmith::planner
