#pragma once

#include <einsmith/dispatch.h>
#include <einsmith/tensor.h>

#include <memory>
#include <string_view>

#include "gpu/context.h"

namespace einsmith::api {

/// The exception that is being handled, whatever it is, as a reply holds it.
QueueError current_queue_error();

/// Throws if the request can no longer reply.
void check_unused(const TensorDispatch& request);

/// Throws `GpuError::gpu_ref_stale` unless the buffer has memory.
void check_buffer(const Tensor& buffer, std::string_view name);

/// The same unless it is on the context's device. A scalar may be on the CPU.
void check_device(const Tensor& buffer, std::string_view name, const DispatchContext& context);

/// Runs requests on a usable device, and replies once their work there is done.
class Dispatcher {
 public:
  /// Work goes to a stream of its own with `is_private`, and else to the calling thread's.
  Dispatcher(Device device, bool is_private);

  void dispatch(TensorDispatch& request) const noexcept;

 private:
  Device device_;
  std::unique_ptr<gpu::PrivateStream> stream_;
};

/// Such as "f32".
std::string_view tag_of(DType dtype);

}  // namespace einsmith::api
