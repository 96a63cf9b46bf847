#pragma once

// What the simulator and the kernels that it compiles share.

inline constexpr int kSimulatedThreads = 256;

/// The simulator updates it whenever another thread runs.
struct SimulatedThread {
  struct Index {
    unsigned x;
  };

  Index thread;
  Index block;
  void (*wait)(bool for_warp);
};

struct SimulatedKernel {
  int parameters;
  void (*run)(const SimulatedThread* thread, const long long* values);
};
