#include "product.h"

#include <einsmith/compute.h>
#include <einsmith/symbolic.h>

#include <set>
#include <string>
#include <utility>

namespace einsmith::tapp {
namespace {

using std::string;
using std::to_string;
using symbolic::Expression;

enum Place : std::uint8_t { kA, kB, kC, kD };
constexpr std::array kNames = {"A", "B", "C", "D"};

bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// Of a float or complex type: every bit but the signs is 0.
bool is_zero(const void* scalar, DType dtype) {
  const int part = size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  for (int n = 0; n < size_of(dtype); ++n) {
    if ((static_cast<const unsigned char*>(scalar)[n] & (n % part == part - 1 ? 0x7f : 0xff)) != 0)
      return false;
  }
  return true;
}

void check_labels(const std::array<Operand, 4>& operands) {
  std::map<std::int64_t, std::pair<int, std::int64_t>> first;  // the operand, and the extent
  for (int place = kA; place <= kD; ++place) {
    const Operand& operand = operands[place];
    for (int axis = 0; axis < operand.layout.rank(); ++axis) {
      const std::int64_t label = operand.labels[axis];
      const std::int64_t extent = operand.layout.shape()[axis];
      const auto [other, its_extent] = first.try_emplace(label, place, extent).first->second;
      if (extent == its_extent) continue;
      throw Error(ErrorCode::shape, "label " + to_string(label) + " is " + to_string(its_extent) +
                                        " in " + kNames[other] + " and " + to_string(extent) +
                                        " in " + kNames[place]);
    }
  }
  const auto set_of = [&](int place) {
    return std::set(operands[place].labels.begin(), operands[place].labels.end());
  };
  if (set_of(kC) != set_of(kD)) throw Error(ErrorCode::shape, "C and D must have the same labels");
  if (set_of(kD).size() < operands[kD].labels.size())
    throw Error(ErrorCode::shape, "D repeats a label");
}

symbolic::Indices indices_of(const auto& labels) {
  symbolic::Indices indices;
  for (const std::int64_t label : labels) indices.emplace_back(to_string(label));
  return indices;
}

}  // namespace

Product::Product(std::array<Operand, 4> operands, bool needs_double)
    : operands_(std::move(operands)) {
  check_labels(operands_);
  std::set<std::int64_t> summed;
  for (const int place : {kA, kB})
    summed.insert(operands_[place].labels.begin(), operands_[place].labels.end());
  for (const std::int64_t label : operands_[kD].labels) summed.erase(label);
  for (const Operand& operand : operands_) {
    needs_double = needs_double || operand.layout.dtype() == DType::f64 ||
                   operand.layout.dtype() == DType::c128;
  }
  const auto element = [&](int place) {
    return symbolic::Element(kNames[place], indices_of(operands_[place].labels));
  };
  const auto read = [&](int place) {
    Expression value = element(place);
    const bool has_parts = is_complex(operands_[place].layout.dtype());
    if (needs_double) value = symbolic::cast(value, has_parts ? DType::c128 : DType::f64);
    return operands_[place].is_conjugated ? symbolic::call("conj", {value}) : value;
  };
  const Expression both = read(kA) * read(kB);
  const Expression product =
      symbolic::Element("alpha", {}) *
      (summed.empty() ? both : symbolic::reduction("sum", indices_of(summed), both));
  const Expression addend = symbolic::Element("beta", {}) * read(kC);
  for (int terms = 0; const Expression& sum : {Expression(0), product, addend, product + addend}) {
    const Expression value = operands_[kD].is_conjugated ? symbolic::call("conj", {sum}) : sum;
    programs_[terms++].assign(element(kD), symbolic::cast(value, operands_[kD].layout.dtype()));
  }
  // This finds a D that overlaps itself.
  static_cast<void>(plan(programs_[0], arguments(0, nullptr, nullptr, {})));
}

int Product::terms_for(const void* alpha, const void* beta) const {
  if (alpha == nullptr || beta == nullptr) refuse("alpha or beta is a null pointer");
  const DType dtype = operands_[kD].layout.dtype();
  return (is_zero(alpha, dtype) ? 0 : kProduct) | (is_zero(beta, dtype) ? 0 : kAddend);
}

std::vector<Argument> Product::arguments(int terms, const void* alpha, const void* beta,
                                         std::array<const void*, 4> data) const {
  std::vector<Argument> all;
  const auto add_tensor = [&](int place, int source) {
    const Tensor& layout = operands_[place].layout;
    all.push_back({kNames[place], Tensor::borrow(const_cast<void*>(data[source]), layout.dtype(),
                                                 layout.shape(), layout.strides())});
  };
  const auto add_scalar = [&](const char* name, const void* value) {
    all.push_back(
        {name, Tensor::borrow(const_cast<void*>(value), operands_[kD].layout.dtype(), {})});
  };
  add_tensor(kD, kD);
  if ((terms & kProduct) != 0) {
    add_scalar("alpha", alpha);
    add_tensor(kA, kA);
    add_tensor(kB, kB);
  }
  if ((terms & kAddend) != 0) {
    add_scalar("beta", beta);
    add_tensor(kC, data[kC] == nullptr ? kD : kC);
  }
  return all;
}

void Product::check(const void* alpha, const void* beta, std::array<const void*, 4> data) const {
  const int terms = terms_for(alpha, beta);
  for (const int place : {kA, kB, kD}) {
    const bool is_used =
        (place == kD || (terms & kProduct) != 0) && operands_[place].layout.size() > 0;
    if (is_used && data[place] == nullptr) refuse(string(kNames[place]) + " is a null pointer");
  }
  const Operand& c = operands_[kC];
  const Operand& d = operands_[kD];
  const bool are_alike = c.labels == d.labels && c.layout.dtype() == d.layout.dtype() &&
                         c.layout.strides() == d.layout.strides();
  if ((terms & kAddend) != 0 && data[kC] == nullptr && c.layout.size() > 0 && !are_alike) {
    refuse("C is TAPP_IN_PLACE, but does not have the type, labels and strides of D");
  }
}

void Product::run(const void* alpha, const void* beta, std::array<const void*, 4> data) const {
  const int terms = terms_for(alpha, beta);
  compute(programs_[terms], arguments(terms, alpha, beta, data));
}

}  // namespace einsmith::tapp
