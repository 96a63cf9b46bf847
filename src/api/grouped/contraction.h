#pragma once

#include <einsmith/grouped.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "api/direct_product.h"
#include "api/grouped/copied_product.h"
#include "exec/executable.h"

namespace einsmith::api {

/// What all contractions of a group have in common.
struct GroupedCall {
  std::string_view subscripts;
  std::optional<ProductAxes> axes;
  TypeRules types;
  Casting casting = Casting::safe;  // of operands to their destination's type
  bool only_copies = false;         // the subscripts are such as "ab->ab"
  /// Each contraction is made where it runs, and so is planned for the threads that it finds there.
  bool is_made_in_place = false;
};

/// One contraction's, which must outlive it.
using GroupedOperands = std::span<const Tensor* const>;

/// One of them, checked and ready to run.
class GroupedContraction {
 public:
  /// Throws if it cannot be added to `total`, which stands for the destination `out`.
  GroupedContraction(const GroupedCall& group, GroupedOperands operands, const Tensor& out,
                     const Tensor& total);
  /// For a new result, which it appends to `results`.
  GroupedContraction(const GroupedCall& group, GroupedOperands operands,
                     std::vector<Tensor>& results);

  /// Roughly, in multiply-adds.
  [[nodiscard]] double work() const { return work_; }

  void prefetch() const {
    if (direct_) direct_->prefetch();
  }

  /// `total` is the one that it was made for, or its new result.
  void run(const Tensor& total, bool adds) const;

 private:
  /// False unless it is one matrix product.
  bool take_direct(const GroupedCall& group, GroupedOperands operands, const Tensor& total);
  /// False unless it is a small copy, or one matrix product after small copies.
  bool take_copied(const GroupedCall& group, GroupedOperands operands, const Tensor& total);
  void take_operands(GroupedOperands operands);
  void plan(const GroupedCall& group, const Options& options);

  double work_ = 0;
  std::optional<DirectProduct> direct_;
  std::optional<CopiedProduct> copied_;
  const Tensor* source_ = nullptr;                   // of a small copy
  std::vector<Tensor> operands_;                     // for these two
  std::shared_ptr<const exec::Executable> planned_;  // it makes a row-major result
};

/// `destination = value`, or `destination += value`, on the threads that this one may use.
void write_to(const Tensor& destination, const Tensor& value, bool adds);

}  // namespace einsmith::api
