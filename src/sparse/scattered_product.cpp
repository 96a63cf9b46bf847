#include "sparse/scattered_product.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "cpu/simd/loops.h"
#include "runtime/buffer.h"
#include "runtime/tasks.h"
#include "sparse/parts.h"
#include "sparse/rows.h"

namespace einsmith::sparse {
namespace {

constexpr std::int64_t kSumsOfBlock = 2048;

bool is_below(std::int64_t index, std::int64_t count) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(count);
}

/// The first few cache lines, of a row that need not exist.
template <class T>
void prefetch_row(const T* base, std::int64_t row, std::int64_t width) {
  constexpr std::uintptr_t kLine = 64;
  const std::uintptr_t bytes = static_cast<std::uintptr_t>(width) * sizeof(T);
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(row) * bytes;
  for (std::uintptr_t at = 0; at < std::min(bytes, 4 * kLine); at += kLine)
    __builtin_prefetch(reinterpret_cast<const void*>(address + at));
}

/// One thread's sums. Only a range of the rows is in use, which grows as entries ask, so a banded
/// matrix costs each thread only its band. One comparison serves for that and for the index check.
struct SumTable {
  double* sums;
  std::int64_t rows;
  std::int64_t width;
  std::int64_t low = 0;
  std::int64_t count = 0;

  /// False if there is no such row.
  bool reach(std::int64_t row) {
    if (static_cast<std::uint64_t>(row) - low < static_cast<std::uint64_t>(count)) [[likely]]
      return true;
    if (!is_below(row, rows)) return false;
    std::tie(low, count) = grown(sums, rows, width, {low, count}, row);
    return true;
  }

  using Range = std::pair<std::int64_t, std::int64_t>;

  /// It takes no table, so that the caller's fields stay in registers.
  [[gnu::noinline]] static Range grown(double* sums, std::int64_t rows, std::int64_t width,
                                       Range old, std::int64_t row) {
    const std::int64_t step = 1 + kSumsOfBlock / width;
    const std::int64_t begin = row / step * step;
    const std::int64_t old_low = old.second > 0 ? old.first : begin;
    const std::int64_t old_high = old_low + old.second;
    const std::int64_t low = std::min(old_low, begin);
    const std::int64_t high = std::max(old_high, std::min(begin + step, rows));
    std::fill(sums + low * width, sums + old_low * width, 0.0);
    std::fill(sums + old_high * width, sums + high * width, 0.0);
    return {low, high - low};
  }
};

/// The fixed counts let the compiler use whole vectors.
template <int kCount, class T, std::size_t kFactors>
void add_columns(double* sums, T value, const std::array<const T*, kFactors>& from,
                 std::int64_t column) {
  std::array<T, kCount> terms;
  for (int k = 0; k < kCount; ++k) terms[k] = value * from[0][column + k];
  for (std::size_t factor = 1; factor < kFactors; ++factor) {
    for (int k = 0; k < kCount; ++k) terms[k] *= from[factor][column + k];
  }
  for (int k = 0; k < kCount; ++k) sums[column + k] += terms[k];
}

template <class T, std::size_t kFactors>
void add_row(double* sums, T value, const std::array<const T*, kFactors>& from,
             std::int64_t width) {
  std::int64_t column = 0;
  for (; column + 8 <= width; column += 8) add_columns<8>(sums, value, from, column);
  if ((width & 4) != 0) add_columns<4>(sums, value, from, column);
  if ((width & 2) != 0) add_columns<2>(sums, value, from, width & ~3);
  if ((width & 1) != 0) add_columns<1>(sums, value, from, width - 1);
}

template <class T>
void join_tables(const std::vector<SumTable>& tables, T* out, std::int64_t size) {
  constexpr std::int64_t kSumsOfChunk = 8 * kSumsOfBlock;
  cpu::simd::share_loop(size, kSumsOfChunk, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t begin = first; begin < last; begin += kSumsOfBlock) {
      const std::int64_t end = std::min(begin + kSumsOfBlock, last);
      const auto has_part = [&](const SumTable& table) {
        return table.low * table.width < end && begin < (table.low + table.count) * table.width;
      };
      if (std::ranges::count_if(tables, has_part) == 1) {
        const SumTable& only = *std::ranges::find_if(tables, has_part);
        if (only.low * only.width <= begin && end <= (only.low + only.count) * only.width) {
          if (static_cast<void*>(only.sums) != out)
            std::copy(only.sums + begin, only.sums + end, out + begin);
          continue;
        }
      }
      std::array<double, kSumsOfBlock> totals{};
      for (const SumTable& table : tables) {
        const std::int64_t stop = std::min(end, (table.low + table.count) * table.width);
        for (std::int64_t n = std::max(begin, table.low * table.width); n < stop; ++n)
          totals[n - begin] += table.sums[n];
      }
      for (std::int64_t n = begin; n < end; ++n) out[n] = static_cast<T>(totals[n - begin]);
    }
  });
}

