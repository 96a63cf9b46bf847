#pragma once

#include <einsmith/error.h>
#include <einsmith/export.h>
#include <einsmith/tensor.h>

#include <cstdint>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <string_view>

namespace einsmith {

namespace api {
class Dispatcher;
}  // namespace api

/// Why a request failed. Only a job of the caller's can give `context_poisoned` or `timeout`.
enum class GpuError : std::uint8_t {
  unrecoverable,     // a malformed or dropped request, a closed queue, or no usable device
  gpu_ref_stale,     // a buffer that has no memory on the queue's device
  library_error,     // the operation was refused; `Error::code` tells why
  out_of_memory,     // a result or workspace that cannot be allocated
  context_poisoned,  // the device was lost
  driver,            // a failure of a GPU, or of its driver or compiler
  timeout,
};

/// What a reply holds in place of success.
class EINSMITH_EXPORT QueueError : public Error {
 public:
  QueueError(GpuError kind, ErrorCode code, const std::string& message)
      : Error(code, message), kind_(kind) {}

  [[nodiscard]] GpuError kind() const noexcept { return kind_; }

 private:
  GpuError kind_;
};

/// The sender of a request's one reply. If it is destroyed before it has sent one, it sends
/// `GpuError::unrecoverable`, so nobody waits for ever.
class EINSMITH_EXPORT Reply {
 public:
  /// Gets null for success. It runs on the thread that replies, just after the future is ready.
  /// What it throws is ignored.
  using Callback = std::function<void(const QueueError*)>;

  Reply() : Reply(nullptr) {}
  explicit Reply(Callback callback);
  Reply(Reply&& other) noexcept;
  Reply& operator=(Reply&& other) noexcept;
  ~Reply();

  /// Its `get` returns on success, and else throws the `QueueError`.
  [[nodiscard]] std::shared_future<void> future() const { return future_; }
  /// False once it has sent its reply, or has been moved from.
  [[nodiscard]] bool is_pending() const { return is_pending_; }

  /// Sends success or `error`, if it is still pending.
  void send(const QueueError* error = nullptr) noexcept;

 private:
  void drop() noexcept;

  std::promise<void> promise_;
  std::shared_future<void> future_;
  Callback callback_;
  bool is_pending_ = true;
};

/// Where a request runs. Plans and workspaces are the process's, and need no place here.
struct EINSMITH_EXPORT DispatchContext {
  std::optional<Device> device = Device{};  // none for a mock

  /// Whether the device is there.
  [[nodiscard]] bool has_usable_device() const;
};

/// A request: a value that holds all that it needs, and can be used once.
class EINSMITH_EXPORT TensorDispatch {
 public:
  virtual ~TensorDispatch() = default;

  [[nodiscard]] virtual std::string_view op_tag() const = 0;
  /// Of the first operand, such as "f32" or "c128".
  [[nodiscard]] virtual std::string_view dtype_tag() const = 0;

  /// Checks, plans and runs it on this thread, waits for the device, and replies. Without a usable
  /// device it is `fail_mock`. It throws only if the request has been used already.
  void dispatch(const DispatchContext& context = {});
  /// Touches no data, and replies `GpuError::unrecoverable`: "TensorActor in mock mode".
  void fail_mock();

  Reply reply;

 protected:
  explicit TensorDispatch(Reply sender = {}) : reply(std::move(sender)) {}
  TensorDispatch(TensorDispatch&&) noexcept = default;
  TensorDispatch& operator=(TensorDispatch&&) noexcept = default;

 private:
  friend class api::Dispatcher;

  /// Does the work, or throws.
  virtual void run(const DispatchContext& context) = 0;
};

}  // namespace einsmith
