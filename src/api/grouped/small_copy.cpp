#include "api/grouped/small_copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "api/grouped/tuning.h"
#include "core/dtype_traits.h"

namespace einsmith::api {
namespace {

struct CopyLoop {
  std::int64_t extent = 1;
  std::int64_t to = 0;
  std::int64_t from = 0;
};

/// Each loop but the two that are always there has at least two turns.
using CopyLoops = std::array<CopyLoop, std::bit_width<std::uint64_t>(tuning::kMostCopiedElements)>;

bool has_plain_floats(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  return (dtype == DType::f64 || dtype == DType::f32 || dtype == DType::c128 ||
          dtype == DType::c64) &&
         tensor.device().is_cpu() && !tensor.negated() && tensor.data() != nullptr &&
         reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(core::real_part(dtype)) == 0;
}

/// At least two, the innermost first.
std::span<const CopyLoop> find_copy_loops(const Tensor& destination, const Tensor& value,
                                          CopyLoops& loops) {
  std::size_t count = 0;
  for (int axis = value.rank(); axis-- > 0;) {
    const CopyLoop loop{value.shape()[axis], destination.strides()[axis], value.strides()[axis]};
    if (loop.extent == 1) continue;
    std::size_t place = count++;
    for (; place > 0 && loops[place - 1].to > loop.to; --place) loops[place] = loops[place - 1];
    loops[place] = loop;
  }
  std::size_t last = 0;
  for (std::size_t n = 1; n < count; ++n) {
    CopyLoop& inner = loops[last];
    const CopyLoop outer = std::exchange(loops[n], {});
    if (outer.to == inner.to * inner.extent && outer.from == inner.from * inner.extent) {
      inner.extent *= outer.extent;
    } else {
      loops[++last] = outer;
    }
  }
  const std::span used = std::span(loops).first(std::max<std::size_t>(last + 1, 2));
  if (used[0].extent < tuning::kLeastCopiedRun)
    std::swap(used[0], *std::ranges::max_element(used, {}, &CopyLoop::extent));
  return used;
}

template <class To, class From, class Write>
void run_copy_loops(std::span<const CopyLoop> loops, To* to, const From* from, const Write& write) {
  const CopyLoop outer = loops.back();
  const CopyLoop inner = loops.front();
  for (std::int64_t m = 0; m < outer.extent; ++m) {
    To* const row = to + m * outer.to;
    const From* const source = from + m * outer.from;
    if (loops.size() > 2) {
      run_copy_loops(loops.first(loops.size() - 1), row, source, write);
      continue;
    }
#pragma GCC unroll 4
    for (std::int64_t n = 0; n < inner.extent; ++n)
      write(row[n * inner.to], source[n * inner.from]);
  }
}

template <class To, class From>
void copy_small_as(const Tensor& destination, const Tensor& value, bool adds) {
  CopyLoops room;
  const std::span loops = find_copy_loops(destination, value, room);
  const auto run = [&](const auto& read) {
    To* const to = static_cast<To*>(destination.data());
    const auto* const from = static_cast<const From*>(value.data());
    if (adds) return run_copy_loops(loops, to, from, [&](To& y, From x) { y += To(read(x)); });
    run_copy_loops(loops, to, from, [&](To& y, From x) { y = To(read(x)); });
  };
  if constexpr (!std::is_floating_point_v<From>) {
    if (value.conjugated()) return run([](From x) { return std::conj(x); });
  }
  run([](From x) { return x; });
}

template <class To>
void copy_small_to(const Tensor& destination, const Tensor& value, bool adds) {
  if constexpr (!std::is_floating_point_v<To>) {
    if (value.dtype() == DType::c128)
      return copy_small_as<To, std::complex<double>>(destination, value, adds);
    if (value.dtype() == DType::c64)
      return copy_small_as<To, std::complex<float>>(destination, value, adds);
  }
  if (value.dtype() == DType::f64) return copy_small_as<To, double>(destination, value, adds);
  copy_small_as<To, float>(destination, value, adds);
}

}  // namespace

bool is_small_copy(const Tensor& destination, const Tensor& value) {
  return value.size() > 0 && value.size() <= tuning::kMostCopiedElements &&
         has_plain_floats(value) && has_plain_floats(destination) && !destination.conjugated() &&
         (core::is_complex(destination.dtype()) || !core::is_complex(value.dtype())) &&
         destination.shape() == value.shape();
}

void copy_small(const Tensor& destination, const Tensor& value, bool adds) {
  const DType dtype = destination.dtype();
  if (dtype == DType::f64) return copy_small_to<double>(destination, value, adds);
  if (dtype == DType::f32) return copy_small_to<float>(destination, value, adds);
  if (dtype == DType::c128) return copy_small_to<std::complex<double>>(destination, value, adds);
  copy_small_to<std::complex<float>>(destination, value, adds);
}

}  // namespace einsmith::api
