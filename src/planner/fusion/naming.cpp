#include "planner/fusion/naming.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

namespace einsmith::planner::fusion {
namespace {

using core::IndexId;

/// Classes of loops, of which no two belong to one step.
class Sharing {
 public:
  Sharing(const Values& values, std::vector<Draft>& drafts) : values_(values), drafts_(drafts) {}

  std::vector<core::Index> run() && {
    for (int step = 0; step < std::ssize(drafts_); ++step) number_loops(step);
    join_all();
    std::vector<core::Index> indices;
    std::vector<IndexId> numbers(loops_.size(), -1);
    // Later steps give the names, as the last statement does in the user's mind.
    std::set<std::pair<int, std::string>> taken;
    for (int loop = static_cast<int>(loops_.size()); loop-- > 0;) {
      const int head = head_of(loop);
      if (numbers[head] >= 0) continue;
      numbers[head] = static_cast<IndexId>(indices.size());
      core::Index& index = indices.emplace_back(values_.indices()[loops_[loop].index]);
      if (index.name.empty()) index.name += 'i';
      const auto is_taken = [&](int step) { return taken.contains({step, index.name}); };
      while (std::ranges::any_of(loops_[head].steps, is_taken)) index.name += '\'';
      for (const int step : loops_[head].steps) taken.emplace(step, index.name);
    }
    for (Draft& draft : drafts_) {
      replace_indices(draft, [&](int loop) { return numbers[head_of(loop)]; });
    }
    return indices;
  }

 private:
  struct Loop {
    IndexId index;
    int parent;
    std::set<int> steps;  // of its class, if it is the head
  };

  template <class Function>
  static void replace_indices(Draft& draft, const Function& function) {
    const auto replace = [&](Indices& all) { std::ranges::transform(all, all.begin(), function); };
    replace(draft.output.indices);
    replace(draft.reduced);
    for (Use& input : draft.inputs) replace(input.indices);
  }

  void number_loops(int step) {
    std::map<IndexId, int> numbers;
    replace_indices(drafts_[step], [&](IndexId index) {
      const auto [entry, is_new] = numbers.try_emplace(index, static_cast<int>(loops_.size()));
      if (is_new) loops_.push_back({index, entry->second, {step}});
      return entry->second;
    });
  }

  void join_all() {
    std::map<int, std::vector<const Use*>> uses;  // of each array; that of its maker first
    for (const Draft& draft : drafts_) {
      uses[draft.output.value].push_back(&draft.output);
      for (const Use& input : draft.inputs) {
        if (values_[input.value].kind != Value::Kind::position) uses[input.value].push_back(&input);
      }
    }
    // An argument can be read under any names, so it comes last.
    std::vector<int> arrays;
    arrays.reserve(uses.size());
    for (const auto& [value, all] : uses) arrays.push_back(value);
    std::ranges::stable_sort(arrays, std::greater(), [this](int value) {
      return std::pair(values_[value].kind != Value::Kind::argument,
                       values_.volume(values_[value].indices));
    });
    for (const int value : arrays) {
      const Use& first = *uses[value].front();
      for (const Use* use : uses[value]) {
        for (std::size_t n = 0; n < first.indices.size(); ++n)
          join(first.indices[n], use->indices[n]);
      }
    }
  }

  void join(int a, int b) {
    a = head_of(a);
    b = head_of(b);
    if (loops_[a].steps.size() < loops_[b].steps.size()) std::swap(a, b);
    std::set<int>& steps = loops_[a].steps;
    if (std::ranges::any_of(loops_[b].steps, [&](int step) { return steps.contains(step); }))
      return;
    steps.merge(loops_[b].steps);
    loops_[b].parent = a;
  }

  [[nodiscard]] int head_of(int loop) const {
    while (loops_[loop].parent != loop) loop = loops_[loop].parent;
    return loop;
  }

  const Values& values_;
  std::vector<Draft>& drafts_;
  std::vector<Loop> loops_;
};

}  // namespace

std::vector<core::Index> share_indices(const Values& values, std::vector<Draft>& drafts) {
  return Sharing(values, drafts).run();
}

}  // namespace einsmith::planner::fusion
