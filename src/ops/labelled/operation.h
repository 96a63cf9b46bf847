#pragma once

#include <einsmith/operations.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace einsmith::labelled {

enum class Kind : std::uint8_t { trinary, binary, permute, reduce, contract };

/// The places of the operands. A permutation's destination is at `kD`, though it is called B.
constexpr int kA = 0;
constexpr int kB = 1;
constexpr int kC = 2;
constexpr int kD = 3;

/// Any of the five, in one form:
///
///     D = outer(inner(alpha * op_a(A), beta * op_b(B)), gamma * op_c(C))
///
/// where a term without an operand is left out. In a reduction or a contraction `inner` is what
/// reduces, and alpha scales the reduced value.
struct Operation {
  Kind kind;
  std::array<const OperandSpec*, 4> operands;  // null where there is none
  std::array<Scalar, 3> scalars;               // by the operand that they scale
  Operator inner;
  Operator outer;
  OperationOptions options;

  [[nodiscard]] bool reduces() const { return kind == Kind::reduce || kind == Kind::contract; }

  [[nodiscard]] Operator unary(int place) const {
    return std::array{options.op_a, options.op_b, options.op_c}[place];
  }

  // The names that the caller knows, for messages.
  [[nodiscard]] std::string_view name() const {
    return std::array{"elementwise_trinary", "elementwise_binary", "permute", "reduce",
                      "contract"}[static_cast<int>(kind)];
  }
  [[nodiscard]] std::string_view operand_name(int place) const {
    if (place == kD && kind == Kind::permute) return "B";
    return place == kD && operands[kD] == operands[kC] ? "C"
                                                       : std::array{"A", "B", "C", "D"}[place];
  }
  [[nodiscard]] std::string_view scalar_name(int place) const {
    return std::array{"alpha", "beta", reduces() ? "beta" : "gamma"}[place];
  }
};

}  // namespace einsmith::labelled
