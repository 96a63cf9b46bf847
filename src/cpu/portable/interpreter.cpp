#include "cpu/portable/interpreter.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "cpu/ir/blocks.h"
#include "cpu/ir/operands.h"
#include "cpu/portable/convert.h"

namespace einsmith::cpu::portable {
namespace {

using ir::Opcode;

template <class T, int kBytes>
using Lanes = std::array<T, kBytes / sizeof(T)>;

template <class T, int kBytes>
Lanes<T, kBytes> read_lanes(const std::byte* vector) {
  Lanes<T, kBytes> lanes;
  std::memcpy(lanes.data(), vector, kBytes);
  return lanes;
}

using Arithmetic = void (*)(std::byte* d, const std::byte* a, const std::byte* b);

template <class T, int kBytes, class Operation>
void lanewise(std::byte* d, const std::byte* a, const std::byte* b) {
  auto x = read_lanes<T, kBytes>(a);
  const auto y = read_lanes<T, kBytes>(b);
  for (std::size_t n = 0; n < x.size(); ++n) x[n] = Operation{}(x[n], y[n]);
  std::memcpy(d, x.data(), kBytes);
}

template <class T, int kBytes>
void multiply_add(std::byte* d, const std::byte* a, const std::byte* b) {
  auto sum = read_lanes<T, kBytes>(d);
  const auto x = read_lanes<T, kBytes>(a);
  const auto y = read_lanes<T, kBytes>(b);
  for (std::size_t n = 0; n < sum.size(); ++n) {
    if constexpr (std::is_floating_point_v<T>) {
      sum[n] = std::fma(x[n], y[n], sum[n]);
    } else {
      sum[n] += x[n] * y[n];
    }
  }
  std::memcpy(d, sum.data(), kBytes);
}

#ifdef EINSMITH_X86
// Baseline x86-64 has no fused multiply-add, so there `std::fma` is a library call for each lane.
template <class T, int kBytes>
[[gnu::target("fma"), gnu::flatten]] void multiply_add_inline(std::byte* d, const std::byte* a,
                                                              const std::byte* b) {
  multiply_add<T, kBytes>(d, a, b);
}
#endif

template <class T, int kBytes>
Arithmetic find_typed_arithmetic(Opcode opcode) {
  if (opcode == Opcode::add) return lanewise<T, kBytes, std::plus<>>;
  if (opcode == Opcode::multiply) return lanewise<T, kBytes, std::multiplies<>>;
#ifdef EINSMITH_X86
  if (__builtin_cpu_supports("fma")) return multiply_add_inline<T, kBytes>;
#endif
  return multiply_add<T, kBytes>;
}

template <int kBytes>
Arithmetic find_arithmetic(Opcode opcode, DType type) {
  if (opcode == Opcode::bit_and) return lanewise<std::uint64_t, kBytes, std::bit_and<>>;
  if (opcode == Opcode::bit_or) return lanewise<std::uint64_t, kBytes, std::bit_or<>>;
  if (opcode == Opcode::bit_xor) return lanewise<std::uint64_t, kBytes, std::bit_xor<>>;
  if (type == DType::f32) return find_typed_arithmetic<float, kBytes>(opcode);
  if (type == DType::f64) return find_typed_arithmetic<double, kBytes>(opcode);
  // Unsigned, so that they wrap.
  if (size_of(type) == 4) return find_typed_arithmetic<std::uint32_t, kBytes>(opcode);
  return find_typed_arithmetic<std::uint64_t, kBytes>(opcode);
}

template <int kBytes, int kLaneBytes>
void shuffle(std::byte* d, const std::byte* a, const std::byte* b, const std::uint8_t* lanes) {
  std::array<std::byte, std::size_t{2} * kBytes> both;
  std::memcpy(both.data(), a, kBytes);
  std::memcpy(both.data() + kBytes, b, kBytes);
  for (std::size_t n = 0; n < kBytes / kLaneBytes; ++n, d += kLaneBytes) {
    if (lanes[n] == ir::kAnyLane) {
      std::memset(d, kPoison, kLaneBytes);
    } else {
      std::memcpy(d, &both[std::size_t{lanes[n]} * kLaneBytes], kLaneBytes);
    }
  }
}

/// `memcpy`, without the call for the commonest sizes.
template <int kBytes>
void copy_bytes(std::byte* to, const std::byte* from, int bytes) {
  if (bytes == kBytes) {
    std::memcpy(to, from, kBytes);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else {
    std::memcpy(to, from, bytes);
  }
}

template <int kBytes, int kElementBytes = 1>
void broadcast(std::byte* d, const std::byte* element, int bytes) {
  if constexpr (kElementBytes < 16) {
    if (bytes > kElementBytes) return broadcast<kBytes, 2 * kElementBytes>(d, element, bytes);
  }
  std::array<std::byte, kElementBytes> value;
  std::memcpy(value.data(), element, kElementBytes);
  for (int n = 0; n < kBytes; n += kElementBytes) std::memcpy(d + n, value.data(), kElementBytes);
}

template <class T>
std::uint64_t read_word(const std::byte* address) {
  T word;
  std::memcpy(&word, address, sizeof word);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(word));
}

template <int kBytes>
class Interpreter final : public Kernel {
 public:
  explicit Interpreter(ir::Function function)
      : data_(std::move(function.data)), scalars_(function.scalars), vectors_(function.vectors) {
    const std::vector<ir::Nesting> nesting = ir::find_nesting(function);
    code_.reserve(function.code.size());
    for (std::size_t n = 0; n < function.code.size(); ++n) {
      Step& step = code_.emplace_back(Step{function.code[n], nesting[n].partner});
      if (step.opcode == Opcode::convert) {
        step.converter = find_converter(step.type, step.source);
      } else if (ir::is_arithmetic(step.opcode)) {
        step.arithmetic = find_arithmetic<kBytes>(step.opcode, step.type);
      }
    }
  }

