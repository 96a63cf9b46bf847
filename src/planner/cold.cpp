#include "planner/cold.h"

#include <map>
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

}  // namespace einsmith::planner
