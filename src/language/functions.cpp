#include "language/functions.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "core/message.h"
#include "runtime/made_once.h"

namespace einsmith::language {
namespace {

using core::Op;
using Family = Function::Family;

constexpr Function cast(std::string_view name, DType target) {
  return {.name = name, .family = Family::cast, .op = Op::convert, .target = target};
}

constexpr Function compound(std::string_view name, Function::Compound kind, Op op) {
  return {.name = name,
          .family = kind == Function::Compound::position ? Family::extreme : Family::total,
          .op = op,
          .takes_complex = kind == Function::Compound::truth,
          .compound = kind};
}

/// Those that are not just one row of the table of operators.
constexpr std::array kFunctions = {
    Function{">", Family::comparison, Op::less, 2, false, true},
    Function{">=", Family::comparison, Op::less_equal, 2, false, true},
    Function{"identity", Family::part, Op::argument},
    Function{"clamp", Family::clamp, Op::at_least, 3, false},
    Function{"pad", Family::internal, Op::argument, 2},
    Function{"wrap", Family::internal},
    Function{"edge", Family::internal},
    Function{"reflect", Family::internal},
    cast("bool", DType::boolean),
    cast("i8", DType::i8),
    cast("i16", DType::i16),
    cast("i32", DType::i32),
    cast("i64", DType::i64),
    cast("u8", DType::u8),
    cast("u16", DType::u16),
    cast("u32", DType::u32),
    cast("u64", DType::u64),
    cast("f8_e4m3fn", DType::f8_e4m3fn),
    cast("f8_e5m2", DType::f8_e5m2),
    cast("f16", DType::f16),
    cast("bf16", DType::bf16),
    cast("f32", DType::f32),
    cast("f64", DType::f64),
    cast("c64", DType::c64),
    cast("c128", DType::c128),
};

constexpr std::array kReductions = {
    Function{"sum", Family::total, Op::add},
    Function{"prod", Family::total, Op::multiply},
    Function{"mean", Family::mean, Op::add},
    Function{"max", Family::extreme, Op::max, 1, false},
    Function{"min", Family::extreme, Op::min, 1, false},
    Function{"var", Family::spread, Op::variance},
    Function{"norm", Family::spread, Op::norm},
    compound("argmax", Function::Compound::position, Op::max),
    compound("argmin", Function::Compound::position, Op::min),
    compound("any", Function::Compound::truth, Op::max),
    compound("all", Function::Compound::truth, Op::min),
    compound("logsumexp", Function::Compound::log_sum_exp, Op::log_sum_exp),
    compound("softmax", Function::Compound::softmax, Op::log_sum_exp),
};

/// What NumPy or PyTorch calls a function, and what we do.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"maximum", "max"},
    {"minimum", "min"},
    {"silu", "swish"},
    {"softplus", "soft_plus"},
    {"softsign", "soft_sign"},
    {"reciprocal", "rcp"},
    {"conjugate", "conj"},
    {"negative", "neg"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"arctan2", "atan2"},
    {"clip", "clamp"},
    {"rint", "round"},
    {"stop_gradient", "detach"},
    {"mod", "%"},
    {"remainder", "%"},
    {"floor_divide", "//"},
    {"pow", "**"},
    {"power", "**"},
});

const Function* find_in(std::span<const Function> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Function::name);
  return found == table.end() ? nullptr : &*found;
}

}  // namespace

const Function* find_function(std::string_view name) {
  const auto list_operators = [] {
    std::vector<Function> all;
    for (int number = 0; const core::Operator& row : core::all_operators()) {
      const auto op = static_cast<Op>(number++);
      if (row.family == Family::internal) continue;
      all.push_back({row.spelling(), row.family, op, core::count_operands(op), row.takes_complex});
    }
    return all;
  };
  const Function* found = find_in(runtime::made_once(list_operators), name);
  return found != nullptr ? found : find_in(kFunctions, name);
}

const Function* find_reduction(std::string_view name) { return find_in(kReductions, name); }

bool names_mode(std::string_view name) {
  return name == "wrap" || name == "edge" || name == "reflect";
}

bool takes_rank(const Function& reduction) { return reduction.family == Family::extreme; }

const Function& cast_to(DType dtype) {
  for (const Function& function : kFunctions) {
    if (function.family == Family::cast && function.target == dtype) return function;
  }
  core::fail(ErrorCode::dtype, "there is no dtype number ", static_cast<int>(dtype));
}

std::string describe_unknown_function(std::string_view name) {
  using core::concat;
  if (find_reduction(name) != nullptr) {
    return concat("'", name, "' must name its indices, as in ", name, "[i](x[i])");
  }
  std::string_view ours;
  for (const auto& [theirs, own] : kOtherNames) ours = theirs == name ? own : ours;
  for (const Function& function : kFunctions) {
    if (function.family == Family::cast && name_of(function.target) == name) ours = function.name;
  }
  return concat("unknown function '", name, "'", ours.empty() ? "" : concat(" (write ", ours, ")"));
}

}  // namespace einsmith::language
