#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <random>
#include <vector>

#include "cpu/ir/function.h"

/// What the IR's instructions mean, written without any of the library's code.
namespace einsmith::testing {

using Bytes = std::vector<std::uint8_t>;
using Random = std::mt19937_64;

inline int pick(Random& random, std::size_t count) { return static_cast<int>(random() % count); }
Bytes random_bytes(Random& random, int count);

template <class T>
T get_lane(const Bytes& bytes, std::size_t lane) {
  T value;
  std::memcpy(&value, &bytes.at(lane * sizeof value), sizeof value);
  return value;
}

template <class T>
void set_lane(Bytes& bytes, std::size_t lane, T value) {
  std::memcpy(&bytes.at(lane * sizeof value), &value, sizeof value);
}

/// For `multiply_add`, `c` is the sum. An opcode of two operands ignores it.
Bytes plain_arithmetic(cpu::ir::Opcode opcode, DType type, const Bytes& a, const Bytes& b,
                       const Bytes& c);

/// `sqrt`, `round` or a shift.
Bytes plain_unary(cpu::ir::Opcode opcode, DType type, Bytes a, int immediate);

/// Unspecified lanes are 0.
Bytes plain_shuffle(int lane_bytes, const Bytes& a, const Bytes& b, const Bytes& lanes);

/// One element; nothing if the result is unspecified.
std::optional<Bytes> plain_convert(DType type, DType source, const Bytes& element);

}  // namespace einsmith::testing
