#include "sparse/covers.h"

#include <algorithm>

#include "sparse/entrywise.h"

namespace einsmith::sparse {
namespace {

using Covers = std::vector<Cover>;
using language::Constant;

void add_cover(Covers& covers, const Cover& cover) {
  constexpr std::size_t kMostCovers = 16;
  if (covers.size() < kMostCovers && std::ranges::count(covers, cover) == 0)
    covers.push_back(cover);
}

/// Of what is 0 where either is.
Covers either(Covers a, const Covers& b) {
  for (const Cover& cover : b) add_cover(a, cover);
  return a;
}

/// Of what is 0 where both are. The covers with fewer reads come first.
Covers both(const Covers& a, const Covers& b) {
  Covers all;
  for (const Cover& one : a) {
    for (const Cover& other : b) {
      if (!one.empty() && !other.empty() &&
          !(besides(one[0].indices, other[0].indices).empty() &&
            besides(other[0].indices, one[0].indices).empty())) {
        continue;
      }
      Cover cover = one;
      for (const PatternRead& read : other) {
        if (std::ranges::count(cover, read) == 0) cover.push_back(read);
      }
      add_cover(all, cover);
    }
  }
  std::ranges::stable_sort(all, {}, &Cover::size);
  return all;
}

/// Nothing where only a tensor's type would tell.
std::optional<Constant> folded(const language::Function& function,
                               const std::vector<Constant>& operands) {
  using core::Family;
  if (function.family == Family::internal) return std::nullopt;
  if (function.family == Family::cast)
    return operands[0].value == 0.0 ? std::optional(operands[0]) : std::nullopt;
  if (function.family == Family::clamp) {
    const double x = operands[0].value.real();
    const bool is_inside = operands[1].value.real() <= x && x <= operands[2].value.real();
    return is_inside ? std::optional(operands[0]) : std::nullopt;
  }
  try {
    return language::fold(function, operands);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Zeros Zeros::of_constant(const Constant& value) {
  return {value.value == 0.0 ? Covers(1) : Covers(), value};
}

Zeros Zeros::of(const language::SyntaxNode& node, std::span<const Zeros> earlier) {
  const auto covers_of = [&](int operand) { return earlier[node.operands[operand]].covers; };
  if (node.kind == language::SyntaxNode::Kind::reduction) {
    // Over no terms, which a bound or an empty axis may leave, the others are not 0.
    const std::string_view name = node.function->name;
    const bool keeps_zero =
        name == "sum" || name == "norm" || name == "any" ||
        (node.bounds == 0 && (name == "max" || name == "min" || name == "mean"));
    return {keeps_zero ? covers_of(0) : Covers()};
  }
  // A float's 0 // 0 is NaN, and only integers have bits.
  const Constant zero =
      node.function->family == core::Family::floored ? Constant::real(0) : Constant::integer(0);
  std::vector<Constant> values;
  Covers of_all(1);
  bool is_constant = true;
  for (const int operand : node.operands) {
    const Zeros& own = earlier[operand];
    values.push_back(own.constant.value_or(zero));
    if (!own.constant) of_all = both(of_all, own.covers);
    is_constant = is_constant && own.constant;
  }
  if (is_constant) {
    const std::optional<Constant> value = folded(*node.function, values);
    return value ? of_constant(*value) : Zeros();
  }
  if (node.calls("*") || node.calls("scale") || node.calls("&"))
    return {either(covers_of(0), covers_of(1))};
  if (node.calls("/")) return {covers_of(0)};
  if (node.calls("where")) return {both(either(covers_of(0), covers_of(1)), covers_of(2))};
  if (of_all.empty()) return {};
  const std::optional<Constant> value = folded(*node.function, values);
  return {value && value->value == 0.0 ? of_all : Covers()};
}

const Cover* Zeros::widest(const Dims& wanted) const {
  const auto width = [](const Cover& cover) { return besides(cover[0].indices, {}).size(); };
  const Cover* best = nullptr;
  for (const Cover& cover : covers) {
    if (cover.empty() || among(cover[0].indices, wanted).empty()) continue;
    if (best == nullptr || width(cover) > width(*best)) best = &cover;
  }
  return best;
}

}  // namespace einsmith::sparse
