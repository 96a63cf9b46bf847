// Usage: race_blas DROP_IN OPENBLAS [PATTERN]
// Times the drop-in beside OpenBLAS on the same memory, through the same Fortran calls, and the
// batched routines beside loops over OpenBLAS. PATTERN picks routines by name.

#include <einsmith/blas.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <regex>
#include <thread>
#include <vector>

#include "peer.h"

namespace bench {
namespace {

namespace blas = einsmith::blas;
using Clock = std::chrono::steady_clock;
using Work = std::function<void()>;

constexpr int kRounds = 4;
constexpr int kMostRounds = 24;
constexpr double kWideGap = 3;
constexpr double kSecondsPerRound = 0.008;
constexpr double kLeastSample = 1e-4;
// Longer than either library's threads spin, once OPENBLAS_THREAD_TIMEOUT is 20.
constexpr std::chrono::milliseconds kRest{2};
constexpr int kLargest = 2000;
constexpr int kBandWidth = 24;
constexpr int kBatch = 1024;
constexpr int kLongFactor = 1'000'000;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// With a `reset`, which is not timed, a sample is one call.
double best_time(const Work& work, const Work& reset) {
  std::this_thread::sleep_for(kRest);
  double best = 1e9;
  int calls = 1;
  int samples = 0;
  for (const auto start = Clock::now(); samples++ < 2 || seconds_since(start) < kSecondsPerRound;) {
    if (reset) reset();
    const auto before = Clock::now();
    for (int n = 0; n < calls; ++n) work();
    const double taken = seconds_since(before);
    best = std::min(best, taken / calls);
    if (taken < kLeastSample && !reset) calls *= 2;
  }
  return best;
}

double mean(const std::vector<double>& ratios) {
  double logs = 0;
  for (const double ratio : ratios) logs += std::log(ratio);
  return std::exp(logs / static_cast<double>(ratios.size()));
}

struct Race {
  Library ours;
  Library peer;
  std::regex pattern;
  std::map<std::string, std::vector<double>> groups;
  std::multimap<double, std::string> routines;

  /// `time(size)` gives our seconds and the peer's.
  template <class Time>
  void row(const std::string& group, const std::string& name, const std::vector<int>& sizes,
           Time time) {
    if (!std::regex_search(name, pattern)) return;
    std::printf("%-16s", name.c_str());
    std::vector<double> ratios;
    for (const int size : sizes) {
      const auto [our_time, peer_time] = time(size);
      ratios.push_back(peer_time / our_time);
      std::printf(" |%7d %9.3f %5.2f", size, our_time * 1e6, ratios.back());
    }
    std::printf(" | %5.2f\n", mean(ratios));
    std::fflush(stdout);
    groups[group].push_back(mean(ratios));
    if (group.starts_with("level")) routines.emplace(mean(ratios), name);
  }
};

std::array<double, 2> side_by_side(const Work& ours, const Work& peer, const Work& reset = {}) {
  std::array<double, 2> best = {1e9, 1e9};
  // Now and then two threads wake on one core, so a wide gap gets more rounds.
  const auto is_lopsided = [&] {
    return std::ranges::max(best) > kWideGap * std::ranges::min(best);
  };
  for (int round = 0; round < kRounds || (round < kMostRounds && is_lopsided()); ++round) {
    best = {std::min(best[0], best_time(ours, reset)), std::min(best[1], best_time(peer, reset))};
  }
  return best;
}

template <class T>
class Routines {
 public:
  Routines(Race& race, char prefix) : race_(race), prefix_(1, prefix) {
    std::mt19937 random(1);
    std::uniform_real_distribution<R> uniform(-1, 1);
    auto* parts = reinterpret_cast<R*>(source_.data());
    std::generate_n(parts, source_.size() * sizeof(T) / sizeof(R), [&] { return uniform(random); });
  }

  void run() {
    level1();
    level2();
    level3();
    long_sums();
    batches();
  }

 private:
  using R = blas::Real<T>;
  static constexpr bool kIsComplex = blas::ComplexElement<T>;
  static constexpr T kAlpha = 0.75;  // its first half serves as a real one