  void run(const std::int64_t* arguments) const override {
    const auto scalars = std::make_unique_for_overwrite<std::uint64_t[]>(scalars_);
    const auto vectors = std::make_unique_for_overwrite<std::byte[]>(vectors_ * kBytes);
    const Registers registers{scalars.get(), vectors.get(), arguments};
    const Step* const first = code_.data();
    for (const Step *step = first, *end = first + code_.size(); step != end; ++step) {
      if (step->opcode >= Opcode::load) {
        run_vector(*step, registers);
      } else if (run_scalar(*step, registers)) {
        step = first + step->partner;
      }
    }
  }

 private:
  struct Step : ir::Instruction {
    int partner = -1;
    Arithmetic arithmetic = nullptr;
    Converter converter = nullptr;
  };

  struct Registers {
    std::uint64_t* scalars;  // unsigned, so that addresses wrap
    std::byte* vectors;
    const std::int64_t* arguments;

    [[nodiscard]] std::byte* vector(int id) const { return vectors + std::ptrdiff_t{id} * kBytes; }

    [[nodiscard]] std::uint64_t sum(const ir::Address& address) const {
      return scalars[address.base.id] + (address.index.valid() ? scalars[address.index.id] : 0) +
             static_cast<std::uint64_t>(address.offset);
    }

    [[nodiscard]] std::byte* memory(const Step& step) const {
      return reinterpret_cast<std::byte*>(sum(step.address));
    }
  };

  /// Returns whether to go on after the other end of the step's block.
  static bool run_scalar(const Step& step, const Registers& r) {
    switch (step.opcode) {
      case Opcode::arguments:
        r.scalars[step.result] = reinterpret_cast<std::uintptr_t>(r.arguments);
        return false;
      case Opcode::set:
        r.scalars[step.result] = static_cast<std::uint64_t>(step.immediate);
        return false;
      case Opcode::offset:
        r.scalars[step.result] = r.sum(step.address);
        return false;
      case Opcode::load_word:
        r.scalars[step.result] = step.bytes == 4 ? read_word<std::int32_t>(r.memory(step))
                                                 : read_word<std::int64_t>(r.memory(step));
        return false;
      case Opcode::add_word:
        r.scalars[step.result] = r.scalars[step.a] + read_word<std::int64_t>(r.memory(step));
        return false;
      case Opcode::loop:
        return static_cast<std::int64_t>(r.scalars[step.a]) <= 0;
      case Opcode::end_loop:
        return --r.scalars[step.a] != 0;
      case Opcode::if_nonzero:
        return r.scalars[step.a] == 0;
      default:
        return false;
    }
  }

  void run_vector(const Step& step, const Registers& r) const {
    if (step.arithmetic != nullptr) {
      return step.arithmetic(r.vector(step.result), r.vector(step.a), r.vector(step.b));
    }
    switch (step.opcode) {
      case Opcode::load:
        std::memset(r.vector(step.result), 0, kBytes);
        return copy_bytes<kBytes>(r.vector(step.result), r.memory(step), step.bytes);
      case Opcode::broadcast:
        return broadcast<kBytes>(r.vector(step.result), r.memory(step), step.bytes);
      case Opcode::insert:
        if (step.result != step.a) std::memcpy(r.vector(step.result), r.vector(step.a), kBytes);
        return copy_bytes<kBytes>(r.vector(step.result) + step.immediate, r.memory(step),
                                  step.bytes);
      case Opcode::store:
        return copy_bytes<kBytes>(r.memory(step), r.vector(step.a), step.bytes);
      case Opcode::store_part:
        return copy_bytes<kBytes>(r.memory(step), r.vector(step.a) + step.immediate, step.bytes);
      case Opcode::stream:
        return copy_bytes<kBytes>(r.memory(step), r.vector(step.a), kBytes);
      case Opcode::zero:
        std::memset(r.vector(step.result), 0, kBytes);
        return;
      case Opcode::constant:
        std::memcpy(r.vector(step.result), &data_[step.immediate], kBytes);
        return;
      case Opcode::copy:
        if (step.result != step.a) std::memcpy(r.vector(step.result), r.vector(step.a), kBytes);
        return;
      case Opcode::shuffle:
        return (step.bytes == 4 ? shuffle<kBytes, 4>
                                : shuffle<kBytes, 8>)(r.vector(step.result), r.vector(step.a),
                                                      r.vector(step.b), &data_[step.immediate]);
      case Opcode::convert:
        return step.converter(r.vector(step.result), r.vector(step.a), kBytes);
      default:  // a prefetch, which would not pay at this speed
        return;
    }
  }

  std::vector<Step> code_;
  std::vector<std::uint8_t> data_;
  std::size_t scalars_;
  std::size_t vectors_;
};

}  // namespace

std::shared_ptr<const Kernel> compile(ir::Function function) {
  if (function.vector_bytes == 16) return std::make_shared<Interpreter<16>>(std::move(function));
  if (function.vector_bytes == 32) return std::make_shared<Interpreter<32>>(std::move(function));
  return std::make_shared<Interpreter<64>>(std::move(function));
}

}  // namespace einsmith::cpu::portable
