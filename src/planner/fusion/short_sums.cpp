#include "planner/fusion/short_sums.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>
#include <vector>

#include "core/dtype_traits.h"
#include "planner/fusion/windows.h"
#include "planner/step.h"

namespace einsmith::planner::fusion {
namespace {

using core::Op;
using core::TermId;

// Such a program is planned for each new size, which fewer sums would not repay.
constexpr double kFewestWrittenOutSums = 1 << 22;

/// The one term that reads it, directly or as a variable; -1 if there are more, or none.
TermId only_reader_of(const core::Program& program, TermId term) {
  std::vector<TermId> readers;
  for (TermId later = term + 1; later < std::ssize(program.terms); ++later) {
    const auto* element = std::get_if<core::Element>(&program.terms[later]);
    const auto assigns_it = [&](const core::Statement& statement) {
      return statement.value == term && statement.target.variable == element->variable;
    };
    if (element != nullptr
            ? std::ranges::any_of(program.statements, assigns_it)
            : std::ranges::count(core::operands_of(program.terms[later]), term) > 0) {
      readers.push_back(later);
    }
  }
  const bool is_result = std::ranges::any_of(program.statements, [&](const core::Statement& own) {
    return own.value == term && std::ranges::count(program.results, own.target.variable) > 0;
  });
  return readers.size() == 1 && !is_result ? readers.front() : -1;
}

bool ends_in_extreme(const core::Program& program, TermId term) {
  constexpr int kLongestWay = 4;
  for (int left = kLongestWay; left > 0; --left) {
    term = only_reader_of(program, term);
    if (term < 0) return false;
    const core::Term& reader = program.terms[term];
    if (const auto* reduce = std::get_if<core::Reduce>(&reader))
      return reduce->op == Op::min || reduce->op == Op::max;
    if (!std::holds_alternative<core::Apply>(reader) &&
        !std::holds_alternative<core::Element>(reader))
      return false;
  }
  return false;
}

/// Another sum of as many terms may be the same one, and must then have the same bits.
bool may_have_twin(const Values& values, const core::Program& program, double terms) {
  return std::ranges::count_if(program.terms, [&](const core::Term& term) {
           const auto* other = std::get_if<core::Reduce>(&term);
           return other != nullptr && other->op == Op::add &&
                  values.volume(other->indices) == terms;
         }) > 1;
}

}  // namespace

std::optional<Use> write_out_short_sum(Values& values, const core::Program& program, TermId sum,
                                       std::span<const Factor> factors) {
  const Indices& over = std::get<core::Reduce>(program.terms[sum]).indices;
  const double terms = values.volume(over);
  const Use& first = factors.front().value.use;
  const DType dtype = values.dtype(first);
  const bool is_square = factors.size() == 2 && factors[1].value.use == first &&
                         factors[1].role == core::Product::Role::array;
  if (over.size() != 1 || terms < 2 || 2 * terms >= kMostInputs || !core::is_float(dtype) ||
      (factors.size() > 1 && !is_square) || factors.front().role != core::Product::Role::array ||
      !lists(first.indices, over.front()) ||
      values.volume(distinct(first.indices)) < terms * kFewestWrittenOutSums ||
      !ends_in_extreme(program, sum) || may_have_twin(values, program, terms)) {
    return std::nullopt;
  }
  const Use body = is_square ? values.apply(Op::multiply, dtype, {first, first}) : first;
  const double pairs = values.volume(distinct(body.indices)) / terms;
  std::optional<Use> total;
  for (std::int64_t n = 0; n < static_cast<std::int64_t>(terms); ++n) {
    int arrays = 0;
    bool are_small = true;
    const std::array place = {core::Affine{.offset = n}};
    const Use term = with_leaves_read(values, body, over, [&](const Use& array) {
      ++arrays;
      are_small = are_small && values[array.value].kind == Value::Kind::argument &&
                  8 * values.volume(array.indices) <= pairs;
      return window_of_array(values, array, over, place);
    });
    if (arrays > 2 || !are_small) return std::nullopt;
    total = total ? values.apply(Op::add, dtype, {*total, term}) : term;
  }
  return total;
}

}  // namespace einsmith::planner::fusion
