#pragma once

// PyTorch's dense operators, with its names and its promotion. docs/ops.md has the rules.
//
// Where `out` is not null, the result is written to it and returned. If its shape is not the
// result's, it is given new memory of that shape. It may overlap the inputs.

#include <einsmith/argument.h>
#include <einsmith/axis.h>
#include <einsmith/export.h>
#include <einsmith/tensor.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace einsmith::ops {

using Operand = std::variant<Tensor, Number>;
using TensorPair = std::pair<Tensor, Tensor>;

/// The strides of a result.
enum class MemoryFormat : std::uint8_t {
  preserve,         // dense, with the axes in the input's order
  contiguous,       // row-major
  channels_last,    // of 4 axes, axis 1 the fastest
  channels_last_3d  // the same, of 5
};

// Shape and creation

/// An empty name leaves its axis unnamed.
EINSMITH_EXPORT Tensor zeros(const Dims& size, DType dtype = DType::f32,
                             std::vector<std::string> names = {}, Tensor* out = nullptr,
                             std::optional<Device> device = std::nullopt);
EINSMITH_EXPORT Tensor zeros_like(const Tensor& input, std::optional<DType> dtype = std::nullopt,
                                  MemoryFormat memory_format = MemoryFormat::preserve,
                                  std::optional<Device> device = std::nullopt);
/// Read-only zeros that take no memory.
EINSMITH_EXPORT Tensor efficientzerotensor(const Dims& size, DType dtype = DType::f32,
                                           Device device = {});
EINSMITH_EXPORT Tensor zero_(const Tensor& input);
EINSMITH_EXPORT Tensor clone(const Tensor& input,
                             MemoryFormat memory_format = MemoryFormat::preserve);
/// Keeps the first elements in memory. If it grows, it gets new memory, whose rest is undefined.
EINSMITH_EXPORT Tensor& resize_as_(Tensor& input, const Tensor& the_template,
                                   std::optional<MemoryFormat> memory_format = std::nullopt);
EINSMITH_EXPORT Tensor unsqueeze(const Tensor& input, std::int64_t dim);
/// A view of another shape, in which one size may be -1. Throws if no strides can express it.
EINSMITH_EXPORT Tensor unsafe_view(const Tensor& input, const Dims& size);
EINSMITH_EXPORT std::vector<Tensor> unbind(const Tensor& input, const Axis& dim = 0);
EINSMITH_EXPORT Tensor vander(const Tensor& x, std::optional<std::int64_t> n = std::nullopt,
                              bool increasing = false);
EINSMITH_EXPORT std::vector<Tensor> to_cpu(std::span<const Tensor> tensors);

// Elementwise operators and the dense product

/// `input - alpha * other`
EINSMITH_EXPORT Tensor sub(const Operand& input, const Operand& other, Number alpha = 1,
                           Tensor* out = nullptr);
inline Tensor subtract(const Operand& input, const Operand& other, Number alpha = 1,
                       Tensor* out = nullptr) {
  return sub(input, other, alpha, out);
}
/// `other - alpha * input`
EINSMITH_EXPORT Tensor rsub(const Tensor& input, const Operand& other, Number alpha = 1);
EINSMITH_EXPORT Tensor positive(const Tensor& input);
EINSMITH_EXPORT Tensor heaviside(const Tensor& input, const Tensor& values, Tensor* out = nullptr);
/// The mantissa and the exponent.
EINSMITH_EXPORT TensorPair frexp(const Tensor& input, Tensor* out_mantissa = nullptr,
                                 Tensor* out_exponent = nullptr);
EINSMITH_EXPORT Tensor where(const Tensor& condition, const Operand& input, const Operand& other,
                             Tensor* out = nullptr);
/// The same for three tensors of one shape.
EINSMITH_EXPORT Tensor s_where(const Tensor& condition, const Tensor& input, const Tensor& other);
/// For each axis, the indices of the elements that are not zero.
EINSMITH_EXPORT std::vector<Tensor> where(const Tensor& condition);
/// `beta * input + alpha * (mat1 @ mat2)`
EINSMITH_EXPORT Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                             Number beta = 1, Number alpha = 1, Tensor* out = nullptr);

// Reductions and norms. No `dim` means all axes.

