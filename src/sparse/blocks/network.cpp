#include "sparse/blocks/network.h"

#include <algorithm>
#include <utility>

#include "core/message.h"
#include "language/einsum_program.h"
#include "sparse/blocks/pattern.h"

namespace einsmith::sparse::blocks {
namespace {

using core::concat;
using core::fail;

/// Gives each label the sections and charges that block tensors have for it.
class SectionBinder {
 public:
  SectionBinder(const language::Subscripts& subscripts, std::vector<BlockNetwork::Label>& labels)
      : subscripts_(subscripts), labels_(labels), cut_by_(labels.size()), charged_by_(cut_by_) {}

  void meet(const BlockTensor& tensor, std::span<const IndexId> axes, const std::string& owner) {
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      const std::string place = concat("axis ", axis, " of ", owner);
      meet_sections(axes[axis], tensor.sections()[axis], place);
      if (tensor.shape()[axis] != labels_[axes[axis]].extent) {
        fail(ErrorCode::shape, describe(axes[axis]), " is ", labels_[axes[axis]].extent, ", but ",
             place, " is ", tensor.shape()[axis], ", and a block tensor does not broadcast");
      }
      meet_charges(axes[axis], tensor.charges()[axis], place);
    }
  }

 private:
  void meet_sections(IndexId index, const Dims& sections, const std::string& place) {
    Dims& known = labels_[index].sections;
    if (cut_by_[index].empty()) {
      cut_by_[index] = place;
      known = sections;
    }
    if (known == sections) return;
    const auto [first, second] = std::ranges::mismatch(std::as_const(known), sections);
    if (first == known.end() || second == sections.end()) {
      fail(ErrorCode::shape, describe(index), " has ",
           core::counted(known.size(), "section", "sections"), " on ", cut_by_[index], ", and ",
           sections.size(), " on ", place);
    }
    fail(ErrorCode::shape, "section ", second - sections.begin(), " of ", describe(index), " is ",
         *first, " on ", cut_by_[index], ", and ", *second, " on ", place);
  }

  void meet_charges(IndexId index, const std::vector<Dims>& charges, const std::string& place) {
    std::vector<Dims>& known = labels_[index].charges;
    if (known.empty()) {
      charged_by_[index] = place;
      known = charges;
    }
    const auto [first, second] = std::ranges::mismatch(known, charges);
    if (second == charges.end()) return;
    const auto spell = [](const Dims& one) {
      return one.size() == 1 ? concat(one[0]) : concat(one);
    };
    fail(ErrorCode::shape, "section ", second - charges.begin(), " of ", describe(index),
         " has charge ", spell(*first), " on ", charged_by_[index], ", and ", spell(*second),
         " on ", place);
  }

  [[nodiscard]] std::string describe(IndexId index) const {
    const std::string& name = labels_[index].name;
    if (name.starts_with("...")) return concat("axis -", name.substr(3), " of '...'");
    return concat("label ", subscripts_.quote(name));
  }

  const language::Subscripts& subscripts_;
  std::vector<BlockNetwork::Label>& labels_;
  std::vector<std::string> cut_by_;
  std::vector<std::string> charged_by_;
};

BlockNetwork::Operand operand_of(const BlockTensor& tensor, const std::vector<IndexId>& axes) {
  const IndexSet cut = core::set_of(axes);
  BlockNetwork::Operand operand{axes, {cut, {}, KeyTable(cut.size())}, {}};
  std::vector<std::size_t> places;
  places.reserve(axes.size());
  for (const IndexId index : axes) places.push_back(std::ranges::find(cut, index) - cut.begin());
  std::vector<std::int32_t> key(cut.size());
  for (std::int32_t block = 0; block < std::ssize(tensor.keys()); ++block) {
    const Dims& own = tensor.keys()[block];
    for (std::size_t axis = 0; axis < axes.size(); ++axis) key[places[axis]] = own[axis];
    if (!std::ranges::equal(places, own, {}, [&](std::size_t place) { return key[place]; }))
      continue;
    operand.outline.keys.add(key);
    operand.blocks.push_back(block);
  }
  return operand;
}

BlockNetwork::Operand dense_operand(const std::vector<IndexId>& axes) {
  BlockNetwork::Operand operand{axes, {{}, core::set_of(axes), KeyTable()}, {0}};
  operand.outline.keys.add({});
  return operand;
}

}  // namespace

BlockNetwork::BlockNetwork(const language::Subscripts& subscripts,
                           std::span<const BlockOperand> given, bool strict,
                           const BlockTensor* result) {
  std::vector<Dims> shapes;
  for (const BlockOperand& operand : given)
    shapes.push_back(std::visit([](const auto& tensor) { return tensor.shape(); }, operand));
  const auto shape_of = [&](std::size_t n) -> const Dims& { return shapes[n]; };
  const language::EinsumLabels bound =
      language::bind_einsum(subscripts, given.size(), shape_of, strict);
  // At these sizes nothing broadcasts, so each axis keeps its label.
  for (Dims& shape : shapes) std::ranges::fill(shape, 1);
  const language::EinsumLabels written =
      language::bind_einsum(subscripts, given.size(), shape_of, false);

  output = bound.output;
  for (const auto& [name, extent] : bound.indices)
    labels.push_back({name, extent, {extent}, {}, {}});
  SectionBinder binder(subscripts, labels);
  for (std::size_t n = 0; n < given.size(); ++n) {
    const auto* const tensor = std::get_if<BlockTensor>(&given[n]);
    if (tensor != nullptr) binder.meet(*tensor, written.operands[n], concat("operand ", n));
    operands.push_back(tensor != nullptr ? operand_of(*tensor, bound.operands[n])
                                         : dense_operand(bound.operands[n]));
  }
  if (result != nullptr) {
    if (result->shape().size() != output.size()) {
      fail(ErrorCode::shape, "within has shape ", result->shape(), ", but the result has ",
           core::counted(output.size(), "axis", "axes"));
    }
    binder.meet(*result, output, "within");
    within = operand_of(*result, output).outline;
  }
  for (Label& label : labels) label.starts = starts_of(label.sections);
}

}  // namespace einsmith::sparse::blocks
