// Until one sparse factor is left, it takes the cheapest step of two kinds: two sparse factors give
// a sparse one, or a sparse factor and the dense ones that meet it give a dense one.

#include "sparse/network.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/interrupt.h"
#include "sparse/groups.h"
#include "sparse/pair.h"

namespace einsmith::sparse {
namespace {

bool meet(const Dims& a, const Dims& b) {
  return std::ranges::any_of(a, [&](std::int64_t label) { return ops::lists(b, label); });
}

class Reducer {
 public:
  explicit Reducer(Network& network) : network_(network), uses_(network.extents.size()) {}

  void run(bool may_become_dense) {
    while (network_.sparse.size() > 1) {
      runtime::check_interrupt();
      const Step step = cheapest_step(may_become_dense);
      step.second ? multiply_two(step.first, *step.second) : absorb(step.first);
    }
  }

 private:
  struct Step {
    double cost;
    std::size_t first;
    std::optional<std::size_t> second;
  };

  [[nodiscard]] double volume(const Dims& labels) const {
    constexpr double kMost = 1e100;  // so that no cost becomes NaN
    double product = 1;
    for (const std::int64_t label : labels)
      product = std::min(kMost, product * static_cast<double>(network_.extents[label]));
    return product;
  }

  void count_uses() {
    std::ranges::fill(uses_, 0);
    for (const std::int64_t label : network_.output) ++uses_[label];
    for (const SparseFactor& factor : network_.sparse) add_uses(factor.labels, 1);
    for (const DenseFactor& factor : network_.dense) add_uses(factor.labels, 1);
  }

  void add_uses(const Dims& labels, int count) {
    for (const std::int64_t label : labels) uses_[label] += count;
  }

  /// Those that are still in use, in the order of the output.
  [[nodiscard]] Dims still_used(const Dims& labels) const {
    Dims used;
    for (const std::int64_t label : joined(among(network_.output, labels), labels)) {
      if (uses_[label] > 0) used.push_back(label);
    }
    return used;
  }

  /// The labels of the product of a sparse factor and the dense ones that meet it, before and after
  /// its sum.
  std::pair<Dims, Dims> labels_around(const SparseFactor& sparse) {
    Dims all = sparse.labels;
    const auto count = [&](int change) {
      add_uses(sparse.labels, change);
      for (const DenseFactor& factor : network_.dense) {
        if (!meet(factor.labels, sparse.labels)) continue;
        add_uses(factor.labels, change);
        all = joined(all, factor.labels);
      }
    };
    count(-1);
    Dims kept = still_used(all);
    count(1);
    return {all, kept};
  }

  /// In terms of a dense row. It counts the step, and what the step changes about the entries that
  /// dense factors will meet later. Entries are taken to be spread evenly.
  Step cheapest_step(bool may_become_dense) {
    constexpr double kSparseTermCost = 8;
    constexpr std::size_t kMostCompared = 32;
    count_uses();
    const std::vector<SparseFactor>& sparse = network_.sparse;
    const auto entries = [&](std::size_t n) { return static_cast<double>(sparse[n].tensor.nnz()); };
    double width = 0;
    for (const DenseFactor& factor : network_.dense) {
      Dims own = factor.labels;
      for (const SparseFactor& other : sparse) own = besides(own, other.labels);
      width = std::max(width, volume(own));
    }
    std::optional<Step> best;
    const auto offer = [&](const Step& step) {
      if (!best || step.cost < best->cost) best = step;
    };
    for (std::size_t n = 0; n < std::min(sparse.size(), kMostCompared); ++n) {
      for (std::size_t other = n + 1; other < sparse.size(); ++other) {
        const double read = entries(n) + entries(other);
        const Dims shared = among(sparse[n].labels, sparse[other].labels);
        const double terms = entries(n) * entries(other) / std::max(1.0, volume(shared));
        // A shared label that stays makes every term an entry, which must then be sorted.
        const bool sums_all =
            std::ranges::all_of(shared, [&](std::int64_t label) { return uses_[label] == 2; });
        const double work = read + (sums_all ? 1 : kSparseTermCost) * terms;
        offer({kSparseTermCost * work + (terms - read) * width, n, other});
      }
      if (!may_become_dense) continue;
      const auto [all, kept] = labels_around(sparse[n]);
      if (keeps_entries(sparse[n], kept)) continue;
      offer({entries(n) * (volume(besides(all, sparse[n].labels)) - width) + 2 * volume(kept), n,
             std::nullopt});
    }
    return best.value();
  }