struct VarOptions {
  Axes dim = {};
  double correction = 1;  // 1 is PyTorch's `unbiased=True`, and 0 its `unbiased=False`
  bool keepdim = false;
};

struct NormOptions {
  double p = 2;
  Axes dim = {};
  bool keepdim = false;
  std::optional<DType> dtype = std::nullopt;  // to convert the input to
};

EINSMITH_EXPORT Tensor var(const Tensor& input, const VarOptions& options = {},
                           Tensor* out = nullptr);
EINSMITH_EXPORT TensorPair var_mean(const Tensor& input, const VarOptions& options = {});
/// Always a vector norm.
EINSMITH_EXPORT Tensor norm(const Tensor& input, const NormOptions& options = {},
                            Tensor* out = nullptr);
EINSMITH_EXPORT Tensor frobenius_norm(const Tensor& input, const Axes& dim = {},
                                      bool keepdim = false, Tensor* out = nullptr);
/// The sum of the singular values of each matrix in two axes, by default the last two.
EINSMITH_EXPORT Tensor nuclear_norm(const Tensor& input, const Axes& dim = {}, bool keepdim = false,
                                    Tensor* out = nullptr);
/// Here and in `weight_norm`, a `dim` of -1 means that no axis is kept.
EINSMITH_EXPORT Tensor norm_except_dim(const Tensor& v, double pow = 2, std::int64_t dim = 0);
EINSMITH_EXPORT Tensor weight_norm(const Tensor& v, const Tensor& g, std::int64_t dim = 0);
/// The weights and the norms. In these three, `dim` is the first axis or the last.
EINSMITH_EXPORT TensorPair weight_norm_interface(const Tensor& v, const Tensor& g,
                                                 std::int64_t dim = 0);
/// The gradients of `v` and of `g`.
EINSMITH_EXPORT TensorPair weight_norm_interface_backward(const Tensor& grad_w,
                                                          const Tensor& saved_v,
                                                          const Tensor& saved_g,
                                                          const Tensor& saved_norms,
                                                          std::int64_t dim);
inline constexpr auto& weight_norm_differentiable_backward = weight_norm_interface_backward;
inline constexpr auto& weight_norm_cuda_interface = weight_norm_interface;
inline constexpr auto& weight_norm_cuda_interface_backward = weight_norm_interface_backward;

// Unique

struct UniqueOptions {
  bool return_inverse = false;
  bool return_counts = false;
  std::optional<Axis> dim = std::nullopt;  // compares whole slices along it; else single elements
};

/// What was not asked for is empty.
struct Unique {
  Tensor values;
  Tensor inverse;
  Tensor counts;
};

/// The distinct elements or slices, in rising order. Each NaN is distinct, and comes last.
EINSMITH_EXPORT Unique unique(const Tensor& input, const UniqueOptions& options = {});
/// Merges only equal neighbours.
EINSMITH_EXPORT Unique unique_consecutive(const Tensor& input, const UniqueOptions& options = {});

// Weight reorder

/// The weights of a convolution, in blocks of channels that fill this CPU's vectors.
class EINSMITH_EXPORT BlockedWeight {
 public:
  /// `weight` is `[outputs, inputs / groups, kernel...]`.
  BlockedWeight(const Tensor& weight, std::int64_t groups);

  /// Of the weights as they were given.
  [[nodiscard]] const Dims& shape() const { return shape_; }
  /// Row-major, with the axes `[G, O, I, kernel..., i, o, g]`. A capital counts blocks of groups,
  /// outputs or inputs, and a small letter runs within a block. Blocks are filled up with zeros.
  [[nodiscard]] const Tensor& blocks() const { return blocks_; }
  [[nodiscard]] Tensor to_dense() const;

 private:
  Dims shape_;
  std::int64_t groups_;
  Tensor blocks_;
};

/// Each list has one number, or one for each axis of the kernel.
struct ConvolutionOptions {
  Dims padding = {0};
  Dims stride = {1};
  Dims dilation = {1};
  std::int64_t groups = 1;
};

EINSMITH_EXPORT BlockedWeight mkldnn_reorder_conv2d_weight(const Tensor& input,
                                                           const ConvolutionOptions& options = {});
EINSMITH_EXPORT BlockedWeight mkldnn_reorder_conv3d_weight(const Tensor& input,
                                                           const ConvolutionOptions& options = {});

}  // namespace einsmith::ops
