#include "ops/labelled/types.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "core/dtype_traits.h"
#include "core/message.h"

namespace einsmith::labelled {
namespace {

using core::concat;
using core::fail;
using core::is_complex;
using core::Op;

struct OperatorFacts {
  Operator id;
  std::string_view name;
  Op op;
  bool takes_complex = false;
};

constexpr std::array<OperatorFacts, 32> kOperators = {{
    {Operator::identity, "IDENTITY", Op::argument, true},
    {Operator::conj, "CONJ", Op::conjugate, true},
    {Operator::neg, "NEG", Op::negate, true},
    {Operator::abs, "ABS", Op::abs, true},
    {Operator::rcp, "RCP", Op::reciprocal, true},
    {Operator::sqrt, "SQRT", Op::sqrt, true},
    {Operator::exp, "EXP", Op::exp, true},
    {Operator::log, "LOG", Op::log, true},
    {Operator::add, "ADD", Op::add, true},
    {Operator::mul, "MUL", Op::multiply, true},
    {Operator::max, "MAX", Op::max},
    {Operator::min, "MIN", Op::min},
    {Operator::ceil, "CEIL", Op::ceil},
    {Operator::floor, "FLOOR", Op::floor},
    {Operator::sin, "SIN", Op::sin},
    {Operator::cos, "COS", Op::cos},
    {Operator::tan, "TAN", Op::tan},
    {Operator::asin, "ASIN", Op::asin},
    {Operator::acos, "ACOS", Op::acos},
    {Operator::atan, "ATAN", Op::atan},
    {Operator::sinh, "SINH", Op::sinh},
    {Operator::cosh, "COSH", Op::cosh},
    {Operator::tanh, "TANH", Op::tanh},
    {Operator::asinh, "ASINH", Op::asinh},
    {Operator::acosh, "ACOSH", Op::acosh},
    {Operator::atanh, "ATANH", Op::atanh},
    {Operator::relu, "RELU", Op::relu},
    {Operator::sigmoid, "SIGMOID", Op::sigmoid},
    {Operator::mish, "MISH", Op::mish},
    {Operator::swish, "SWISH", Op::swish},
    {Operator::soft_plus, "SOFT_PLUS", Op::soft_plus},
    {Operator::soft_sign, "SOFT_SIGN", Op::soft_sign},
}};

const OperatorFacts* find_operator(Operator op) {
  return std::ranges::find(kOperators, op, &OperatorFacts::id);
}

void check_operator(std::string_view field, Operator op, bool is_binary, DType dtype) {
  const OperatorFacts* facts = find_operator(op);
  if (facts == kOperators.end()) {
    fail(ErrorCode::invalid_argument, field, " is ", static_cast<int>(op),
         ", which is no operator's number");
  }
  if ((core::count_operands(facts->op) == 2) != is_binary) {
    fail(ErrorCode::invalid_argument, field, " is ", facts->name, ", but must be ",
         is_binary ? "ADD, MUL, MAX or MIN" : "a unary operator");
  }
  if (is_complex(dtype) && !facts->takes_complex) {
    fail(ErrorCode::dtype, field, " is ", facts->name, ", which does not take ", dtype);
  }
}

void check_operators(const Operation& operation) {
  for (const int place : {kA, kB, kC}) {
    const std::string_view field = std::array{"op_a", "op_b", "op_c"}[place];
    if (const OperandSpec* spec = operation.operands[place]) {
      check_operator(field, operation.unary(place), /*is_binary=*/false, spec->buf.dtype());
    } else if (operation.unary(place) != Operator::identity) {
      fail(ErrorCode::invalid_argument, field, " is given, but there is no such input");
    }
  }
  const DType dtype = arithmetic_type(operation);
  check_operator(operation.reduces() ? "op_reduce" : "op_ab", operation.inner, true, dtype);
  check_operator(operation.kind == Kind::binary ? "op_ac" : "op_abc", operation.outer, true, dtype);
}

bool takes_types(Kind kind, DType a, DType b, DType out) {
  if (a == b && a == out) return true;
  if (kind == Kind::contract) return a != b && is_double(a) && is_double(b) && out == DType::c128;
  if (core::is_half(a) || core::is_half(out)) {
    const bool narrows = a == DType::f32 && out == DType::f16;
    const bool widens = a == DType::f16 && out == DType::f32;
    return a == b && (kind == Kind::permute ? narrows || widens : narrows && kind != Kind::reduce);
  }
  if (kind == Kind::reduce || a != b || is_complex(a) != is_complex(out)) return false;
  return kind == Kind::permute || is_double(a);
}

std::string_view type_rule(Kind kind) {
  switch (kind) {
    case Kind::trinary:
      return "A and B must have the type of D, or both its double precision, or float32 for "
             "float16";
    case Kind::binary:
      return "A must have the type of D, or its double precision, or float32 for float16";
    case Kind::permute:
      return "both must be real, or both complex; float16 goes only with float32, and bfloat16 "
             "and float8 with no other";
    case Kind::reduce:
      return "they must have one type";
    case Kind::contract:
      return "they must have one type, or be float64 and complex128 and give complex128";
  }
  return "";
}

bool takes_compute(const Operation& operation, ComputeDesc compute) {
  const DType dtype = arithmetic_type(operation);
  const DType out = operation.operands[kD]->buf.dtype();
  const bool contracts = operation.kind == Kind::contract;
  switch (compute) {
    case ComputeDesc::f64:
    case ComputeDesc::min_f64:
      return is_double(dtype);
    case ComputeDesc::f32:
    case ComputeDesc::min_f32:
    case ComputeDesc::c32f:
      return !is_double(dtype) || (contracts && operation.operands[kA]->buf.dtype() ==
                                                    operation.operands[kB]->buf.dtype());
    case ComputeDesc::tf32:
    case ComputeDesc::tf32x3:
      return contracts && !is_double(dtype) && !core::is_half(out);
    case ComputeDesc::min_f16:
    case ComputeDesc::min_bf16:
      if (contracts) return out == DType::f32;
      return out == (compute == ComputeDesc::min_f16 ? DType::f16 : DType::bf16) &&
             out == operation.operands[kA]->buf.dtype();
  }
  return false;
}

/// Such as "A of float32, C of float64".
std::string list_types(const Operation& operation) {
  std::string text;
  for (const int place : {kA, kB, kD}) {
    if (operation.operands[place] == nullptr) continue;
    text += concat(place == kA   ? ""
                   : place == kD ? " and "
                                 : ", ",
                   operation.operand_name(place), " of ", operation.operands[place]->buf.dtype());
  }
  return text;
}

void check_compute(const Operation& operation, ComputeDesc compute) {
  constexpr std::array<std::string_view, 9> kNames = {
      "F32", "F64", "MIN_F32", "MIN_F64", "MIN_F16", "MIN_BF16", "TF32", "C32F", "TF32X3"};
  const auto number = static_cast<std::size_t>(compute);
  if (number >= kNames.size()) {
    fail(ErrorCode::invalid_argument, "there is no compute descriptor number ", number);
  }
  if (takes_compute(operation, compute)) return;
  fail(ErrorCode::dtype, "compute is ", kNames[number], ", which is not supported for ",
       list_types(operation), "; ", is_double(arithmetic_type(operation)) ? "MIN_F64" : "MIN_F32",
       " is");
}

}  // namespace

DType arithmetic_type(const Operation& operation) {
  const DType out = operation.operands[kD]->buf.dtype();
  return is_double(operation.operands[kA]->buf.dtype()) ? core::in_double_precision(out)
                                                        : core::widened(out);
}

void check_types(const Operation& operation) {
  const auto& operands = operation.operands;
  for (int place = kA; place <= kD; ++place) {
    if (operands[place] == nullptr) continue;
    const DType dtype = operands[place]->buf.dtype();
    if (core::is_inexact(dtype)) continue;
    fail(ErrorCode::dtype, operation.operand_name(place), " is ", dtype,
         ", but must be of a float or complex type");
  }
  const DType a = operands[kA]->buf.dtype();
  const DType b = operands[kB] != nullptr ? operands[kB]->buf.dtype() : a;
  if (!takes_types(operation.kind, a, b, operands[kD]->buf.dtype())) {
    fail(ErrorCode::dtype, list_types(operation),
         " are not supported: ", type_rule(operation.kind));
  }
  if (operation.options.compute) check_compute(operation, *operation.options.compute);
  check_operators(operation);
}

bool allows_tf32(const Operation& operation) {
  const std::optional<ComputeDesc> compute = operation.options.compute;
  return compute == ComputeDesc::tf32 || compute == ComputeDesc::min_f16 ||
         compute == ComputeDesc::min_bf16;
}

Op op_of(Operator op) { return find_operator(op)->op; }

}  // namespace einsmith::labelled
