#include "arrays/torch_state.h"

#include <algorithm>
#include <functional>
#include <span>

#include "arrays/torch.h"
#include "arrays/torch_layout.h"
#include "support/helper.h"

namespace einsmith::python {
namespace {

template <HelperName kName, class... Handles>
bool ask(const Handles&... arguments) {
  return call_helper<kName>(arguments...).is(Py_True);
}

template <HelperName kName>
long ask_number() {
  return nb::cast<long>(call_helper<kName>());
}

bool is_stand_in(nb::handle tensor) {
  return (!has_own_torch_type(tensor) && ask<"_torch.has_own_dispatch">(tensor)) ||
         ask<"_torch.private.is_functorch_wrapped">(tensor) ||
         ask<"_torch.private.is_legacy_batched">(tensor) ||
         attribute<"is_meta">(tensor).is(Py_True);
}

/// Whether `kTest` gives `kAnswer` for a tensor among the values.
template <auto kTest, bool kAnswer = true>
bool has_tensor_that(nb::handle values) {
  const nb::object tuple = checked(PySequence_Tuple(values.ptr()));
  const std::span items(PySequence_Fast_ITEMS(tuple.ptr()), PyTuple_GET_SIZE(tuple.ptr()));
  TorchState state;
  return std::ranges::any_of(items, [&](nb::handle item) {
    return is_torch(item) && std::invoke(kTest, state, item) == kAnswer;
  });
}

}  // namespace

TorchState TorchState::below_autograd() {
  TorchState state;
  state.is_below_autograd_ = true;
  state.is_recording_ = state.has_gradients_ = state.has_tangents_ = state.has_transforms_ = false;
  return state;
}

bool TorchState::is_recording() {
  if (!is_recording_) {
    is_recording_ =
        ask_number<"_torch.private.count_dispatch_modes">() > 0 && ask<"_torch.is_recording">();
  }
  return *is_recording_;
}

bool TorchState::is_profiling() {
  if (!is_profiling_) is_profiling_ = ask<"_torch.private.is_profiling">();
  return *is_profiling_;
}

bool TorchState::is_differentiated(nb::handle tensor) {
  if (has_gradients_.value_or(true) && attribute<"requires_grad">(tensor).is(Py_True)) {
    if (!has_gradients_) has_gradients_ = ask<"_torch.is_grad_enabled">();
    if (*has_gradients_) return true;
  }
  // Outside a dual level there are no tangents, and asking for one takes a microsecond.
  if (!has_tangents_) has_tangents_ = ask_number<"_torch.private.dual_level">() >= 0;
  return *has_tangents_ && ask<"_torch.may_have_tangent">(tensor);
}

bool TorchState::is_traced(nb::handle tensor) { return is_recording() || is_stand_in(tensor); }

bool TorchState::is_transformed(nb::handle tensor) {
  if (!has_transforms_) has_transforms_ = ask<"_torch.private.are_transforms_active">();
  return *has_transforms_ && ask<"_torch.private.is_functorch_wrapped">(tensor);
}

std::optional<Tensor> TorchState::untraced_layout(nb::handle tensor) {
  // A wrapper has no layout, but PyTorch tells that by an exception, which is slow.
  if (is_recording() || is_transformed(tensor)) return std::nullopt;
  return common_torch_layout(tensor);
}

bool TorchState::is_plain(nb::handle tensor) {
  has_seen_tensors_ = true;
  // A stand-in is told before a tangent is asked for, since a tracer would record the question.
  const bool has_memory = untraced_layout(tensor) ||
                          !(is_traced(tensor) || ask<"_torch.private.is_zero_tensor">(tensor));
  return has_memory && !is_differentiated(tensor);
}

bool is_autocasting() { return ask<"_torch.private.is_autocasting">(); }

void bind_torch_state(nb::module_& module) {
  module.def("_are_plain", [](nb::handle values) {
    return !has_tensor_that<&TorchState::is_plain, false>(values);
  });
  module.def("_is_differentiated", has_tensor_that<&TorchState::is_differentiated>);
  module.def("_is_transformed", has_tensor_that<&TorchState::is_transformed>);
  module.def("_is_traced", has_tensor_that<&TorchState::is_traced>);
}

}  // namespace einsmith::python
