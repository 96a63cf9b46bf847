#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

#include "core/program.h"
#include "language/functions.h"
#include "language/scalars.h"
#include "language/value.h"

namespace einsmith::language {

/// Stands for the variable of a slot of `Scalars`, until their number is known, and back.
constexpr int flip_slot(int slot) { return -1 - slot; }

/// Makes the terms of one statement, with their result types and every conversion spelled out.
/// It throws where a function does not take a type.
class TermWriter {
 public:
  TermWriter(Scalars& scalars, const ResultTypes& types) : scalars_(scalars), types_(types) {}

  Value literal(const Constant& constant);
  Value element(core::Element element, DType dtype);
  Value position(core::IndexId index, std::int64_t extent);
  Value call(const Function& function, std::span<const Value> operands);
  /// `count` is the product of the indices' extents.
  Value reduce(const Function& reduction, std::vector<core::IndexId> indices, double count,
               const Value& body);

  /// The terms that the value needs, and last the value itself as `dtype`.
  std::vector<core::Term> finish(const Value& value, DType dtype);

 private:
  class Recipe;

  Value call(std::string_view function, std::initializer_list<Value> operands);
  /// Empty unless the function's arithmetic would be in a half type.
  std::optional<Value> call_widened(const Function& function, std::span<const Value> operands);
  Value fold(const Function& function, std::span<const Value> operands);
  Value unary(const Function& function, const Value& x);
  Value arithmetic(core::Op op, const Value& a, const Value& b);
  Value product(const Value& a, const Value& b, DType dtype, bool divides = false);
  Value divide(const Value& a, const Value& b);
  Value power(const Value& base, const Value& exponent);
  Value whole_power(const Value& base, std::int64_t exponent, DType dtype);
  Value integer_power(const Value& base, const Value& exponent, DType dtype);
  Value compare(const Function& function, const Value& a, const Value& b);
  Value compare_with_any_integer(const Function& function, const Value& a, const Value& b);
  Value compare_signed_with_u64(core::Op op, const Value& a, const Value& b);
  Value where(const Value& condition, const Value& a, const Value& b);

  /// `op` on operands converted to `dtype`.
  Value apply(core::Op op, DType dtype, std::initializer_list<Value> operands, DType result);
  Value convert(const Value& value, DType dtype);
  Value add(core::Term term, DType dtype);
  [[nodiscard]] const Constant* literal_of(const Value& value) const;
  /// Infinite unless it is a literal integer or has a bound.
  [[nodiscard]] double bound_of(const Value& value) const;

  Scalars& scalars_;
  ResultTypes types_;
  std::vector<core::Term> terms_;
};

}  // namespace einsmith::language
