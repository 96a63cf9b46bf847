// Threads are fibers. They switch by jumping, since `swapcontext` makes a system call.
#undef _FORTIFY_SOURCE

#include <ucontext.h>

#include <array>
#include <csetjmp>
#include <cstddef>
#include <vector>

#include "simulator.h"

namespace einsmith::simulator {
namespace {

constexpr int kWarp = 32;

struct Barrier {
  int arrived = 0;
  long passed = 0;
};

struct Fiber {
  std::vector<std::byte> stack;
  jmp_buf place;
  bool has_ended;
};

void wait(bool for_warp);

std::array<Fiber, kSimulatedThreads> fibers;
std::array<Barrier, kSimulatedThreads / kWarp + 1> barriers;  // the last is the block's
jmp_buf scheduler;
SimulatedThread present = {{0}, {0}, wait};
const SimulatedKernel* present_kernel;
const long long* present_values;
bool has_moved;

[[gnu::noinline]] void jump(jmp_buf from, jmp_buf to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}

void yield() { jump(fibers[present.thread.x].place, scheduler); }

void wait(bool for_warp) {
  Barrier& barrier = for_warp ? barriers[present.thread.x / kWarp] : barriers.back();
  const long passed = barrier.passed;
  if (++barrier.arrived == (for_warp ? kWarp : kSimulatedThreads)) barrier = {0, passed + 1};
  has_moved = true;
  while (barrier.passed == passed) yield();
}

void live() {
  for (;;) {
    yield();
    present_kernel->run(&present, present_values);
    fibers[present.thread.x].has_ended = has_moved = true;
  }
}

[[gnu::noinline]] void start(Fiber& fiber) {
  fiber.stack.resize(64 << 10);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  context.uc_link = nullptr;
  makecontext(&context, live, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

}  // namespace

bool run_block(const SimulatedKernel& kernel, const long long* values, unsigned block) {
  present_kernel = &kernel;
  present_values = values;
  present.block.x = block;
  for (present.thread.x = 0; present.thread.x < kSimulatedThreads; ++present.thread.x) {
    Fiber& fiber = fibers[present.thread.x];
    if (fiber.stack.empty()) start(fiber);
    fiber.has_ended = false;
  }
  for (int ended = 0; ended < kSimulatedThreads;) {
    has_moved = false;
    for (unsigned n = 0; n < kSimulatedThreads; ++n) {
      // Both orders are tried, so that a missing barrier shows whichever way it matters.
      present.thread.x = block % 2 == 0 ? n : kSimulatedThreads - 1 - n;
      Fiber& fiber = fibers[present.thread.x];
      if (fiber.has_ended) continue;
      jump(scheduler, fiber.place);
      ended += fiber.has_ended ? 1 : 0;
    }
    if (!has_moved) return false;
  }
  return true;
}

}  // namespace einsmith::simulator
