#pragma once

#include <einsmith/dims.h>
#include <einsmith/dtype.h>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/expression.h"

namespace einsmith::core {

using IndexId = int;     // a position in `Program::indices`
using VariableId = int;  // in `Program::variables`
using TermId = int;      // in `Statement::terms`

/// Stands for the index of an axis of size 1 that is read at 0 throughout.
constexpr IndexId kBroadcast = -1;

/// A loop. It belongs to one statement, where it is either on the left or in one reduction.
struct Index {
  std::string name;  // for people; it need not be unique
  std::int64_t extent = 0;
};

/// A tensor's type. Its strides are the planner's business. A scalar argument has no axes, so its
/// value is no part of a plan.
struct Variable {
  std::string name;
  DType dtype = DType::f64;
  Dims shape;
};

/// An element of a variable, with one index for each axis. A repeated index walks a diagonal.
struct Element {
  VariableId variable = 0;
  std::vector<IndexId> indices;
};

/// An index's own value, as an i32 or an i64.
struct Position {
  IndexId index = 0;
  DType dtype = DType::i64;
};

/// An elementwise function, whose argument n is the term `arguments[n]`. Around an element it can
/// become a step's read expression, and around a reduction its write expression. A literal
/// is a function of no arguments.
struct Apply {
  Expression function;
  std::vector<TermId> arguments;
};

/// Terms of one dtype, multiplied from left to right. Where a product is the body of a sum, the
/// planner groups its factors as it finds cheapest. So front ends put in one of these only what no
/// brackets, function or statement holds together.
struct Product {
  std::vector<TermId> operands;
  /// Which operands divide, and never the first. It is empty in an einsum.
  std::vector<bool> divides = {};
};

/// `op` (add, multiply, max or min) over every value of `indices`, in the dtype of `body`.
struct Reduce {
  Op op = Op::add;
  std::vector<IndexId> indices;
  TermId body = 0;
};

using Term = std::variant<Element, Position, Apply, Product, Reduce>;

/// `target = terms.back()`, for every value of the target's indices. If one is repeated, the
/// elements off that diagonal are zero. Terms refer only to earlier ones, so a walk needs no stack.
struct Statement {
  Element target;
  std::vector<Term> terms;

  TermId add(Term term) {
    terms.push_back(std::move(term));
    return static_cast<TermId>(terms.size()) - 1;
  }
};

/// What every front end makes, with all sizes and dtypes known and checked. Each variable is an
/// argument or the target of one statement; a name that is assigned twice is two variables. Those
/// that are neither arguments nor results need never be stored.
struct Program {
  std::vector<Index> indices;
  std::vector<Variable> variables;  // the arguments first, in the caller's order
  std::vector<Statement> statements;
  std::vector<VariableId> results;
};

}  // namespace einsmith::core
