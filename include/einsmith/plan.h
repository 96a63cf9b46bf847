#pragma once

#include <einsmith/export.h>
#include <einsmith/options.h>
#include <einsmith/sublists.h>
#include <einsmith/tensor.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace einsmith {

namespace api {
struct PlanState;
}  // namespace api

/// An einsum with its order chosen and its code made. It fixes the operands' shapes and dtypes;
/// other strides, or another thread count, are planned again with the same path. It refers to no
/// operand. Copies are cheap, and several threads may call it at once.
class EINSMITH_EXPORT Plan {
 public:
  /// For the library's use; call `plan`.
  explicit Plan(std::shared_ptr<const api::PlanState> state) : state_(std::move(state)) {}

  /// Returns a new tensor, or a view where `einsum` would.
  Tensor operator()(std::span<const Tensor> operands) const;
  /// Writes to `out`, converting from `dtype()` under the plan's casting rule, and returns it.
  Tensor operator()(std::span<const Tensor> operands, const Tensor& out) const;

  /// `p({a, b}, out)`
  Tensor operator()(std::initializer_list<Tensor> operands, const Tensor& out) const {
    return (*this)(std::span(operands.begin(), operands.size()), out);
  }
  /// `p(a, b)`
  template <std::same_as<Tensor>... Rest>
  Tensor operator()(const Tensor& first, const Rest&... rest) const {
    return (*this)(std::array{first, rest...});
  }

  /// The steps and their kernels, for people to read.
  [[nodiscard]] std::string explain() const;
  [[nodiscard]] const Path& path() const;
  /// 2 for each real multiply-add, 8 for each complex one.
  [[nodiscard]] double flops() const;
  /// The memory that a call needs beyond operands, result and the threads' packing buffers.
  [[nodiscard]] std::int64_t workspace_bytes() const;
  /// Of the result.
  [[nodiscard]] const Dims& shape() const;
  [[nodiscard]] DType dtype() const;

 private:
  std::shared_ptr<const api::PlanState> state_;
};

/// Plans `einsum` for operands like these, which may be placeholders. Of `options.out` only the
/// layout is used: pass the destination again with each call.
EINSMITH_EXPORT Plan plan(std::string_view subscripts, std::span<const Tensor> operands,
                          const Options& options = {});
EINSMITH_EXPORT Plan plan(const Sublists& subscripts, std::span<const Tensor> operands,
                          const Options& options = {});

/// `plan("ij,jk->ik", {a, b})`
inline Plan plan(std::string_view subscripts, std::initializer_list<Tensor> operands,
                 const Options& options = {}) {
  return plan(subscripts, std::span(operands.begin(), operands.size()), options);
}

/// For row-major operands of one dtype: `plan("ij,jk->ik", {{64, 8}, {8, 512}}, DType::f32)`.
EINSMITH_EXPORT Plan plan(std::string_view subscripts, const std::vector<Dims>& shapes, DType dtype,
                          const Options& options = {});

}  // namespace einsmith
