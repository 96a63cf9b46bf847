// Prints the time of a planned 4x4 product, to set beside NumPy's.

#include <einsmith/einsmith.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

namespace {

/// The best of many batches.
template <class Call>
double nanoseconds(const Call& call) {
  constexpr int kBatches = 200;
  constexpr int kCalls = 5000;
  double best = 1e9;
  for (int batch = 0; batch < kBatches; ++batch) {
    const auto start = std::chrono::steady_clock::now();
    for (int n = 0; n < kCalls; ++n) call();
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    best = std::min(best, spent.count() / kCalls);
  }
  return best;
}

}  // namespace

int main() {
  using einsmith::Tensor;
  const auto matrix = [] { return Tensor::zeros({4, 4}, einsmith::DType::f64); };
  const std::array operands = {matrix(), matrix()};
  const Tensor out = matrix();
  const einsmith::Plan fresh = einsmith::plan("ij,jk->ik", operands);
  const einsmith::Plan given = einsmith::plan("ij,jk->ik", operands, {.out = out});
  std::printf("to a new tensor: %.0f ns\n", nanoseconds([&] { return fresh(operands); }));
  std::printf("to a given one:  %.0f ns\n", nanoseconds([&] { return given(operands, out); }));
}
