#pragma once

// What PyTorch wants of a call on its tensors: only a value, a derivative too, or a trace.

#include <einsmith/tensor.h>

#include <optional>

#include "support/errors.h"

namespace einsmith::python {

/// Asks for each of PyTorch's modes only when it matters, and only once. So it serves one call.
class TorchState {
 public:
  /// For a call that autograd and the tracers have seen already.
  static TorchState below_autograd();
  [[nodiscard]] bool is_below_autograd() const { return is_below_autograd_; }

  /// Whether `make_fx` is tracing. It uses real tensors, and would take our result for a constant.
  bool is_recording();
  /// Whether PyTorch's profiler is on.
  bool is_profiling();
  /// Whether the tensor needs a gradient, or may have a tangent.
  bool is_differentiated(nb::handle tensor);
  /// For a call in which none is, so that no tensor is asked again.
  void rule_out_derivatives() { has_gradients_ = has_tangents_ = false; }
  /// Whether it only stands for a tensor, as under `torch.compile` and `torch.vmap`.
  bool is_traced(nb::handle tensor);
  /// Whether a transform of `torch.func` has wrapped it.
  bool is_transformed(nb::handle tensor);
  /// Whether the native functions can take it as it is, or else must refuse it.
  bool is_plain(nb::handle tensor);
  /// Whether `is_plain` has been asked.
  [[nodiscard]] bool has_seen_tensors() const { return has_seen_tensors_; }
  /// As `common_torch_layout`, but empty too if the tensor is traced.
  std::optional<Tensor> untraced_layout(nb::handle tensor);

 private:
  bool is_below_autograd_ = false;
  bool has_seen_tensors_ = false;
  std::optional<bool> is_recording_;
  std::optional<bool> is_profiling_;
  std::optional<bool> has_gradients_;
  std::optional<bool> has_tangents_;
  std::optional<bool> has_transforms_;
};

/// Whether `torch.autocast` is on for any device.
bool is_autocasting();

/// Adds `_are_plain`, `_is_differentiated` and their kin, which ask these of a call's values.
void bind_torch_state(nb::module_& module);

}  // namespace einsmith::python