  /// `body(routine, size)` makes one call. A triangle is near the identity, so that repeated
  /// products and solves in place neither overflow nor vanish.
  template <class Body>
  void add(int level, const std::string& name, const std::string& form, Body body,
           const std::function<std::size_t(std::size_t, std::size_t)>& diagonal = {}) {
    static const std::array<std::vector<int>, 3> sizes = {
        {{100, 1000, 30000, 2000000}, {16, 100, 500, kLargest}, {8, 32, 100, 300, 1000}}};
    const std::array symbols = {race_.ours.find(name), race_.peer.find(name)};
    race_.row("level " + std::to_string(level), name + " " + form, sizes[level - 1], [&](int n) {
      const std::size_t used = level == 1 ? n : n * std::max(n, 2 * kBandWidth + 1);
      for (T* array : {a(), b(), c()}) std::copy_n(source_.data(), used, array);
      if (diagonal) {
        std::transform(a(), a() + used, a(), [](T value) { return value * R(1e-9); });
        for (int j = 0; j < n; ++j) a()[diagonal(j, n)] = 1;
      }
      return side_by_side([&] { body(symbols[0], n); }, [&] { body(symbols[1], n); });
    });
  }

  void level1() {
    const std::string p = prefix_;
    const std::string real = sizeof(R) == 4 ? "s" : "d";
    const auto pair = [&](void* f, int n) { call(f, n, a(), 1, b(), 1); };
    const auto lone = [&](void* f, int n) { call(f, n, a(), 1); };
    for (const char* name : {"copy", "swap", kIsComplex ? "dotc" : "dot"})
      add(1, p + name, "", pair);
    for (const char* name : {"nrm2", "asum"}) add(1, (kIsComplex ? real : "") + p + name, "", lone);
    add(1, "i" + p + "amax", "", lone);
    add(1, p + "axpy", "", [&](void* f, int n) { call(f, n, kAlpha, a(), 1, b(), 1); });
    add(1, p + "scal", "", [&](void* f, int n) { call(f, n, T{-1}, a(), 1); });
    add(1, p + (kIsComplex ? real : "") + "rot", "",
        [&](void* f, int n) { call(f, n, a(), 1, b(), 1, R(0.6), R(0.8)); });
  }

  void level2() {
    const std::string p = prefix_;
    const std::string dense = p + (kIsComplex ? "he" : "sy");
    const std::string other = p + (kIsComplex ? "h" : "s");
    const int k = kBandWidth;
    for (const char* op : {"N", "T"}) {
      add(2, p + "gemv", op,
          [&](void* f, int n) { call(f, op, n, n, kAlpha, a(), n, b(), 1, T{1}, c(), 1); });
      add(2, p + "gbmv", op, [&](void* f, int n) {
        call(f, op, n, n, k, k, kAlpha, a(), 2 * k + 1, b(), 1, T{1}, c(), 1);
      });
    }
    add(2, dense + "mv", "L",
        [&](void* f, int n) { call(f, "L", n, kAlpha, a(), n, b(), 1, T{1}, c(), 1); });
    add(2, other + "bmv", "L",
        [&](void* f, int n) { call(f, "L", n, k, kAlpha, a(), k + 1, b(), 1, T{1}, c(), 1); });
    add(2, other + "pmv", "U",
        [&](void* f, int n) { call(f, "U", n, kAlpha, a(), b(), 1, T{1}, c(), 1); });
    for (const char* name : {"mv", "sv"}) {
      for (const char* op : {"N", "T"}) {
        add(
            2, p + "tr" + name, op,
            [&](void* f, int n) { call(f, "L", op, "N", n, a(), n, b(), 1); }, on_dense_diagonal);
      }
      add(
          2, p + "tb" + name, "N",
          [&](void* f, int n) { call(f, "L", "N", "N", n, k, a(), k + 1, b(), 1); },
          [](std::size_t j, std::size_t /*n*/) { return j * (kBandWidth + 1); });
      add(
          2, p + "tp" + name, "T", [&](void* f, int n) { call(f, "U", "T", "N", n, a(), b(), 1); },
          [](std::size_t j, std::size_t /*n*/) { return j * (j + 3) / 2; });
    }
    add(2, p + (kIsComplex ? "gerc" : "ger"), "",
        [&](void* f, int n) { call(f, n, n, kAlpha, b(), 1, c(), 1, a(), n); });
    add(2, dense + "r", "U", [&](void* f, int n) { call(f, "U", n, kAlpha, b(), 1, a(), n); });
    add(2, dense + "r2", "L",
        [&](void* f, int n) { call(f, "L", n, kAlpha, b(), 1, c(), 1, a(), n); });
    add(2, other + "pr", "L", [&](void* f, int n) { call(f, "L", n, kAlpha, b(), 1, a()); });
    add(2, other + "pr2", "U",
        [&](void* f, int n) { call(f, "U", n, kAlpha, b(), 1, c(), 1, a()); });
  }

