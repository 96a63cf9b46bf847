#pragma once

// Where results go: the layouts of new ones, and `out`.

#include <einsmith/ops.h>

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "ops/aten/axes.h"

namespace einsmith::ops {

/// Dense strides, with the axes in the order that the first model to tell two apart gives them.
Dims strides_following(const Dims& shape, std::initializer_list<const Tensor*> models);
/// `model` is for `MemoryFormat::preserve`, and has the result's shape.
Dims strides_in(MemoryFormat format, const Tensor& model);

/// No strides means row-major.
Tensor empty_strided(const Dims& shape, const Dims& strides, DType dtype, Device device);

/// The types that an `out` may have.
enum class OutTypes : std::uint8_t { exact, same_category_or_higher };

/// The tensor that an operator writes. `out` is changed only by `finish`, so a refusal leaves it.
class Result {
 public:
  /// `out` may be null. `device` is for a new one.
  Result(Tensor* out, OutTypes types, DType dtype, Device device, const Dims& shape,
         const Dims& strides = {}, std::string_view name = "out");

  /// It has the type of `out`, if there is one.
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  Tensor finish(NamesView names = {});

 private:
  Tensor* out_;
  Tensor tensor_;
};

}  // namespace einsmith::ops
