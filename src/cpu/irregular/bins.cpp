#include "cpu/irregular/bins.h"

#include <einsmith/half.h>

#include <array>
#include <memory>
#include <type_traits>

#include "cpu/irregular/kernels.h"
#include "cpu/irregular/sum.h"
#include "cpu/irregular/work.h"

namespace einsmith::cpu::irregular {
namespace {

/// Judges by the first numbers.
bool has_long_runs(const std::int64_t* numbers, std::int64_t count) {
  constexpr int kSample = 24;
  int changes = 0;
  for (int n = 0; n < kSample && count > kSample; ++n)
    changes += numbers[n] != numbers[n + 1] ? 1 : 0;
  return changes <= kSample / 6;
}

template <class T, class Stored = T>
class BinsOf final : public Bins {
 public:
  [[nodiscard]] int sum_bytes() const override { return sizeof(Sum<T>); }

  void clear(std::byte* sums, std::int64_t count) const override {
    std::uninitialized_fill_n(reinterpret_cast<Sum<T>*>(sums), count, Sum<T>());
  }

  void join(std::byte* sums, const std::byte* others, std::int64_t count) const override {
    for (std::int64_t n = 0; n < count; ++n)
      reinterpret_cast<Sum<T>*>(sums)[n].join(reinterpret_cast<const Sum<T>*>(others)[n]);
  }

  void add(std::byte* bins, const std::int64_t* numbers, const TermRows& terms, std::int64_t count,
           std::int64_t width, bool are_far) const override {
    constexpr std::int64_t kAhead = 24;
    auto* const sums = reinterpret_cast<Sum<T>*>(bins);
    const Places rows = terms.rows;
    const std::int64_t fetched = are_far ? count : 0;
    const auto fetch = [=](std::int64_t n) {
      if (n < fetched) prefetch(reinterpret_cast<std::uintptr_t>(sums + numbers[n] * width));
    };
    for (std::int64_t n = 0; n < kAhead; ++n) fetch(n);
    // The last strip of wide rows may have one column, and then still has their weights.
    if (width == 1 && terms.weights == nullptr) {
      if (has_long_runs(numbers, count)) return add_runs(sums, numbers, rows, count);
      for (std::int64_t n = 0; n < count; ++n) {
        fetch(n + kAhead);
        sums[numbers[n]].add(load<T>(rows[n]));
      }
      return;
    }
    run([=] {
      const RowFetcher fetcher(rows, count, width * sizeof(T));
      for (std::int64_t n = 0; n < count; ++n) {
        fetch(n + kAhead);
        fetcher.fetch_ahead_of(n);
        add_row(sums + numbers[n] * width, terms, n, 0, width);
      }
    });
  }

  void write(const std::byte* bins, std::int64_t count, std::int64_t width,
             const Destination& to) const override {
    const auto* const sums = reinterpret_cast<const Sum<T>*>(bins);
    run([=] {
      if (width == 1 && to.rows.offsets == nullptr)
        return write_row(sums, count, to.rows.data, to.rows.stride, to.adds);
      for (std::int64_t n = 0; n < count; ++n)
        write_row(sums + n * width, width, to.rows[n], to.column_stride, to.adds);
    });
  }

  void write_segments(const Segments& segments, const Destination& to) const override {
    const auto [terms, starts, count, width] = segments;
    if constexpr (std::is_floating_point_v<Stored>) {
      if (width == 1 || to.column_stride == sizeof(T)) return sum_segments<T>(segments, to);
    }
    constexpr std::int64_t kPanel = 64;
    std::array<Sum<T>, kPanel> sums;
    for (std::int64_t n = 0; n < count; ++n) {
      for (std::int64_t column = 0; column < width; column += kPanel) {
        const std::int64_t columns = std::min(kPanel, width - column);
        std::fill_n(sums.begin(), columns, Sum<T>());
        for (std::int64_t term = starts[n]; term < starts[n + 1]; ++term)
          add_row(sums.data(), terms, term, column, columns);
        write_row(sums.data(), columns, to.rows[n] + column * to.column_stride, to.column_stride,
                  to.adds);
      }
    }
  }

 private:
  /// Only real floats are worth a second copy of the code.
  template <class Task>
  static void run(const Task& task) {
    if constexpr (std::is_floating_point_v<Stored>) {
      vectorised(task);
    } else {
      task();
    }
  }

  /// A sum that stays in a register does not wait for its own stores.
  static void add_runs(Sum<T>* sums, const std::int64_t* numbers, Places terms,
                       std::int64_t count) {
    for (std::int64_t n = 0; n < count;) {
      const std::int64_t number = numbers[n];
      Sum<T> sum = sums[number];
      for (; n < count && numbers[n] == number; ++n) sum.add(load<T>(terms[n]));
      sums[number] = sum;
    }
  }

  static void add_row(Sum<T>* __restrict sums, const TermRows& terms, std::int64_t row,
                      std::int64_t column, std::int64_t width) {
    const std::byte* const from = terms.rows[row] + column * sizeof(T);
    if constexpr (std::is_floating_point_v<T>) {
      const T weight = terms.weights != nullptr ? load<T>(terms.weights + row * sizeof(T)) : 1;
      for (std::int64_t n = 0; n < width; ++n) sums[n].add(weight * load<T>(from + n * sizeof(T)));
    } else {
      for (std::int64_t n = 0; n < width; ++n) sums[n].add(load<T>(from + n * sizeof(T)));
    }
  }

  static void write_row(const Sum<T>* __restrict sums, std::int64_t width, const std::byte* row,
                        std::int64_t stride, bool adds) {
    const auto write_one = [&](Sum<T> sum, const std::byte* place) {
      sum.add(adds ? T(load<Stored>(place)) : T());
      store(const_cast<std::byte*>(place), Stored(sum.value()));
    };
    if (std::is_floating_point_v<Stored> && stride == sizeof(Stored)) {
      for (std::int64_t n = 0; n < width; ++n) write_one(sums[n], row + n * sizeof(Stored));
    } else {
      for (std::int64_t n = 0; n < width; ++n) write_one(sums[n], row + n * stride);
    }
  }
};

template <class T, class Stored = T>
constexpr BinsOf<T, Stored> kBins;

}  // namespace

const Bins& Bins::of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return kBins<std::byte>;
    case DType::i8:
    case DType::u8:
      return kBins<std::uint8_t>;
    case DType::i16:
    case DType::u16:
      return kBins<std::uint16_t>;
    case DType::i32:
    case DType::u32:
      return kBins<std::uint32_t>;
    case DType::i64:
    case DType::u64:
      return kBins<std::uint64_t>;
    case DType::f16:
      return kBins<float, Float16>;
    case DType::bf16:
      return kBins<float, BFloat16>;
    case DType::f8_e4m3fn:
      return kBins<float, Float8E4M3FN>;
    case DType::f8_e5m2:
      return kBins<float, Float8E5M2>;
    case DType::f32:
      return kBins<float>;
    case DType::f64:
      return kBins<double>;
    case DType::c64:
      return kBins<std::complex<float>>;
    default:
      return kBins<std::complex<double>>;
  }
}

}  // namespace einsmith::cpu::irregular
