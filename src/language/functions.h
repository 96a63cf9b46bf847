#pragma once

#include <einsmith/dtype.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "core/expression.h"

namespace einsmith::language {

/// A function, operator, cast or reduction of index programs.
struct Function {
  /// Those of one family have the same rule for their types.
  enum class Family : std::uint8_t {
    part,  // identity, conj, real, imag
    sign,  // neg, abs
    relu,
    rounding,  // ceil, floor
    reciprocal,
    analytic,    // of floats, to which integers are converted
    arithmetic,  // + - * max min scale
    divide,
    power,
    comparison,
    where,
    cast,
    total,  // the reductions sum and prod
    mean,
    extreme,  // the reductions max and min
  };

  std::string_view name;
  Family family = Family::part;
  core::Op op = core::Op::argument;
  int arity = 1;
  bool takes_complex = true;
  double (*of_real)(double) = nullptr;  // for `analytic` and `rounding`
  bool swaps = false;                   // `a > b` is `b < a`
  DType target = DType::f64;            // of a cast
};

/// Null if there is none of that name.
const Function* find_function(std::string_view name);
const Function* find_reduction(std::string_view name);

const Function& cast_to(DType dtype);

/// What to say when `find_function` has found nothing.
std::string describe_unknown_function(std::string_view name);

}  // namespace einsmith::language
