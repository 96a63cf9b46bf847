#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "cpu/ir/builder.h"
#include "cpu/target.h"
#include "cpu/targets/plain_loops.h"

namespace einsmith::testing {

namespace ir = cpu::ir;

inline constexpr std::array kRealTypes{DType::boolean, DType::i8,  DType::i16, DType::i32,
                                       DType::i64,     DType::u8,  DType::u16, DType::u32,
                                       DType::u64,     DType::f32, DType::f64};

struct TypedOpcode {
  ir::Opcode opcode;
  DType type;
};

/// Each opcode from `first` to `last`, with each type that it takes.
std::vector<TypedOpcode> typed_opcodes(ir::Opcode first, ir::Opcode last);
inline const std::vector<TypedOpcode> kArithmetic =
    typed_opcodes(ir::Opcode::add, ir::Opcode::select);
inline const std::vector<TypedOpcode> kUnary =
    typed_opcodes(ir::Opcode::sqrt, ir::Opcode::shift_right);

/// Any of `kArithmetic`; one of two operands ignores `c`.
ir::Vector emit_arithmetic(ir::Builder& builder, TypedOpcode what, ir::Vector a, ir::Vector b,
                           ir::Vector c, ir::Vector result);
ir::Vector emit_unary(ir::Builder& builder, TypedOpcode what, ir::Vector a, int immediate);

inline std::int64_t word(const void* pointer) { return reinterpret_cast<std::int64_t>(pointer); }

/// The address that the kernel's argument number `n` holds.
inline ir::Address pointer_argument(ir::Builder& b, int n) { return {b.load_word(b.argument(n))}; }

/// Those that the host has, and NEON if the build can simulate it.
std::vector<const cpu::Target*> tested_targets();

/// Its tests run on each of those.
class OnEveryTarget : public ::testing::TestWithParam<const cpu::Target*> {
 protected:
  /// Writes the code under test. `memory` is an address that the test chose.
  using Emit =
      std::function<ir::Vector(ir::Builder&, ir::Vector a, ir::Vector b, ir::Address memory)>;

  static const cpu::Target& target() { return *GetParam(); }
  static int vector_bytes() { return target().vector_bytes; }
  static void run(ir::Builder b, std::initializer_list<std::int64_t> arguments);

  /// Passes the vector that `emit` makes of `a` and `b` to `check`, once for each way that
  /// registers can fall: inputs that die or live on, low and high numbers, spare registers or none.
  /// Fails if any other value changes.
  void try_register_choices(const Bytes& a, const Bytes& b, const void* memory, const Emit& emit,
                            const std::function<void(const Bytes& result)>& check);

  Bytes random_vector() { return random_bytes(random_, vector_bytes()); }

  Random random_{1};
};

inline std::string name_of_target(const ::testing::TestParamInfo<const cpu::Target*>& info) {
  return std::string(info.param->name);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is declared
#define EINSMITH_TEST_ON_EVERY_TARGET(Suite) \
  using Suite = OnEveryTarget;               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(tested_targets()), name_of_target)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace einsmith::testing
