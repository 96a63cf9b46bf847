#include "planner/fusion/fusion.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "planner/fitting.h"
#include "planner/fusion/products.h"

namespace einsmith::planner::fusion {
namespace {

// Storing an element and reading it back takes as long as this many instructions for each element:
// in a tile, and in memory.
constexpr double kNearStoreInstructions = 4;
constexpr double kFarStoreInstructions = 45;

class Fuser {
 public:
  Fuser(const core::Program& program, const Request& request, std::span<const Result> results)
      : program_(program), request_(request), values_(program.indices) {
    std::vector<Definition> all = read_program(program, request, values_);
    std::vector<int> numbers;
    std::vector<Definition> definitions;
    for (int n = 0; n < std::ssize(all); ++n) {
      if (std::ranges::count(results[n].shape, 0) > 0) continue;
      numbers.push_back(n);
      definitions.push_back(std::move(all[n]));
    }
    if (request.fuses) order_products(values_, definitions);
    for (std::size_t n = 0; n < numbers.size(); ++n) {
      add_output(numbers[n], definitions[n], results[numbers[n]].strides);
    }
  }

  /// At first it takes every stored value to stay in cache. Those that turn out not to are judged
  /// again, and if the limit is not met, nothing is stored only to save work.
  Fused run() && {
    if (outputs_.empty()) return {};
    Fused fused = attempt([](int) { return kNearStoreInstructions; });
    if (const std::set<int> far = far_values(fused); !far.empty()) {
      fused = attempt([&](int value) {
        return far.contains(value) ? kFarStoreInstructions : kNearStoreInstructions;
      });
    }
    if (fused.nesting.unmet_bytes == 0) return fused;
    Fused lean = attempt([](int) { return std::numeric_limits<double>::infinity(); });
    return std::move(lean.nesting.unmet_bytes < fused.nesting.unmet_bytes ? lean : fused);
  }

 private:
  /// A computed value that fills the result, element for element, is stored there.
  void add_output(int result, const Definition& definition, const Dims& strides) {
    Indices axes = definition.axes;
    std::erase(axes, core::kBroadcast);
    Use use = definition.use;
    const bool fills = use.indices.size() == axes.size() && distinct(use.indices) == use.indices;
    if (!fills || values_[use.value].operands.empty() ||
        std::ranges::count(stored_, use.value) > 0) {
      use = values_.copy(std::move(use), std::move(axes));
    }
    Output& output = outputs_.emplace_back(Output{result, use.value});
    for (const core::IndexId index : use.indices) {
      output.strides.push_back(
          strides[std::ranges::find(definition.axes, index) - definition.axes.begin()]);
    }
    stored_.push_back(use.value);
  }

  Fused attempt(const StoreCost& cost) {
    Storing storing = choose_stored(values_, stored_, cost, request_.fuses);
    Fused fused{assemble(program_, request_, values_,
                         draft_steps(values_, storing, stored_, request_.fuses), outputs_)};
    fused.nesting = choose_nesting(fused.assembly.graph, {}, request_);
    is_optional_ = std::move(storing.is_optional);
    is_optional_.resize(values_.size());
    return fused;
  }

  [[nodiscard]] std::set<int> far_values(const Fused& fused) const {
    const Graph& graph = fused.assembly.graph;
    std::set<int> far;
    for (int node = graph.first_step(); node <= graph.root(); ++node) {
      const int value = fused.assembly.values[node - graph.first_step()];
      const double bytes = values_.volume(values_[value].indices) * size_of(graph.dtype_of(node));
      if (is_optional_[value] && bytes > request_.machine.l3_bytes / 2 &&
          !fused.nesting.is_inside_group(graph, node)) {
        far.insert(value);
      }
    }
    return far;
  }

  const core::Program& program_;
  const Request& request_;
  Values values_;
  std::vector<Output> outputs_;
  std::vector<int> stored_;        // their values
  std::vector<bool> is_optional_;  // in the last attempt
};

}  // namespace

Fused fuse(const core::Program& program, const Request& request, std::span<const Result> results) {
  return Fuser(program, request, results).run();
}

}  // namespace einsmith::planner::fusion
