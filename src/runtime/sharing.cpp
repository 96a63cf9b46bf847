#include "runtime/sharing.h"

#include <einsmith/threads.h>

#include <utility>

#include "runtime/tasks.h"
#include "runtime/team.h"

namespace einsmith::runtime {
namespace {

constinit thread_local Member* present_member = nullptr;

class Membership {
 public:
  explicit Membership(Member& member) : outer_(std::exchange(present_member, &member)) {}
  ~Membership() { present_member = outer_; }
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

 private:
  Member* outer_;
};

}  // namespace

int usable_threads() { return present_member != nullptr ? 1 : get_num_threads(); }

void share(int threads, std::int64_t tasks, const std::function<void(std::int64_t)>& task) {
  if (present_member != nullptr) {
    for (std::int64_t n = 0; n < tasks; ++n) task(n);
    return;
  }
  Tasks all(tasks, 1, threads);
  run_team(threads, [&](Member& member) {
    const Membership membership(member);
    Tasks::Taker taker(all);
    while (const auto n = taker.take()) {
      if (member.stopped()) return;
      task(*n);
    }
  });
}

bool is_stopped() { return present_member != nullptr && present_member->stopped(); }

}  // namespace einsmith::runtime
