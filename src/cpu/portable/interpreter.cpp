#include "cpu/portable/interpreter.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "cpu/ir/blocks.h"
#include "cpu/ir/operands.h"
#include "cpu/portable/convert.h"
#include "cpu/portable/lanewise.h"

namespace einsmith::cpu::portable {
namespace {

using ir::Opcode;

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

template <int kBytes, class T>
void lookup(std::byte* d, const std::byte* indices, const std::uint8_t* table) {
  for (int n = 0; n < kBytes; n += sizeof(T)) {
    std::memcpy(d + n, table + read_word<T>(indices + n) * sizeof(T), sizeof(T));
  }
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
      } else if (step.opcode >= Opcode::add && step.opcode < Opcode::lookup) {
        step.lanewise = find_lanewise(step.opcode, step.type);
        // An operand that is not read must still name a register.
        if (step.b < 0) step.b = step.a;
        if (step.c < 0) step.c = step.opcode == Opcode::multiply_add ? step.result : step.a;
      }
    }
  }

  void interpret(const std::int64_t* arguments) const override {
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
    Lanewise lanewise = nullptr;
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
      case Opcode::any:
        r.scalars[step.result] = std::any_of(r.vector(step.a), r.vector(step.a) + kBytes,
                                             [](std::byte byte) { return byte != std::byte{0}; });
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
    if (step.lanewise != nullptr) {
      return step.lanewise(r.vector(step.result), r.vector(step.a), r.vector(step.b),
                           r.vector(step.c), kBytes, static_cast<int>(step.immediate));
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
      case Opcode::spread:
        return broadcast<kBytes>(r.vector(step.result),
                                 reinterpret_cast<const std::byte*>(&r.scalars[step.a]),
                                 size_of(step.type));
      case Opcode::lookup:
        return (size_of(step.type) == 4 ? lookup<kBytes, std::int32_t>
                                        : lookup<kBytes, std::int64_t>)(r.vector(step.result),
                                                                        r.vector(step.a),
                                                                        &data_[step.immediate]);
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