/// `add(table, width, part, parts)` adds that share of the terms. It gets any of `kWidths` as a
/// constant.
template <class T, std::int64_t... kWidths, class Add>
std::optional<Tensor> sum_in_tables(std::int64_t entries, std::int64_t rows, std::int64_t width,
                                    const Add& add) {
  Tensor out = Tensor::empty({rows, width}, dtype_of<T>());
  const int parts = runtime::threads_for(
      static_cast<double>(entries) /
      static_cast<double>(std::max(rows / 2, 1 + (std::int64_t{1} << 15) / (1 + width))));
  const int in_result = std::is_same_v<T, double> ? 1 : 0;
  const std::int64_t spacing = core::round_up(out.size(), 16);  // no two share a cache line
  const runtime::Buffer<double> memory((parts - in_result) * spacing);
  std::vector<SumTable> tables;
  tables.reserve(parts);
  for (int part = 0; part < parts; ++part) {
    tables.push_back(
        {part < in_result ? elements<double>(out) : memory.data() + (part - in_result) * spacing,
         rows, width});
  }
  std::atomic<bool> is_valid = true;
  const auto run = [&](auto own_width) {
    cpu::simd::share_loop(parts, 1, [&](std::int64_t part, std::int64_t /*end*/) {
      SumTable table = tables[part];
      const Add own = add;
      if (!own(table, own_width, part, parts)) is_valid = false;
      tables[part] = table;
    });
  };
  if (!((width == kWidths && (run(std::integral_constant<std::int64_t, kWidths>()), true)) || ...))
    run(width);
  if (!is_valid) return std::nullopt;
  join_tables(tables, elements<T>(out), out.size());
  return out;
}

/// Whether the rows that neighbouring entries name are often far apart, in an array beyond the
/// caches. Only then does it pay to prefetch them. It compares two short runs at a few places.
template <class Index>
bool is_strewn(const Index* rows, std::int64_t entries, std::int64_t row_count,
               std::int64_t width) {
  constexpr std::int64_t kCachedElements = 1 << 16;
  constexpr std::int64_t kRun = 32;
  constexpr int kPlaces = 4;
  if (row_count <= kCachedElements / width || entries < 2 * kRun * (kPlaces + 1)) return false;
  int far = 0;
  for (int place = 1; place <= kPlaces; ++place) {
    const Index* const run = rows + entries / (kPlaces + 1) * place;
    for (const Index* row = run + kRun; row < run + 2 * kRun; ++row) {
      const auto is_near = [row](Index earlier) {
        return static_cast<std::uint64_t>(*row) - static_cast<std::uint64_t>(earlier) + 8 <= 16;
      };
      far += std::any_of(row - kRun, row, is_near) ? 0 : 1;
    }
  }
  return 2 * far > kPlaces * kRun;
}

constexpr std::int64_t kRowsAhead = 16;

template <class T, class Index, std::size_t kFactors>
std::optional<Tensor> scatter_typed(const Tensor& values, const Index* rows, std::int64_t row_count,
                                    std::span<const GatheredRows> factors) {
  const std::int64_t entries = values.size();
  const std::int64_t columns = factors[0].matrix.shape()[1];
  std::array<const T*, kFactors> matrices;
  std::array<const Index*, kFactors> keys;
  std::array<std::int64_t, kFactors> counts;
  bool prefetches = is_strewn(rows, entries, row_count, columns);
  for (std::size_t k = 0; k < kFactors; ++k) {
    matrices[k] = elements<T>(factors[k].matrix);
    keys[k] = elements<Index>(factors[k].rows);
    counts[k] = factors[k].matrix.shape()[0];
    prefetches = prefetches || is_strewn(keys[k], entries, counts[k], columns);
  }
  const auto add = [=, value = elements<const T>(values)](SumTable& table, auto width,
                                                          std::int64_t part, int parts) {
    constexpr std::int64_t kBlock = 16;
    const std::int64_t end = runtime::share_start(entries, part + 1, parts);
    std::array<const T*, kFactors> from;
    const auto find_rows = [&](std::int64_t n) {
      for (std::size_t k = 0; k < kFactors; ++k) {
        if (!is_below(keys[k][n], counts[k])) [[unlikely]]
          return false;
        from[k] = matrices[k] + keys[k][n] * std::int64_t{width};
      }
      return true;
    };
    for (std::int64_t n = runtime::share_start(entries, part, parts); n < end;) {
      const std::int64_t stop = std::min(n + kBlock, end);
      const auto is_first_row = [first = rows[n]](Index row) { return row == first; };
      // The terms of one row would wait for each other in memory.
      if (width == 1 && is_first_row(rows[stop - 1]) &&
          std::all_of(rows + n, rows + stop, is_first_row)) {
        double sum = 0;
        const std::int64_t row = rows[n];
        for (; n < stop; ++n) {
          if (!find_rows(n)) return false;
          add_columns<1>(&sum, value[n], from, 0);
        }
        if (!table.reach(row)) return false;
        table.sums[row] += sum;
      }
      const bool looks_ahead = prefetches && stop + kRowsAhead <= end;
      const auto add_entry = [&](std::int64_t entry, std::int64_t row) {
        if (looks_ahead) {
          prefetch_row(table.sums, rows[entry + kRowsAhead], width);
          for (std::size_t k = 0; k < kFactors; ++k)
            prefetch_row(matrices[k], keys[k][entry + kRowsAhead], width);
        }
        if (!table.reach(row) || !find_rows(entry)) return false;
        add_row(table.sums + row * width, value[entry], from, width);
        return true;
      };
      if (!visit_indices(rows, std::exchange(n, stop), stop, add_entry)) return false;
    }
    return true;
  };
  if constexpr (kFactors == 1) {
    return sum_in_tables<T, 1, 4>(entries, row_count, columns, add);
  } else {
    return sum_in_tables<T, 1>(entries, row_count, columns, add);
  }
}

