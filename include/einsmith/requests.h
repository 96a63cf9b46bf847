#pragma once

// The operations of <einsmith/operations.h> as values, for a `Queue`. A request shares the `owner`
// of each buffer. Its `compute` starts as `min_f64` if an operand is f64 or c128, else `min_f32`.

#include <einsmith/dispatch.h>
#include <einsmith/export.h>
#include <einsmith/operations.h>

#include <cstdint>
#include <string_view>

namespace einsmith {

inline constexpr std::uint32_t kDefaultAlignment = 16;

struct EINSMITH_EXPORT ElementwiseTrinaryRequest final : TensorDispatch {
  ElementwiseTrinaryRequest(OperandSpec a, OperandSpec b, OperandSpec c, OperandSpec d,
                            Scalar alpha, Scalar beta, Scalar gamma, Operator op_ab,
                            Operator op_abc, Reply reply = {});
  [[nodiscard]] std::string_view op_tag() const override { return "ewtri"; }
  [[nodiscard]] std::string_view dtype_tag() const override;

  OperandSpec a, b, c, d;
  Scalar alpha, beta, gamma;
  Operator op_a = Operator::identity;
  Operator op_b = Operator::identity;
  Operator op_c = Operator::identity;
  Operator op_ab, op_abc;
  ComputeDesc compute;
  std::uint32_t alignment = kDefaultAlignment;

 private:
  void run(const DispatchContext& context) override;
};

struct EINSMITH_EXPORT ElementwiseBinaryRequest final : TensorDispatch {
  ElementwiseBinaryRequest(OperandSpec a, OperandSpec c, OperandSpec d, Scalar alpha, Scalar gamma,
                           Operator op_ac, Reply reply = {});
  [[nodiscard]] std::string_view op_tag() const override { return "ewbin"; }
  [[nodiscard]] std::string_view dtype_tag() const override;

  OperandSpec a, c, d;
  Scalar alpha, gamma;
  Operator op_a = Operator::identity;
  Operator op_c = Operator::identity;
  Operator op_ac;
  ComputeDesc compute;
  std::uint32_t alignment = kDefaultAlignment;

 private:
  void run(const DispatchContext& context) override;
};

struct EINSMITH_EXPORT PermutationRequest final : TensorDispatch {
  PermutationRequest(OperandSpec a, OperandSpec b, Scalar alpha, Reply reply = {});
  [[nodiscard]] std::string_view op_tag() const override { return "permute"; }
  [[nodiscard]] std::string_view dtype_tag() const override;

  OperandSpec a, b;
  Scalar alpha;
  Operator op_a = Operator::identity;
  ComputeDesc compute;
  std::uint32_t alignment = kDefaultAlignment;

 private:
  void run(const DispatchContext& context) override;
};

/// Writes to `c`.
struct EINSMITH_EXPORT ReductionRequest final : TensorDispatch {
  ReductionRequest(OperandSpec a, OperandSpec c, Scalar alpha, Scalar beta, Operator op_reduce,
                   Reply reply = {});
  [[nodiscard]] std::string_view op_tag() const override { return "reduce"; }
  [[nodiscard]] std::string_view dtype_tag() const override;

  OperandSpec a, c;
  Scalar alpha, beta;
  Operator op_a = Operator::identity;
  Operator op_c = Operator::identity;
  Operator op_reduce;
  ComputeDesc compute;
  std::uint32_t alignment = kDefaultAlignment;

 private:
  void run(const DispatchContext& context) override;
};

/// Writes to `c`.
struct EINSMITH_EXPORT ContractRequest final : TensorDispatch {
  ContractRequest(OperandSpec a, OperandSpec b, OperandSpec c, Scalar alpha, Scalar beta,
                  Reply reply = {});
  [[nodiscard]] std::string_view op_tag() const override { return "contract"; }
  [[nodiscard]] std::string_view dtype_tag() const override;

  OperandSpec a, b, c;
  Scalar alpha, beta;
  Operator op_a = Operator::identity;
  Operator op_b = Operator::identity;
  Operator op_c = Operator::identity;
  ComputeDesc compute;
  std::uint32_t alignment = kDefaultAlignment;

 private:
  void run(const DispatchContext& context) override;
};

}  // namespace einsmith
