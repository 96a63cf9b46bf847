#include "blas/sharing.h"

#include <einsmith/threads.h>

#include <utility>

#include "runtime/tasks.h"
#include "runtime/team.h"

namespace einsmith::blas {
namespace {

constinit thread_local runtime::Member* present_member = nullptr;

class Membership {
 public:
  explicit Membership(runtime::Member& member) : outer_(std::exchange(present_member, &member)) {}
  ~Membership() { present_member = outer_; }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

 private:
  runtime::Member* outer_;
};

}  // namespace

int usable_threads() { return present_member != nullptr ? 1 : get_num_threads(); }

void share(int threads, Index tasks, const std::function<void(Index)>& task) {
  if (present_member != nullptr) {
    for (Index n = 0; n < tasks; ++n) task(n);
    return;
  }
  runtime::Tasks all(tasks, 1, threads);
  runtime::run_team(threads, [&](runtime::Member& member) {
    const Membership membership(member);
    runtime::Tasks::Taker taker(all);
    while (const auto n = taker.take()) {
      if (member.stopped()) return;
      task(*n);
    }
  });
}

bool is_stopped() { return present_member != nullptr && present_member->stopped(); }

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
