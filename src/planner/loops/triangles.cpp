#include "planner/loops/triangles.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "planner/triangle.h"
#include "planner/tuning.h"

namespace einsmith::planner {
namespace {

// The shortest sum that repays an epilogue's own pass over the output.
constexpr double kFewestPartedTerms = 192;

/// An intermediate has no layout or place yet, so it gets ones that serve to compare it.
Array stand_in_for(const Graph& graph, int node) {
  if (const Graph::View* view = graph.view_of(node))
    return view->of(stand_in_for(graph, view->source), graph.indices);
  if (graph.is_argument(node)) return graph.arguments[node];
  if (const Array* result = graph.result_of(node)) return *result;
  Array array = dense_array(axes_of(graph.nodes[node].kept, graph.indices), graph.dtype_of(node));
  array.place = {Place::Kind::workspace, node};
  return array;
}

FlatSum flat_sum_of(const Graph& graph, const Graph::Node& step, const Computation& computation,
                    std::span<const Array> inputs, const Array& output) {
  FlatSum sum;
  for (const core::IndexId index : step.loops) {
    const auto stride_in = [&](const Array& array) {
      return array.has(index) ? array.find(index)->stride : 0;
    };
    FlatSum::Loop loop{graph.indices[index].extent, {}, !contains(step.kept, index)};
    std::ranges::transform(inputs, loop.strides.begin(), stride_in);
    loop.strides[FlatSum::kOutput] = stride_in(output);
    sum.loops.push_back(loop);
  }
  for (int n = 0; n < std::ssize(inputs); ++n)
    sum.add_input(n, inputs[n].dtype, inputs[n].place.kind == Place::Kind::positions);
  int next = static_cast<int>(computation.reads.size());
  const auto take = [&](int count) {
    std::vector<int> auxiliaries(count);
    std::iota(auxiliaries.begin(), auxiliaries.end(), next);
    next += count;
    return auxiliaries;
  };
  for (int n = 0; const auto& [read, auxiliaries] : computation.reads)
    sum.add_read(n++, read, take(auxiliaries));
  sum.add_sum(computation.combine);
  sum.add_write(computation.write, take(computation.write_auxiliaries));
  return sum;
}

/// Most steps are told apart here, which keeps the planning of large networks quick.
bool has_positions_or_one_array_twice(const Graph& graph, const Graph::Node& step) {
  const auto source_of = [&](int input) {
    const int owner = graph.owner_of(input);
    if (!graph.is_argument(owner)) return std::pair(Place::Kind::workspace, std::int64_t{owner});
    return std::pair(graph.arguments[owner].place.kind, graph.arguments[owner].place.position);
  };
  return std::ranges::any_of(step.inputs, [&](int input) {
    const auto source = source_of(input);
    return source.first == Place::Kind::positions ||
           std::ranges::count(step.inputs, source, source_of) > 1;
  });
}

bool pairs_up(const Triangle::Pairing& pairing, std::span<const Array> inputs) {
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    const Place& own = inputs[n].place;
    const Place& other = inputs[pairing.partners[n]].place;
    if (own.kind != other.kind || own.offset != other.offset ||
        (own.kind != Place::Kind::positions && own.position != other.position)) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<TriangularStep> as_triangular(const Graph& graph, int node) {
  const Graph::Node& step = graph.nodes[node];
  const Computation& whole = step.computation;
  if (step.kept.size() < 2 || whole.reads.size() < 2 || whole.reduction != core::Op::add ||
      !whole.can_be_cut() || graph.is_sliced(node) ||
      !has_positions_or_one_array_twice(graph, step)) {
    return std::nullopt;
  }
  double outputs = 1;
  double terms = 1;
  for (const core::IndexId index : step.loops)
    (contains(step.kept, index) ? outputs : terms) *=
        static_cast<double>(graph.indices[index].extent);
  const auto is_too_large = [&](int array) {
    return graph.bytes_of(graph.owner_of(array), graph.extents()) > tuning::kHopelessBytes;
  };
  const DType compute = whole.combine.dtype();
  if (!is_worth_a_triangle(outputs, terms, compute) || is_too_large(node)) return std::nullopt;
  std::vector<Array> inputs;
  for (const int input : step.inputs) {
    if (graph.is_displaced(input) || is_too_large(input)) return std::nullopt;
    inputs.push_back(stand_in_for(graph, input));
  }
  const Array output = stand_in_for(graph, node);
  // The CPU turns a loop round in which the output runs backwards, and its inputs then start apart.
  if (std::ranges::any_of(output.axes, [](const Array::Axis& axis) { return axis.stride < 0; }))
    return std::nullopt;
  for (const bool is_parted : {false, true}) {
    if (is_parted && (whole.write.is_identity() || terms < kFewestPartedTerms)) break;
    if (is_parted) inputs.resize(inputs.size() - whole.write_auxiliaries);
    const std::optional<Triangle> triangle = find_triangle(
        flat_sum_of(graph, step, is_parted ? whole.before_write() : whole, inputs, output));
    const auto holds = [&](const Triangle::Pairing& pairing) { return pairs_up(pairing, inputs); };
    if (!triangle || std::ranges::none_of(triangle->pairings, holds)) continue;
    if (!is_parted && triangle->is_mirrored() && whole.is_in_place) continue;
    TriangularStep found{{}, triangle->share, triangle->is_mirrored(), is_parted};
    for (std::size_t n = 0; n < step.loops.size(); ++n) {
      if (triangle->slopes[n] != 0) found.sides.push_back(step.loops[n]);
    }
    return found;
  }
  return std::nullopt;
}

bool holds_its_sums(const Graph::Node& step) {
  const Computation& own = step.computation;
  return !own.is_in_place && own.write.dtype() == own.combine.dtype();
}

std::map<int, TriangularStep> list_triangular_steps(const Graph& graph, const Nesting& nesting,
                                                    const Request& request) {
  std::map<int, TriangularStep> all;
  if (request.machine.runs_rows) return all;
  for (int node = graph.first_step(); node <= graph.root(); ++node) {
    if (nesting.group_of(node) != nullptr) continue;
    std::optional<TriangularStep> step = as_triangular(graph, node);
    // The workspace has been fitted to a limit without room for the sums.
    if (!step || (step->is_parted && request.memory_limit && !holds_its_sums(graph.nodes[node])))
      continue;
    all.emplace(node, *std::move(step));
  }
  return all;
}

}  // namespace einsmith::planner
