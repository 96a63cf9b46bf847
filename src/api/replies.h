#pragma once

#include <einsmith/dispatch.h>
#include <einsmith/tensor.h>

#include <string_view>

namespace einsmith::api {

/// The exception that is being handled, whatever it is, as a reply holds it.
QueueError current_queue_error();

/// Throws if the request can no longer reply.
void check_unused(const TensorDispatch& request);

/// Throws `GpuError::gpu_ref_stale` unless the buffer has memory on the CPU.
void check_buffer(const Tensor& buffer, std::string_view name);

/// Such as "f32".
std::string_view tag_of(DType dtype);

}  // namespace einsmith::api
