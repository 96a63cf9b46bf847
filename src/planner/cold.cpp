#include "planner/cold.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace einsmith::planner {
namespace {

/// In the order of `CompiledStep::run`.
std::vector<Access*> reads_of(Step& step) {
  std::vector<Access*> reads;
  reads.reserve(kMostInputs);
  for (Access& input : step.inputs) reads.push_back(&input);
  for (Access& input : step.inputs) {
    for (Access& rider : input.riders) reads.push_back(&rider);
  }
  for (Access& rider : step.output.riders) reads.push_back(&rider);
  return reads;
}

/// A tile and its successor must share the second cache with the steps' own arrays.
constexpr double kMostFetchedBytes = 200 << 10;
/// A smaller array is likely in the last cache, from which the CPU fetches fast enough by itself.
constexpr double kLeastFetchedArrayBytes = 4 << 20;
/// With less arithmetic for each vector, a step only waits for memory in another place.
constexpr double kLeastHidingInstructions = 15;

double tile_bytes(const Step& step, const Access& access) {
  double bytes = size_of(access.dtype);
  for (std::size_t n = 0; n < step.extents.size(); ++n) {
    if (access.strides[n] != 0) bytes *= static_cast<double>(step.extents[n]);
  }
  return bytes;
}

/// How far the innermost cut moves a place; 0 if it does not.
std::int64_t distance_to_next(const PlannedStep& planned, const Place& place) {
  const auto shift = std::ranges::find(place.shifts, planned.cuts.back(), &Place::Shift::cut);
  return shift == place.shifts.end() ? 0 : shift->bytes;
}

}  // namespace

void mark_cold(Step& step, std::span<const double> reads, double written) {
  for (std::size_t n = 0; Access * access : reads_of(step)) access->cold_bytes = reads[n++];
  step.output.cold_bytes = written;
}

void keep_first_touches_cold(std::span<PlannedStep> steps) {
  std::map<std::pair<Place::Kind, std::int64_t>, Access*> writers;
  std::set<std::tuple<Place::Kind, std::int64_t, std::vector<std::int64_t>>> touched;
  for (PlannedStep& planned : steps) {
    const std::vector<Access*> reads = reads_of(planned.step);
    for (std::size_t n = 0; n < reads.size(); ++n) {
      const Place& place = planned.inputs[n];
      std::vector<std::int64_t> shifts;
      shifts.reserve(place.shifts.size());
      for (const Place::Shift& shift : place.shifts) shifts.push_back(shift.bytes);
      const auto writer = writers.find({place.kind, place.position});
      if (writer != writers.end()) writer->second->cold_bytes = 0;
      if (!touched.emplace(place.kind, place.position, shifts).second || writer != writers.end()) {
        reads[n]->cold_bytes = 0;
      }
    }
    if (planned.step.is_in_place) planned.step.output.cold_bytes = 0;
    writers[{planned.output.kind, planned.output.position}] = &planned.step.output;
  }
}

void fetch_next_tiles(std::span<PlannedStep> steps) {
  struct Reader {
    Access* access = nullptr;
    std::int64_t distance = 0;
    double instructions = kLeastHidingInstructions;
  };
  std::map<std::pair<Place::Kind, std::int64_t>, Reader> busiest;
  for (PlannedStep& planned : steps) {
    Step& step = planned.step;
    const double points = std::accumulate(
        step.extents.begin(), step.extents.end(), 1.0,
        [](double product, std::int64_t extent) { return product * static_cast<double>(extent); });
    const std::vector<Access*> reads = reads_of(step);
    for (std::size_t n = 0; n < reads.size() && !planned.cuts.empty(); ++n) {
      Access& access = *reads[n];
      const Place& place = planned.inputs[n];
      const std::pair key = {place.kind, place.position};
      const double bytes = tile_bytes(step, access);
      if (access.cold_bytes > kLeastFetchedArrayBytes) busiest.try_emplace(key);
      // A step that comes to each element many times would ask for its line as often.
      if (access.cold_bytes > 0 || !busiest.contains(key) || bytes > kMostFetchedBytes ||
          bytes < points * size_of(access.dtype)) {
        continue;
      }
      const double instructions = step.combine.instructions() + access.expression.instructions();
      if (Reader& reader = busiest[key]; instructions > reader.instructions) {
        reader = {&access, distance_to_next(planned, place), instructions};
      }
    }
  }
  for (const auto& [place, reader] : busiest) {
    if (reader.access != nullptr) reader.access->ahead_bytes = reader.distance;
  }
}

}  // namespace einsmith::planner
