#include "planner/emit/cold.h"

#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "planner/tuning.h"

namespace einsmith::planner {
namespace {

constexpr double kLeastColdArgumentBytes = 16 << 10;

/// In the order of `CompiledStep::run`.
std::vector<Access*> reads_of(Step& step) {
  std::vector<Access*> reads;
  reads.reserve(kMostInputs);
  for (Access& input : step.inputs) reads.push_back(&input);
  for (Access& input : step.inputs) {
    for (Access& auxiliary : input.auxiliaries) reads.push_back(&auxiliary);
  }
  for (Access& auxiliary : step.output.auxiliaries) reads.push_back(&auxiliary);
  return reads;
}

double tile_bytes(const Step& step, const Access& access) {
  double bytes = size_of(access.dtype);
  for (std::size_t n = 0; n < step.extents.size(); ++n) {
    if (access.strides[n] != 0) bytes *= static_cast<double>(step.extents[n]);
  }
  return bytes;
}

/// Only ratios matter.
double duration_of(const Step& step) {
  const auto volume = [&](std::int64_t loops) {
    return std::accumulate(
        step.extents.begin(), step.extents.begin() + loops, 1.0,
        [](double product, std::int64_t extent) { return product * static_cast<double>(extent); });
  };
  double term = 1 + step.combine.instructions();
  for (const Access& input : step.inputs) term += input.expression.instructions();
  const double store = step.output.cold_bytes > 0 ? tuning::kInstructionsPerColdStore : 1;
  return volume(std::ssize(step.extents)) * term +
         volume(step.kept) * (step.output.expression.instructions() + store);
}

/// Tells apart the tiles that steps read.
using TileKey = std::tuple<Place::Kind, std::int64_t, std::vector<std::int64_t>, std::int64_t>;

TileKey key_of(const Place& place) {
  std::vector<std::int64_t> shifts;
  shifts.reserve(place.shifts.size());
  for (const Place::Shift& shift : place.shifts) shifts.push_back(shift.bytes);
  return {place.kind, place.position, std::move(shifts), place.offset};
}

}  // namespace

void mark_cold(Step& step, std::span<const double> reads, double written) {
  for (std::size_t n = 0; Access * access : reads_of(step)) access->cold_bytes = reads[n++];
  step.output.cold_bytes = written;
}

void mark_cold_arguments(std::span<PlannedStep> steps) {
  if (steps.size() < 2) return;
  std::set<std::int64_t> touched;
  std::vector<Access*> first_reads;
  double total = 0;
  for (PlannedStep& planned : steps) {
    for (std::size_t n = 0; n < planned.step.inputs.size() && planned.step.is_regular(); ++n) {
      Access& input = planned.step.inputs[n];
      const Place& place = planned.inputs[n];
      if (place.kind != Place::Kind::argument || input.table_bytes > 0) continue;
      const double bytes = tile_bytes(planned.step, input);
      if (bytes < kLeastColdArgumentBytes || !touched.insert(place.position).second) continue;
      total += bytes;
      if (planned.cuts.empty()) first_reads.push_back(&input);
    }
  }
  if (total <= tuning::kLeastFetchedArrayBytes) return;
  for (Access* input : first_reads) input->cold_bytes = total;
}

void keep_first_touches_cold(std::span<PlannedStep> steps) {
  std::map<std::pair<Place::Kind, std::int64_t>, Access*> writers;
  std::set<TileKey> touched;
  for (PlannedStep& planned : steps) {
    const std::vector<Access*> reads = reads_of(planned.step);
    for (std::size_t n = 0; n < reads.size(); ++n) {
      const Place& place = planned.inputs[n];
      const auto writer = writers.find({place.kind, place.position});
      if (writer != writers.end()) writer->second->cold_bytes = 0;
      if (!touched.insert(key_of(place)).second || writer != writers.end()) {
        reads[n]->cold_bytes = 0;
      }
    }
    if (planned.step.is_in_place) planned.step.output.cold_bytes = 0;
    writers[{planned.output.kind, planned.output.position}] = &planned.step.output;
  }
}

void fetch_next_tiles(std::span<PlannedStep> steps) {
  struct Reader {
    PlannedStep* planned;
    int input;
    Access* access;
  };
  std::map<TileKey, std::vector<Reader>> readers;
  for (PlannedStep& planned : steps) {
    if (!planned.step.is_regular()) continue;
    for (int n = 0; Access * access : reads_of(planned.step)) {
      const TileKey key = key_of(planned.inputs[n]);
      const bool is_wanted = access->cold_bytes > tuning::kLeastFetchedArrayBytes &&
                             !std::get<2>(key).empty() && access->table_bytes == 0 &&
                             tile_bytes(planned.step, *access) <= tuning::kMostFetchedBytes;
      if (is_wanted || (access->table_bytes == 0 && readers.contains(key)))
        readers[key].push_back({&planned, n, access});
      ++n;
    }
  }
  for (const auto& [key, all] : readers) {
    double total = 0;
    for (const Reader& reader : all) total += duration_of(reader.planned->step);
    double done = 0;
    for (const auto& [planned, input, access] : all) {
      access->cold_bytes = 0;
      access->fetched.begin = static_cast<float>(done / total);
      done += duration_of(planned->step);
      access->fetched.end = static_cast<float>(done / total);
      planned->fetched.push_back(input);
    }
  }
}

}  // namespace einsmith::planner