  void level3() {
    const std::string p = prefix_;
    const std::string kind = p + (kIsComplex ? "he" : "sy");
    for (const char* ops : {"NN", "NT", "TN"}) {
      add(3, p + "gemm", ops, [&](void* f, int n) {
        call(f, ops, ops + 1, n, n, n, kAlpha, a(), n, b(), n, T{1}, c(), n);
      });
    }
    add(3, p + "gemm", "k=32", [&](void* f, int n) {
      call(f, "N", "N", n, n, std::min(n, 32), kAlpha, a(), n, b(), n, T{1}, c(), n);
    });
    add(3, p + "gemm", "n=8",
        [&](void* f, int n) { call(f, "N", "N", n, 8, n, kAlpha, a(), n, b(), n, T{1}, c(), n); });
    for (const char* side : {"L", "R"}) {
      add(3, kind + "mm", side,
          [&](void* f, int n) { call(f, side, "L", n, n, kAlpha, a(), n, b(), n, T{1}, c(), n); });
      for (const char* name : {"trmm", "trsm"}) {
        add(
            3, p + name, side,
            [&](void* f, int n) { call(f, side, "L", "N", "N", n, n, T{1}, a(), n, b(), n); },
            on_dense_diagonal);
      }
    }
    add(3, kind + "rk", "LN",
        [&](void* f, int n) { call(f, "L", "N", n, n, kAlpha, a(), n, T{1}, c(), n); });
    add(3, kind + "r2k", "UC",
        [&](void* f, int n) { call(f, "U", "C", n, n, kAlpha, a(), n, b(), n, T{1}, c(), n); });
  }

  /// The size is the output's order, and each factor has `kLongFactor` elements.
  void long_sums() {
    const auto add_long = [&](const std::string& name, const std::string& form, auto body) {
      const std::array symbols = {race_.ours.find(name), race_.peer.find(name)};
      race_.row("long sums", name + " long " + form, {4, 16, 64}, [&](int n) {
        for (T* array : {a(), b(), c()}) std::copy_n(source_.data(), kLongFactor, array);
        const int k = kLongFactor / n;
        return side_by_side([&] { body(symbols[0], n, k); }, [&] { body(symbols[1], n, k); });
      });
    };
    add_long(prefix_ + "gemm", "NT", [&](void* f, int n, int k) {
      call(f, "N", "T", n, n, k, kAlpha, a(), n, b(), n, T{0}, c(), n);
    });
    add_long(prefix_ + "gemm", "TN", [&](void* f, int n, int k) {
      call(f, "T", "N", n, n, k, kAlpha, a(), k, b(), k, T{0}, c(), n);
    });
    add_long(prefix_ + "syrk", "LT",
             [&](void* f, int n, int k) { call(f, "L", "T", n, k, kAlpha, a(), k, T{0}, c(), n); });
  }

