#pragma once

#include <einsmith/argument.h>
#include <einsmith/dispatch.h>
#include <einsmith/export.h>
#include <einsmith/plan.h>
#include <einsmith/tensor.h>

#include <concepts>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace einsmith {

namespace runtime {
class JobQueue;
}  // namespace runtime

struct QueueOptions {
  /// How many jobs may wait behind the one that runs.
  std::size_t capacity = 256;
  /// On a GPU the queue has a stream of its own. If the device is not there, every job is answered
  /// as by `fail_mock`.
  std::optional<Device> device = Device{};
};

/// Runs requests and plans in the background, one at a time, in the order of their submission. Each
/// gets exactly one reply, and keeps its tensors' owners until then. A failure is a `QueueError` in
/// that job's future, and does not affect the others. Any thread may call it, a callback too.
class EINSMITH_EXPORT Queue {
 public:
  explicit Queue(const QueueOptions& options = {});
  /// Closes it.
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// Each `submit` waits while the queue is full, unless one of its own jobs is the caller.
  std::shared_future<void> submit(std::unique_ptr<TensorDispatch> request);
  template <std::derived_from<TensorDispatch> Request>
  std::shared_future<void> submit(Request request) {
    return submit(std::make_unique<Request>(std::move(request)));
  }
  /// Gives `plan(operands)`, or `plan(operands, out)`.
  std::shared_future<Tensor> submit(Plan plan, std::vector<Tensor> operands,
                                    std::optional<Tensor> out = std::nullopt);
  /// Gives `plan.run_all(arguments)`.
  std::shared_future<std::vector<Tensor>> submit(Plan plan, std::vector<Argument> arguments);
  /// Any other work. What it throws becomes its `QueueError`.
  std::shared_future<void> submit(std::function<void()> job, Reply reply = {});
  /// The same with no future: the first such job to fail does so in the next `synchronize`.
  void post(std::function<void()> job);

  /// Waits until all that has been submitted has had its reply, and has let go of its tensors.
  void synchronize();
  /// Fails whatever is submitted from now on, and waits for the rest unless it is part of that.
  void close();
  /// As `close`, but also fails the jobs that wait, and interrupts the one that runs.
  void cancel();

  [[nodiscard]] const DispatchContext& context() const { return context_; }

 private:
  class LateFailure;

  DispatchContext context_;
  std::shared_ptr<const api::Dispatcher> dispatcher_;  // null without a usable device
  std::shared_ptr<LateFailure> late_failure_;
  std::unique_ptr<runtime::JobQueue> jobs_;
};

}  // namespace einsmith