template <class T, class Index>
std::optional<Tensor> scatter_typed(const MatrixView& matrix, const Index* starts,
                                    const Tensor& dense) {
  const std::int64_t entries = matrix.values.size();
  const std::int64_t columns = matrix.shape[1];
  if (starts[0] != 0 || starts[columns] != entries) return std::nullopt;
  const auto* const rows = elements<const Index>(matrix.rows);
  const std::int64_t last_prefetch =
      is_strewn(rows, entries, matrix.shape[0], dense.shape()[1]) ? entries - kRowsAhead : 0;
  const auto add = [=, value = elements<const T>(matrix.values), x = elements<const T>(dense)](
                       SumTable& table, auto width, std::int64_t part, int parts) {
    const auto start_of = [&](std::int64_t n) {
      return row_at(starts, columns, runtime::share_start(entries + columns, n, parts));
    };
    for (std::int64_t column = start_of(part), last = start_of(part + 1); column < last; ++column) {
      const std::int64_t begin = starts[column];
      const std::int64_t end = starts[column + 1];
      if (begin < 0 || begin > end || end > entries) return false;
      for (std::int64_t n = begin; n < std::min(end, last_prefetch); ++n)
        prefetch_row(table.sums, rows[n + kRowsAhead], width);
      // A local copy stays in a register, where the sums might overwrite the original.
      const T single = x[column * width];
      const std::array<const T*, 1> from = {width == 1 ? &single : x + column * width};
      const bool is_valid = visit_indices(rows, begin, end, [&](std::int64_t n, std::int64_t row) {
        if (!table.reach(row)) return false;
        add_row(table.sums + row * width, value[n], from, width);
        return true;
      });
      if (!is_valid) return false;
    }
    return true;
  };
  return sum_in_tables<T, 1, 2, 3, 4, 8>(entries, matrix.shape[0], dense.shape()[1], add);
}

}  // namespace

std::optional<Tensor> scatter_entries(const Tensor& values, const Tensor& rows,
                                      std::int64_t row_count,
                                      std::span<const GatheredRows> factors) {
  const auto run = [&]<class T>(T /*zero*/) {
    if (rows.dtype() == DType::i32) {
      return scatter_typed<T, std::int32_t, 1>(values, elements<std::int32_t>(rows), row_count,
                                               factors);
    }
    const auto* const row = elements<std::int64_t>(rows);
    if (factors.size() == 1)
      return scatter_typed<T, std::int64_t, 1>(values, row, row_count, factors);
    return factors.size() == 2 ? scatter_typed<T, std::int64_t, 2>(values, row, row_count, factors)
                               : scatter_typed<T, std::int64_t, 3>(values, row, row_count, factors);
  };
  return values.dtype() == DType::f32 ? run(float{}) : run(double{});
}

std::optional<Tensor> scatter_columns(const MatrixView& matrix, const Tensor& dense) {
  return with_indices(matrix.columns, [&](const auto* starts) {
    return dense.dtype() == DType::f32 ? scatter_typed<float>(matrix, starts, dense)
                                       : scatter_typed<double>(matrix, starts, dense);
  });
}

}  // namespace einsmith::sparse
