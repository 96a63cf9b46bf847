#include "gpu/kernels/transposition.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "core/rounding.h"
#include "gpu/kernels/cost.h"
#include "gpu/kernels/elementwise.h"
#include "gpu/tuning.h"

namespace einsmith::gpu {
namespace {

using core::concat;
using core::divide_up;
using std::string;
using Box = std::vector<std::int64_t>;

constexpr std::int64_t kMostPoints = 4096;
constexpr std::int64_t kMostStagedBytes = 24 << 10;
// Rows of memory that are this long are read as fast as any.
constexpr std::int64_t kLongEnoughBytes = 64;

std::int64_t points_in(const Box& box) {
  return std::accumulate(box.begin(), box.end(), std::int64_t{1}, std::multiplies());
}

/// The kept loops in which the array varies, from its shortest stride.
std::vector<int> order_of(int array, const Loops& loops) {
  std::vector<int> order;
  for (int n = 0; n < std::ssize(loops); ++n) {
    if (loops[n].strides[array] != 0) order.push_back(n);
  }
  std::ranges::stable_sort(order, {}, [&](int n) { return std::abs(loops[n].strides[array]); });
  return order;
}

/// The pitch of each loop in a staged array's copy, and then the copy's size. It lies like the
/// output. The array's own fastest loop gets an odd pitch, which spreads it over the banks.
Box pitches_of(int array, const Loops& loops, const Box& box) {
  const int fastest = order_of(array, loops).front();
  Box pitches;
  std::int64_t pitch = 1;
  for (int n = 0; n < std::ssize(loops); ++n) {
    if (n == fastest && pitch >= 8) pitch |= 1;
    pitches.push_back(loops[n].strides[array] == 0 ? 0 : pitch);
    if (loops[n].strides[array] != 0) pitch *= box[n];
  }
  pitches.push_back(pitch);
  return pitches;
}

bool lies_across(const Problem& problem, int array) {
  const auto points = static_cast<double>(volume_of(problem.kept));
  if (problem.bytes_of(array) * 16 < points * problem.size_of(array)) return false;
  Loops warp;
  cover(warp, problem.kept, kWarp * run_for(problem, kOutput, problem.kept.front().extent));
  const std::int64_t now = contiguous_in(warp, array);
  return now > 0 && now * problem.size_of(array) < kLongEnoughBytes &&
         problem.kept[order_of(array, problem.kept).front()].extent > 1 &&
         contiguous_in(problem.kept, array) > now;
}

/// Widens the box until it holds `length` points in that order.
void lengthen(Box& box, const Loops& loops, const std::vector<int>& order, std::int64_t length) {
  for (const int n : order) {
    const auto wanted = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(length));
    box[n] = std::max(box[n], 2 * loops[n].extent <= 3 * wanted ? loops[n].extent : wanted);
    if (box[n] >= length) return;
    length = divide_up(length, box[n]);
  }
}

Box choose_box(const Problem& problem, const std::vector<int>& staged) {
  const Loops& loops = problem.kept;
  const auto fits = [&](const Box& box) {
    std::int64_t bytes = 0;
    for (const int array : staged) {
      bytes += pitches_of(array, loops, box).back() * problem.size_of(array);
    }
    return points_in(box) <= kMostPoints && bytes <= kMostStagedBytes;
  };
  std::vector<std::vector<int>> orders = {order_of(kOutput, loops)};
  for (const int array : staged) orders.push_back(order_of(array, loops));
  Box box(loops.size(), 1);
  for (std::int64_t length = 2; length <= kMostPoints; length *= 2) {
    for (const std::vector<int>& order : orders) {
      Box wider = box;
      lengthen(wider, loops, order, length);
      if (fits(wider)) box = std::move(wider);
    }
  }
  return box;
}

/// The threads of a group walk the box in the order of one array's memory.
class Walk {
 public:
  Walk(const Elements& elements, const Box& box, const std::vector<string>& origin, int array)
      : source_(elements.source()),
        loops_(elements.problem().kept),
        box_(box),
        origin_(origin),
        order_(order_of(array, loops_)) {
    const Loop& first = loops_[order_.front()];
    run_ = {first, run_for(elements.problem(), array, std::gcd(first.extent, box[order_.front()]))};
    for (const int n : order_) sizes_.push_back(box[n]);
    sizes_.front() /= run_.length;
  }

  [[nodiscard]] const Run& run() const { return run_; }
  [[nodiscard]] std::int64_t passes() const { return divide_up(points_in(sizes_), kThreads); }

