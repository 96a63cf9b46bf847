#pragma once

#include <einsmith/tensor.h>

#include <array>
#include <optional>

#include "api/direct_product.h"

namespace einsmith::api {

/// A contraction that is one matrix product once some small tensors have been copied to another
/// layout or type. A group may have thousands of shapes, and this needs a plan for none of them.
class CopiedProduct {
 public:
  /// It refers to its arguments. None unless the shapes agree with the labels.
  static std::optional<CopiedProduct> of(const ProductAxes& axes, const Tensor& left,
                                         const Tensor& right, const Tensor& result);

  /// With `adds` the product is added to the result.
  void run(const Tensor& result, bool adds) const;

  [[nodiscard]] double terms() const { return terms_; }

 private:
  const ProductAxes* axes_ = nullptr;
  std::array<const Tensor*, 2> factors_ = {};
  std::array<bool, 3> is_copied_ = {};  // the factors, and the result
  double terms_ = 0;
};

}  // namespace einsmith::api
