#include "cpu/kernels/lanes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <utility>

#include "cpu/tuning.h"

namespace einsmith::cpu {
namespace {

// Shuffles that stay within blocks of this size are the cheap ones on every target.
constexpr int kBlockBytes = 16;

bool is_contiguous(LaneOffsets offsets, int element_bytes) {
  for (std::size_t n = 1; n < offsets.size(); ++n) {
    if (offsets[n] != offsets[n - 1] + element_bytes) return false;
  }
  return true;
}

/// How many lanes from `first` one insertion or partial store can move.
int piece_at(LaneOffsets offsets, int first, int element_bytes, int most_bytes) {
  int lanes = 1;
  while (first % (2 * lanes) == 0 && first + 2 * lanes <= std::ssize(offsets) &&
         2 * lanes * element_bytes <= most_bytes &&
         is_contiguous(offsets.subspan(first, 2 * lanes), element_bytes)) {
    lanes *= 2;
  }
  return lanes;
}

bool repeats_with_period(LaneOffsets offsets, int period) {
  return std::equal(offsets.begin() + period, offsets.end(), offsets.begin());
}

/// How many adjacent elements one broadcast would repeat to give these; 0 if none would.
int period_of(LaneOffsets offsets, int element_bytes) {
  for (int period = 1; period < std::ssize(offsets) && period * element_bytes <= kBlockBytes;
       period *= 2) {
    if (is_contiguous(offsets.first(period), element_bytes) && repeats_with_period(offsets, period))
      return period;
  }
  return 0;
}

/// Interleaves the lower (0) or upper (1) halves of each block of a and b.
ir::Vector interleave(ir::Builder& builder, int element_bytes, ir::Vector a, ir::Vector b,
                      int upper) {
  const int lanes = builder.vector_bytes() / element_bytes;
  const int block = kBlockBytes / element_bytes;
  std::vector<int> sources(lanes);
  for (int n = 0; n < lanes; ++n) {
    sources[n] = n / block * block + upper * block / 2 + n % block / 2 + n % 2 * lanes;
  }
  return shuffle_elements(builder, element_bytes, a, b, sources);
}

}  // namespace

std::vector<ir::Vector> transpose_blocks(ir::Builder& builder, std::vector<ir::Vector> rows) {
  std::vector<ir::Vector> columns;
  for (int upper = 0; upper < 2; ++upper) {
    if (rows.size() == 2) {
      columns.push_back(interleave(builder, 8, rows[0], rows[1], upper));
      continue;
    }
    const ir::Vector first = interleave(builder, 4, rows[0], rows[1], upper);
    const ir::Vector second = interleave(builder, 4, rows[2], rows[3], upper);
    columns.push_back(interleave(builder, 8, first, second, 0));
    columns.push_back(interleave(builder, 8, first, second, 1));
  }
  return columns;
}

ir::Vector shuffle_elements(ir::Builder& builder, int element_bytes, ir::Vector a, ir::Vector b,
                            std::span<const int> sources) {
  const int lane_bytes = std::min(element_bytes, 8);
  const int parts = element_bytes / lane_bytes;
  std::array<std::uint8_t, 16> lanes = {};
  lanes.fill(ir::kAnyLane);
  for (int n = 0; n < std::ssize(sources) * parts; ++n) {
    if (sources[n / parts] >= 0) lanes[n] = sources[n / parts] * parts + n % parts;
  }
  return builder.shuffle(lane_bytes, a, b,
                         std::span(lanes).first(builder.vector_bytes() / lane_bytes));
}

void scatter(ir::Builder& builder, ir::Scalar pointer, int element_bytes, LaneOffsets offsets,
             ir::Vector vector) {
  const int count = static_cast<int>(offsets.size());
  if (is_contiguous(offsets, element_bytes)) {
    builder.store({pointer, {}, offsets[0]}, vector, count * element_bytes);
    return;
  }
  for (int lane = 0; lane < count;) {
    const int lanes = piece_at(offsets, lane, element_bytes, kBlockBytes);
    builder.store_part({pointer, {}, offsets[lane]}, vector, lanes * element_bytes,
                       lane * element_bytes);
    lane += lanes;
  }
}

Gatherer::Gatherer(ir::Builder& builder, ir::Scalar pointer, int element_bytes, bool is_output,
                   std::function<std::vector<std::int64_t>()> list_elements, DisplacedRows* rows)
    : builder_(builder),
      pointer_(pointer),
      element_bytes_(element_bytes),
      is_output_(is_output),
      list_elements_(std::move(list_elements)),
      rows_(rows) {}

std::optional<ir::Vector> Gatherer::find_loaded(LaneOffsets offsets) const {
  for (auto known = loaded_.rbegin(); known != loaded_.rend(); ++known) {
    if (known->offsets[0] == offsets[0] && known->offsets.size() >= offsets.size() &&
        std::equal(offsets.begin(), offsets.end(), known->offsets.begin())) {
      return known->vector;
    }
  }
  return std::nullopt;
}

ir::Vector Gatherer::load(LaneOffsets offsets) {
  if (const auto known = find_loaded(offsets)) return *known;
  const ir::Vector vector = load_anew(offsets);
  loaded_.push_back({{offsets.begin(), offsets.end()}, vector});
  return vector;
}

void Gatherer::prefetch(LaneOffsets offsets, std::int64_t distance, int level) {
  for (const std::int64_t offset : offsets) {
    const std::int64_t line = offset & -std::int64_t{tuning::kLineBytes};
    if (std::ranges::find(prefetched_, line) != prefetched_.end()) continue;
    prefetched_.push_back(line);
    builder_.prefetch(at(line + distance), level);
  }
}

ir::Vector Gatherer::broadcast_half(std::int64_t offset, int half) {
  const int bytes = element_bytes_ / 2;
  const std::int64_t start = offset + half * bytes;
  const auto known = std::ranges::find(halves_, start, &Window::start);
  if (known != halves_.end()) return known->vector;
  halves_.push_back({start, bytes, builder_.broadcast(at(start), bytes)});
  return halves_.back().vector;
}

ir::Vector Gatherer::load_anew(LaneOffsets offsets) {
  const int count = static_cast<int>(offsets.size());
  if (is_contiguous(offsets, element_bytes_)) {
    return builder_.load(at(offsets[0]), count * element_bytes_);
  }
  if (const int period = period_of(offsets, element_bytes_); period > 0)
    return builder_.broadcast(at(offsets[0]), period * element_bytes_);
  if (element_bytes_ < 4) return load_pieces(offsets);

  int pieces = 0;
  for (int lane = 0; lane < count; ++pieces) {
    lane += piece_at(offsets, lane, element_bytes_, builder_.vector_bytes() / 2);
  }
  std::vector<Window> windows = cover(offsets);
  const bool windows_pay = 2 * std::ssize(windows) <= pieces &&
                           !(is_output_ && std::ranges::any_of(windows, [&](const Window& one) {
                               return spans_gap(one);
                             }));
  if (pieces > 2 && !(windows_pay && windows.size() <= 2)) {
    if (const auto transposed = load_transposed(offsets)) return *transposed;
  }
  return windows_pay ? load_from(std::move(windows), offsets) : load_pieces(offsets);
}

std::optional<ir::Vector> Gatherer::load_if_each_twice(LaneOffsets offsets) {
  if (offsets.size() < 4) return std::nullopt;
  std::vector<std::int64_t> distinct;
  for (std::size_t n = 0; n < offsets.size(); ++n) {
    if (offsets[n] != offsets[0] + static_cast<std::int64_t>(n / 2) * element_bytes_)
      return std::nullopt;
    if (n % 2 == 0) distinct.push_back(offsets[n]);
  }
  return load(distinct);
}

std::optional<Gatherer::Words> Gatherer::load_words(LaneOffsets offsets) {
  constexpr int kWordBytes = 4;
  if (element_bytes_ >= kWordBytes || kWordBytes * std::ssize(offsets) > builder_.vector_bytes() ||
      is_contiguous(offsets, element_bytes_) || period_of(offsets, element_bytes_) > 0) {
    return std::nullopt;
  }
  if (!words_) {
    const std::size_t count = kWordBytes / element_bytes_;
    std::vector<std::int64_t> starts;
    const std::vector<std::int64_t>& all = elements();
    for (std::size_t n = 0; n + count <= all.size(); ++n) {
      if (!is_contiguous(LaneOffsets(all).subspan(n, count), element_bytes_)) continue;
      starts.push_back(all[n]);
      n += count - 1;
    }
    words_ = std::make_unique<Gatherer>(
        builder_, pointer_, kWordBytes, is_output_, [starts] { return starts; }, rows_);
  }
  const std::vector<std::int64_t>& all = words_->elements();
  std::vector<std::int64_t> starts;
  Words words;
  for (const std::int64_t offset : offsets) {
    const auto after = std::ranges::upper_bound(all, offset);
    if (after == all.begin() || offset >= after[-1] + kWordBytes) return std::nullopt;
    starts.push_back(after[-1]);
    words.places.push_back(static_cast<int>(offset - after[-1]));
  }
  if (const auto known = words_->find_loaded(starts)) return Words{*known, std::move(words.places)};
  // Windows need all their elements to lie a multiple of their size apart.
  const bool are_aligned = std::ranges::all_of(
      all, [&](std::int64_t start) { return (start - all.front()) % kWordBytes == 0; });
  if (are_aligned || period_of(starts, kWordBytes) > 0) {
    words.vector = words_->load_anew(starts);
  } else {
    const std::optional<ir::Vector> transposed = words_->load_transposed(starts);
    words.vector = transposed ? *transposed : words_->load_pieces(starts);
  }
  words_->loaded_.push_back({std::move(starts), words.vector});
  return words;
}

ir::Vector Gatherer::load_pieces(LaneOffsets offsets) {
  ir::Vector vector;
  for (int lane = 0; lane < std::ssize(offsets);) {
    const int lanes = piece_at(offsets, lane, element_bytes_, builder_.vector_bytes() / 2);
    const int bytes = lanes * element_bytes_;
    vector = lane == 0 ? builder_.load(at(offsets[0]), bytes)
                       : builder_.insert(vector, at(offsets[lane]), bytes, lane * element_bytes_);
    lane += lanes;
  }
  return vector;
}

std::vector<Gatherer::Window> Gatherer::cover(LaneOffsets offsets) {
  std::vector<std::int64_t> wanted(offsets.begin(), offsets.end());
  std::ranges::sort(wanted);
  const std::int64_t reach = builder_.vector_bytes() - element_bytes_;
  const std::vector<std::int64_t>& all = elements();

  std::vector<Window> windows;
  for (const std::int64_t offset : wanted) {
    if (!windows.empty() && offset < windows.back().start + windows.back().bytes) continue;
    const std::int64_t last = *(std::ranges::upper_bound(all, offset + reach) - 1);
    const std::int64_t last_wanted = *(std::ranges::upper_bound(wanted, last) - 1);
    const auto known = std::ranges::find_if(windows_, [&](const Window& window) {
      return window.start <= offset && last_wanted < window.start + window.bytes;
    });
    if (known != windows_.end()) {
      windows.push_back(*known);
      continue;
    }
    // A whole vector is cheaper to load than a part of one, so reach back where that gives one.
    const std::int64_t start =
        std::ranges::binary_search(all, last - reach) ? last - reach : offset;
    windows.push_back({start, static_cast<int>(last - start) + element_bytes_, {}});
  }
  return windows;
}

bool Gatherer::spans_gap(const Window& window) {
  for (int at = 0; at < window.bytes; at += element_bytes_) {
    if (!std::ranges::binary_search(elements(), window.start + at)) return true;
  }
  return false;
}

ir::Vector Gatherer::load_from(std::vector<Window> windows, LaneOffsets offsets) {
  for (Window& window : windows) {
    if (window.vector.valid()) continue;
    window.vector = builder_.load(at(window.start), window.bytes);
    windows_.push_back(window);
  }
  const int lanes = builder_.vector_bytes() / element_bytes_;
  std::vector<int> sources(offsets.size(), -1);
  const auto take = [&](const Window& window, int first_lane) {
    for (std::size_t n = 0; n < offsets.size(); ++n) {
      const std::int64_t position = offsets[n] - window.start;
      if (sources[n] >= 0 || position < 0 || position >= window.bytes) continue;
      sources[n] = first_lane + static_cast<int>(position / element_bytes_);
    }
  };
  ir::Vector vector = windows[0].vector;
  take(windows[0], 0);
  if (windows.size() == 1)
    return shuffle_elements(builder_, element_bytes_, vector, vector, sources);
  for (const Window& window : std::span(windows).subspan(1)) {
    take(window, lanes);
    vector = shuffle_elements(builder_, element_bytes_, vector, window.vector, sources);
    for (int n = 0; n < std::ssize(sources); ++n) {
      if (sources[n] >= 0) sources[n] = n;
    }
  }
  return vector;
}

/// Where each lane's neighbours in memory are wanted too, loads a block for each lane and
/// transposes, which yields the neighbours' vectors as well.
std::optional<ir::Vector> Gatherer::load_transposed(LaneOffsets offsets) {
  const int side = kBlockBytes / element_bytes_;
  const int count = static_cast<int>(offsets.size());
  if (side < 2 || std::abs(offsets[1] - offsets[0]) < kBlockBytes) return std::nullopt;
  const std::vector<std::int64_t>& all = elements();
  const auto blocks_are_wanted = [&](int shift) {
    return std::ranges::all_of(offsets, [&](std::int64_t offset) {
      const std::int64_t start = offset - shift * element_bytes_;
      const auto first = std::ranges::lower_bound(all, start);
      return all.end() - first >= side && *first == start &&
             first[side - 1] == start + (side - 1) * element_bytes_;
    });
  };
  int shift = 0;
  while (shift < side && !blocks_are_wanted(shift)) ++shift;
  if (shift == side) return std::nullopt;

  std::vector<ir::Vector> rows(side);
  for (int lane = 0; lane < std::max(count, side); ++lane) {
    ir::Vector& row = rows[lane % side];
    const ir::Address block = at(offsets[std::min(lane, count - 1)] - shift * element_bytes_);
    row = lane < side ? builder_.load(block, kBlockBytes)
                      : builder_.insert(row, block, kBlockBytes, lane / side * kBlockBytes);
  }
  const std::vector<ir::Vector> columns = transpose_blocks(builder_, std::move(rows));
  for (int column = shift + 1; column < side; ++column) {
    Loaded neighbour = {{offsets.begin(), offsets.end()}, columns[column]};
    for (std::int64_t& offset : neighbour.offsets) offset += (column - shift) * element_bytes_;
    loaded_.push_back(std::move(neighbour));
  }
  return columns[shift];
}

const std::vector<std::int64_t>& Gatherer::elements() {
  if (elements_.empty()) {
    elements_ = list_elements_();
    std::ranges::sort(elements_);
    elements_.erase(std::unique(elements_.begin(), elements_.end()), elements_.end());
  }
  return elements_;
}

}  // namespace einsmith::cpu
