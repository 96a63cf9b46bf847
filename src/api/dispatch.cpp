#include <einsmith/dispatch.h>
#include <einsmith/threads.h>

#include <array>
#include <exception>
#include <new>
#include <utility>

#include "api/replies.h"
#include "core/message.h"
#include "exec/call.h"
#include "gpu/devices.h"

namespace einsmith {

QueueError api::current_queue_error() {
  try {
    throw;
  } catch (const QueueError& error) {
    return error;
  } catch (const Error& error) {
    GpuError kind = GpuError::library_error;
    if (error.code() == ErrorCode::out_of_memory) kind = GpuError::out_of_memory;
    if (error.code() == ErrorCode::interrupted) kind = GpuError::unrecoverable;
    if (error.code() == ErrorCode::device) kind = GpuError::driver;
    return {kind, error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    return {GpuError::out_of_memory, ErrorCode::out_of_memory, "out of memory"};
  } catch (const std::exception& error) {
    return {GpuError::unrecoverable, ErrorCode::internal, error.what()};
  } catch (...) {
    return {GpuError::unrecoverable, ErrorCode::internal, "the job threw an unknown exception"};
  }
}

void api::check_unused(const TensorDispatch& request) {
  if (request.reply.is_pending()) return;
  core::fail(ErrorCode::invalid_argument, request.op_tag(),
             ": the request has been used already, or moved from");
}

void api::check_buffer(const Tensor& buffer, std::string_view name) {
  if (exec::lacks_memory(buffer)) {
    throw QueueError(GpuError::gpu_ref_stale, ErrorCode::invalid_argument,
                     core::concat(name, " has no memory"));
  }
}

void api::check_device(const Tensor& buffer, std::string_view name,
                       const DispatchContext& context) {
  const Device device = context.device.value_or(Device{});
  if (buffer.device() == device || (exec::is_on_cpu(buffer) && exec::is_scalar(buffer))) return;
  throw QueueError(GpuError::gpu_ref_stale, ErrorCode::invalid_argument,
                   core::concat(name, " is on ", name_of(buffer.device()), ", but the job is for ",
                                name_of(device)));
}

api::Dispatcher::Dispatcher(Device device, bool is_private) : device_(device) {
  if (is_private && !device.is_cpu()) {
    stream_ = std::make_unique<gpu::PrivateStream>(gpu::context_of(device));
  }
}

void api::Dispatcher::dispatch(TensorDispatch& request) const noexcept {
  std::optional<QueueError> error;
  try {
    if (stream_) {
      stream_->run([&] { request.run({device_}); });
    } else {
      request.run({device_});
      synchronize(device_);
    }
  } catch (...) {
    error = current_queue_error();
  }
  request.reply.send(error ? &*error : nullptr);
}

bool DispatchContext::has_usable_device() const {
  if (!device || device->is_cpu()) return device == Device{};
  return device->index >= 0 && device->index < std::ssize(gpu::devices_of(device->kind).contexts);
}

std::string_view api::tag_of(DType dtype) {
  constexpr std::array<std::string_view, 17> kTags = {
      "bool", "i8",  "i16", "i32",  "i64", "u8",   "u16",       "u32",    "u64",
      "f32",  "f64", "c64", "c128", "f16", "bf16", "f8_e4m3fn", "f8_e5m2"};
  static_assert(kTags[static_cast<int>(DType::f8_e5m2)] == "f8_e5m2");
  return kTags.at(static_cast<std::size_t>(dtype));
}

Reply::Reply(Callback callback) : future_(promise_.get_future()), callback_(std::move(callback)) {}

Reply::Reply(Reply&& other) noexcept
    : promise_(std::move(other.promise_)),
      future_(std::move(other.future_)),
      callback_(std::move(other.callback_)),
      is_pending_(std::exchange(other.is_pending_, false)) {}

Reply& Reply::operator=(Reply&& other) noexcept {
  if (this == &other) return *this;
  drop();
  promise_ = std::move(other.promise_);
  future_ = std::move(other.future_);
  callback_ = std::move(other.callback_);
  is_pending_ = std::exchange(other.is_pending_, false);
  return *this;
}

Reply::~Reply() { drop(); }

void Reply::drop() noexcept {
  if (!is_pending_) return;
  const QueueError error(GpuError::unrecoverable, ErrorCode::interrupted,
                         "the request was dropped before it ran");
  send(&error);
}

void Reply::send(const QueueError* error) noexcept {
  if (!std::exchange(is_pending_, false)) return;
  // Whoever hears of the reply may destroy its sender.
  std::promise<void> promise = std::move(promise_);
  const Callback callback = std::exchange(callback_, nullptr);
  if (error == nullptr) {
    promise.set_value();
  } else {
    promise.set_exception(std::make_exception_ptr(*error));
  }
  if (!callback) return;
  try {
    const InterruptScope unhooked(nullptr);  // cancelling a queue stops its jobs, not callbacks
    callback(error);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody else to tell
  }
}

void TensorDispatch::dispatch(const DispatchContext& context) {
  if (!context.has_usable_device()) return fail_mock();
  api::check_unused(*this);
  api::Dispatcher(context.device.value_or(Device{}), /*is_private=*/false).dispatch(*this);
}

void TensorDispatch::fail_mock() {
  api::check_unused(*this);
  const QueueError error(GpuError::unrecoverable, ErrorCode::unsupported,
                         "TensorActor in mock mode");
  reply.send(&error);
}

}  // namespace einsmith