  template <class Test>
  Factors take_dense(const Test& test) {
    Factors taken;
    Factors left;
    for (DenseFactor& factor : network_.dense)
      (test(factor.labels) ? taken : left).push_back(std::move(factor));
    network_.dense = std::move(left);
    return taken;
  }

  SparseFactor take_sparse(std::size_t place) {
    SparseFactor factor = network_.sparse[place];
    network_.sparse.erase(network_.sparse.begin() + static_cast<std::ptrdiff_t>(place));
    return factor;
  }

  void absorb(std::size_t place) {
    const Dims kept = labels_around(network_.sparse[place]).second;
    const SparseFactor sparse = take_sparse(place);
    const Factors dense = take_dense([&](const Dims& own) { return meet(own, sparse.labels); });
    network_.dense.push_back({contract_to_dense(sparse, dense, kept, network_.extents, {}), kept});
  }

  /// Times the dense factors that have only its labels, which would keep those from being summed.
  SparseFactor scaled(SparseFactor sparse) {
    const Factors dense =
        take_dense([&](const Dims& own) { return besides(own, sparse.labels).empty(); });
    if (dense.empty()) return sparse;
    const Tensor values = Entrywise(sparse, network_.extents).per_entry(dense, {});
    sparse.tensor = Assembler::like(sparse.tensor, values);
    return sparse;
  }

  void multiply_two(std::size_t first, std::size_t second) {
    const SparseFactor b = scaled(take_sparse(second));
    const SparseFactor a = scaled(take_sparse(first));
    count_uses();
    network_.sparse.insert(
        network_.sparse.begin() + static_cast<std::ptrdiff_t>(first),
        multiply_pair(a, b, still_used(joined(a.labels, b.labels)), network_.extents));
  }

  Network& network_;
  std::vector<int> uses_;  // by label: how many factors have it, and the output
};

}  // namespace

bool Network::has_sparse_result() const {
  const auto is_kept = [&](const SparseFactor& factor) { return keeps_entries(factor, output); };
  if (std::ranges::any_of(sparse, is_kept)) return true;
  if (sparse.size() == 1 || besides(output, {}).size() < 2) return false;
  // The labels that shared ones lead to from the output's first, and how many factors have them.
  std::vector<bool> is_reached(extents.size());
  std::vector<bool> is_joined(sparse.size());
  const auto reached = [&](std::int64_t label) -> bool { return is_reached[label]; };
  is_reached[output[0]] = true;
  for (bool grows = true; std::exchange(grows, false);) {
    for (std::size_t n = 0; n < sparse.size(); ++n) {
      if (is_joined[n] || std::ranges::none_of(sparse[n].labels, reached)) continue;
      for (const std::int64_t label : sparse[n].labels) is_reached[label] = true;
      is_joined[n] = grows = true;
    }
  }
  return std::ranges::count(is_joined, true) > 1 && std::ranges::all_of(output, reached);
}

SparseTensor sparse_result_of(Network network) {
  Reducer(network).run(/*may_become_dense=*/false);
  const SparseFactor& last = network.sparse.front();
  // Labels that are yet to be summed are kept at first, as the leading axes.
  Dims labels = besides(last.labels, network.output);
  const int summed = static_cast<int>(labels.size());
  for (const std::int64_t label : network.output) labels.push_back(label);
  SparseTensor product = contract_to_sparse(last, network.dense, labels, network.extents);
  if (summed == 0) return product;
  return summed_by(product, ops::axes_between(summed, product.sparse_dim()), product.values());
}

Tensor dense_result_of(Network network, const Options& options) {
  Reducer(network).run(/*may_become_dense=*/true);
  const SparseFactor& last = network.sparse.front();
  if (!keeps_entries(last, network.output))
    return contract_to_dense(last, network.dense, network.output, network.extents, options);
  // It is a product, and no larger than the result.
  network.dense.push_back({last.tensor.to_dense(), last.labels});
  return contract_dense(network.dense, network.output, last.tensor.dtype(), options);
}

}  // namespace einsmith::sparse