  void batches() {
    const std::vector<int> orders = {4, 8, 13, 16, 24, 32};
    void* const gemm = race_.peer.find(prefix_ + "gemm");
    void* const getrf = race_.peer.find(prefix_ + "getrf");
    void* const getri = race_.peer.find(prefix_ + "getri");
    std::vector<int> pivots(kBatch * orders.back());
    std::vector<int> info(kBatch);
    const auto add_batch = [&](const std::string& name, auto ours, auto peer) {
      race_.row("batched " + name, prefix_ + name + " batched", orders, [&](int n) {
        const auto list = [n](T* first) {
          std::vector<T*> matrices(kBatch);
          for (int i = 0; i < kBatch; ++i) matrices[i] = first + i * n * n;
          return matrices;
        };
        const std::array lists = {list(a()), list(b()), list(c())};
        const Work reset = [&] { std::copy_n(source_.data(), kBatch * n * n, a()); };
        std::copy_n(source_.data(), kBatch * n * n, b());
        reset();
        const auto loop = [&] {
          for (int i = 0; i < kBatch; ++i) peer(n, lists[0][i], lists[1][i], lists[2][i]);
        };
        return side_by_side([&] { ours(n, lists); }, loop, name == "gemm" ? Work() : reset);
      });
    };
    const blas::Op none = blas::Op::none;
    add_batch(
        "gemm",
        [&](int n, const auto& m) {
          blas::gemm_batched({}, none, none, n, n, n, 1, m[0], n, m[1], n, 0, m[2], n);
        },
        [&](int n, T* x, T* y, T* z) {
          call(gemm, "N", "N", n, n, n, T{1}, x, n, y, n, T{0}, z, n);
        });
    add_batch(
        "getrf",
        [&](int n, const auto& m) {
          blas::getrf_batched({}, n, m[0], n, pivots.data(), info.data());
        },
        [&](int n, T* x, T* /*y*/, T* /*z*/) {
          call(getrf, n, n, x, n, pivots.data(), info.data());
        });
    add_batch(
        "matinv",
        [&](int n, const auto& m) { blas::matinv_batched({}, n, m[0], n, m[2], n, info.data()); },
        [&](int n, T* x, T* /*y*/, T* /*z*/) {
          call(getrf, n, n, x, n, pivots.data(), info.data());
          call(getri, n, x, n, pivots.data(), c(), 64 * n, info.data());
        });
  }

  static std::size_t on_dense_diagonal(std::size_t j, std::size_t n) { return j * (n + 1); }
  T* a() { return arrays_[0].data(); }
  T* b() { return arrays_[1].data(); }
  T* c() { return arrays_[2].data(); }

  Race& race_;
  std::string prefix_;
  std::vector<T> source_ = std::vector<T>(kLargest * kLargest);
  std::array<std::vector<T>, 3> arrays_ = {source_, source_, source_};
};

}  // namespace
}  // namespace bench

int main(int count, char** arguments) {
  if (count < 3) {
    std::fprintf(stderr, "usage: %s DROP_IN OPENBLAS [PATTERN]\n", arguments[0]);
    return 2;
  }
  // The first two would force an old kernel. The last lets idle threads sleep within a millisecond.
  unsetenv("OPENBLAS_CORETYPE");
  unsetenv("OPENBLAS_L2_SIZE");
  setenv("OPENBLAS_THREAD_TIMEOUT", "20", 1);
  bench::Race race = {bench::Library(arguments[1]), bench::Library(arguments[2]),
                      std::regex(count > 3 ? arguments[3] : "")};
  std::printf("routine          |   size   our us speed-up | ... | geometric mean\n");
  bench::Routines<float>(race, 's').run();
  bench::Routines<double>(race, 'd').run();
  bench::Routines<std::complex<float>>(race, 'c').run();
  bench::Routines<std::complex<double>>(race, 'z').run();
  for (const auto& [group, ratios] : race.groups) {
    std::printf("%s: mean %.2f, worst %.2f\n", group.c_str(), bench::mean(ratios),
                std::ranges::min(ratios));
  }
  std::vector<double> all;
  for (const auto& [ratio, name] : race.routines) {
    all.push_back(ratio);
    if (ratio < 1) std::printf("slower: %s %.2f\n", name.c_str(), ratio);
  }
  if (!all.empty()) std::printf("%zu routines: mean %.2f\n", all.size(), bench::mean(all));
}