  /// Opens two blocks: a loop over `pass`, and a test that the point exists.
  Point open() {
    source_.unrolled("pass", passes());
    const string slot = source_.index(concat("pass * ", kThreads, " + THREAD"));
    coordinates_ = unravel(source_, slot, sizes_);
    coordinates_.front() = source_.index(concat(coordinates_.front(), " * ", run_.length));
    string exists = concat(slot, " < ", points_in(sizes_));
    Point point;
    for (const int n : order_) point = point.with(origin_[n], loops_[n]);
    for (std::size_t at = 0; at < order_.size(); ++at) {
      const int n = order_[at];
      point = point.with(coordinates_[at], loops_[n]);
      if (loops_[n].extent % box_[n] == 0) continue;
      exists += concat(" && ", origin_[n], " + ", coordinates_[at], " < ", loops_[n].extent, "u");
    }
    source_.open("if (", exists, ")");
    return point;
  }

  /// Element `e` of the run in a staged array's copy.
  [[nodiscard]] string staged(int array) const {
    const Box pitches = pitches_of(array, loops_, box_);
    string text = concat("staged", array, "[e * ", pitches[order_.front()]);
    for (std::size_t at = 0; at < order_.size(); ++at) {
      text += concat(" + ", coordinates_[at], " * ", pitches[order_[at]]);
    }
    return text + "]";
  }

 private:
  Source& source_;
  const Loops& loops_;
  const Box& box_;
  const std::vector<string>& origin_;
  std::vector<int> order_;
  Run run_;
  Box sizes_;  // in that order, and in runs
  std::vector<string> coordinates_;
};

Box count_boxes(const Loops& loops, const Box& box) {
  Box counts(box.size());
  for (std::size_t n = 0; n < box.size(); ++n) counts[n] = divide_up(loops[n].extent, box[n]);
  return counts;
}

}  // namespace

std::optional<Design> design_transposition(const Problem& problem, const Limits& limits) {
  if (problem.kept.size() < 2 || volume_of(problem.kept) < kThreads) return std::nullopt;
  const std::vector<int> arrays = problem.all_arrays();
  Transposition shape;
  for (const int array : arrays) {
    if (array != kOutput && lies_across(problem, array)) shape.staged.push_back(array);
  }
  if (shape.staged.empty()) return std::nullopt;
  shape.box = choose_box(problem, shape.staged);

  Loops box = problem.kept;
  for (std::size_t n = 0; n < box.size(); ++n) box[n].extent = shape.box[n];
  const auto of_point = instructions_of_term(problem) + problem.write.expression.instructions() +
                        2 * tuning::kLoadCost * std::ssize(arrays);
  Load load{.groups = static_cast<double>(points_in(count_boxes(problem.kept, shape.box))),
            .instructions = tuning::kThreadCost + of_point * divide_up(volume_of(box), kThreads),
            .waits = 2,
            .resident = tuning::kResidentGroups};
  constexpr double kShareOfSweep = 0.9;
  for (const int array : arrays) {
    load.memory_bytes += problem.bytes_of(array) * waste_in(box, problem, array) / kShareOfSweep;
  }
  return Design{problem, std::move(shape), 1, load.seconds(limits)};
}

string describe(const Transposition& shape) {
  string sizes;
  for (const std::int64_t size : shape.box) {
    if (size > 1) sizes += concat(sizes.empty() ? "" : "x", size);
  }
  return concat("transposed in boxes of ", sizes);
}

KernelText write_kernel(const Transposition& shape, const Elements& elements,
                        std::int64_t /*parts*/) {
  Source& source = elements.source();
  const Problem& problem = elements.problem();
  const Box counts = count_boxes(problem.kept, shape.box);
  std::vector<string> origin = unravel(source, "GROUP", counts);
  for (std::size_t n = 0; n < origin.size(); ++n) {
    origin[n] = source.index(concat(origin[n], " * ", shape.box[n]));
  }

  for (const int array : shape.staged) {
    source.share(problem.arrays[array].dtype, concat("staged", array),
                 pitches_of(array, problem.kept, shape.box).back());
    Walk walk(elements, shape.box, origin, array);
    // Two loops, so that all of a thread's loads are under way together.
    source.open();
    elements.declare(array, walk.run().length, concat("[", walk.passes(), "]"));
    elements.load(array, walk.open(), walk.run(), "[pass]");
    source.close(2);
    walk.open();
    source.unrolled("e", walk.run().length);
    source.line(walk.staged(array), " = a", array, "[pass].e[e];");
    source.close(4);
  }
  source.line("BARRIER;");

  Walk walk(elements, shape.box, origin, kOutput);
  const Point point = walk.open();
  for (const int array : problem.all_arrays()) {
    elements.declare(array, walk.run().length);
    if (std::ranges::count(shape.staged, array) > 0) {
      source.unrolled("e", walk.run().length);
      source.line("a", array, ".e[e] = ", walk.staged(array), ";");
      source.close();
    } else if (array != kOutput) {
      elements.load(array, point, walk.run());
    }
  }
  source.unrolled("e", walk.run().length);
  source.line("a", kOutput, ".e[e] = ", elements.written(elements.term(".e[e]"), ".e[e]"), ";");
  source.close();
  elements.store(point, walk.run());
  source.close(2);
  return source.finish(points_in(counts));
}

}  // namespace einsmith::gpu
