#include <einsmith/compute.h>
#include <einsmith/einsum.h>
#include <einsmith/queue.h>
#include <einsmith/requests.h>
#include <einsmith/threads.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <latch>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

#include "core/refusal.h"

namespace einsmith {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Future = std::shared_future<void>;

/// These tests fail by waiting for ever, so an alarm ends the process.
class Queues : public ::testing::Test {
 protected:
  static constexpr unsigned kSecondsToHang = 120;
  void SetUp() override { alarm(kSecondsToHang); }
  void TearDown() override { alarm(0); }
};

/// Keeps a queue's thread busy until it is opened.
class Gate {
 public:
  explicit Gate(Queue& queue)
      : passed_(queue.submit([this] {
          reached_.count_down();
          opened_.wait();
        })) {
    reached_.wait();
  }

  void open() {
    opened_.count_down();
    passed_.get();
  }

 private:
  std::latch reached_{1};
  std::latch opened_{1};
  Future passed_;
};

Tensor filled(const Dims& shape, const std::vector<float>& values) {
  Tensor tensor = Tensor::empty(shape, DType::f32);
  std::ranges::copy(values, static_cast<float*>(tensor.data()));
  return tensor;
}

std::vector<float> values_of(const Tensor& tensor) {
  const auto* data = static_cast<const float*>(tensor.data());
  return {data, data + tensor.size()};
}

template <class Result>
std::optional<QueueError> error_of(const std::shared_future<Result>& future) {
  try {
    future.get();
    return std::nullopt;
  } catch (const QueueError& error) {
    // A copy would share the message, by a count that ThreadSanitizer cannot see.
    return QueueError(error.kind(), error.code(), error.what());
  }
}

template <class Result>
void expect_failure(const std::shared_future<Result>& future, GpuError kind, const char* part) {
  const std::optional<QueueError> error = error_of(future);
  ASSERT_TRUE(error.has_value()) << part;
  EXPECT_EQ(error->kind(), kind) << error->what();
  EXPECT_THAT(error->what(), HasSubstr(part));
}

/// `total += x`
ReductionRequest addition(const Tensor& x, const Tensor& total, Reply reply = {}) {
  return {{x, {'i'}}, {total, {'i'}}, 1, 1, Operator::add, std::move(reply)};
}

TEST_F(Queues, TheManualsExample) {
  const Tensor x = filled({2}, {1, 2});
  const Tensor y = Tensor::empty({2}, DType::f32);
  Queue queue({.capacity = 16});
  PermutationRequest request({x, {'i'}}, {y, {'i'}}, /*alpha=*/2);
  request.op_a = Operator::neg;
  queue.submit(std::move(request));
  const std::shared_future<Tensor> dot = queue.submit(plan("i,i", {x, y}), {x, y});
  EXPECT_EQ(dot.get().at<float>({}), -10);
}

TEST_F(Queues, RequestsHaveTheirTagsAndDefaults) {
  const OperandSpec single(Tensor::zeros({2}, DType::f32), {'i'});
  const OperandSpec wide(Tensor::zeros({2}, DType::f64), {'i'});
  const OperandSpec complex(Tensor::zeros({2}, DType::c128), {'i'});
  const auto check = [](const auto& request, const char* op, const char* type,
                        ComputeDesc compute) {
    const TensorDispatch& erased = request;
    EXPECT_EQ(erased.op_tag(), op);
    EXPECT_EQ(erased.dtype_tag(), type);
    EXPECT_EQ(request.compute, compute);
    EXPECT_EQ(request.alignment, 16);
    EXPECT_EQ(request.op_a, Operator::identity);
  };
  check(ElementwiseTrinaryRequest(wide, wide, wide, wide, 1, 1, 1, Operator::add, Operator::mul),
        "ewtri", "f64", ComputeDesc::min_f64);
  check(ElementwiseBinaryRequest(single, single, single, 1, 1, Operator::max), "ewbin", "f32",
        ComputeDesc::min_f32);
  check(PermutationRequest(single, wide, 1), "permute", "f32", ComputeDesc::min_f64);
  check(ReductionRequest(single, single, 1, 0, Operator::min), "reduce", "f32",
        ComputeDesc::min_f32);
  check(ContractRequest(complex, complex, complex, 1, 0), "contract", "c128", ComputeDesc::min_f64);
}

TEST_F(Queues, EachJobSeesWhatTheEarlierOnesWrote) {
  const Tensor a = filled({2, 2}, {1, -2, 3, -4});
  const Tensor t = Tensor::empty({2, 2}, DType::f32);
  const Tensor v = filled({2}, {1, -1});
  const OperandSpec a_ij(a, {'i', 'j'});
  const OperandSpec t_ij(t, {'i', 'j'});
  Queue queue;
  Gate gate(queue);

  PermutationRequest permutation({a, {'j', 'i'}}, t_ij, 2);
  permutation.op_a = Operator::abs;
  queue.submit(std::move(permutation));  // 2 6 4 8
  ElementwiseBinaryRequest binary(a_ij, t_ij, t_ij, 3, 1, Operator::add);
  binary.op_c = Operator::neg;
  queue.submit(std::move(binary));  // 1 -12 5 -20
  ElementwiseTrinaryRequest trinary(a_ij, {v, {'j'}}, t_ij, t_ij, 1, 5, 2, Operator::mul,
                                    Operator::max);
  trinary.op_b = Operator::relu;
  queue.submit(std::move(trinary));  // 5 0 15 0
  ContractRequest contraction({a, {'i', 'k'}}, {a, {'k', 'j'}}, t_ij, 1, 2);
  contraction.op_b = Operator::relu;
  queue.submit(std::move(contraction));  // 5 0 21 0
  ReductionRequest reduction(t_ij, {v, {'i'}}, 2, 3, Operator::max);
  reduction.op_c = Operator::abs;
  queue.submit(std::move(reduction));  // 13 45
  const auto dot = queue.submit(plan("i,i", {v, v}), {v, v});
  const Tensor out = Tensor::empty({2}, DType::f32);
  queue.submit(plan("ij,j->i", {a, v}), {a, v}, out);  // -77 -141
  const std::vector<Argument> arguments = {{"x", out}, {"s", 2}};
  const auto both =
      queue.submit(plan("y[i] = s * x[i]; m[] = max[i](y[i]); return y, m", arguments), arguments);
  gate.open();

  EXPECT_EQ(dot.get().at<float>({}), 13 * 13 + 45 * 45);
  EXPECT_THAT(values_of(both.get().at(0)), ElementsAre(-154, -282));
  EXPECT_THAT(values_of(both.get().at(1)), ElementsAre(-154));
}

TEST_F(Queues, AnErrorReachesItsOwnReplyOnlyAndHasItsKind) {
  const Tensor x = filled({2}, {1, 2});
  const Tensor total = Tensor::zeros({2}, DType::f32);
  const Tensor remote =
      Tensor::borrow(x.data(), DType::f32, {2}, {}, nullptr, {Device::Kind::cuda});
  Queue queue;
  const auto check = [&](const auto& future, GpuError kind, const char* part) {
    expect_failure(future, kind, part);
    queue.submit(addition(x, total)).get();
  };
  check(queue.submit(PermutationRequest({x, {'i', 'j'}}, {total, {'i'}}, 1)),
        GpuError::unrecoverable, "permute: A has 1 extent but 2 modes");
  check(queue.submit(addition(remote, total)), GpuError::gpu_ref_stale,
        "A is on cuda, but the job is for cpu");
  check(queue.submit(addition(Tensor::placeholder({2}, DType::f32), total)),
        GpuError::gpu_ref_stale, "A has no memory");
  check(queue.submit(plan("i,i", {x, x}), {x, remote}), GpuError::gpu_ref_stale, "operand 1");
  check(queue.submit(plan("i,i", {x, x}), {x}), GpuError::library_error, "2 operands");
  check(queue.submit(PermutationRequest({x, {3}, {}, {'i'}}, {total, {'i'}}, 1)),
        GpuError::library_error, "A outruns its buffer");
  check(queue.submit([] { Tensor::empty({1LL << 50}, DType::f32); }), GpuError::out_of_memory, "");
  check(queue.submit([] { throw QueueError(GpuError::driver, ErrorCode::internal, "fault"); }),
        GpuError::driver, "fault");
  check(queue.submit([] { throw 1; }), GpuError::unrecoverable, "unknown exception");
  EXPECT_THAT(values_of(total), ElementsAre(9, 18));
}

TEST_F(Queues, WithoutAUsableDeviceNoDataIsTouched) {
  const Tensor x = filled({2}, {1, 2});
  const Tensor total = filled({2}, {7, 7});
  const auto expect_mock = [](const auto& future) {
    expect_failure(future, GpuError::unrecoverable, "TensorActor in mock mode");
  };
  for (const auto& device :
       {std::optional<Device>(), std::optional(Device{Device::Kind::cuda, 99})}) {
    Queue queue({.device = device});
    expect_mock(queue.submit(addition(x, total)));
    expect_mock(queue.submit(plan("i,i->i", {x, x}), {x, x}, total));
    ReductionRequest request = addition(x, total);
    request.dispatch(queue.context());
    expect_mock(request.reply.future());
  }
  ReductionRequest request = addition(x, total);
  request.fail_mock();
  expect_mock(request.reply.future());
  EXPECT_THAT(values_of(total), ElementsAre(7, 7));
}

TEST_F(Queues, ARequestRunsOnceAndAlwaysReplies) {
  const Tensor x = filled({2}, {1, 2});
  const Tensor total = Tensor::zeros({2}, DType::f32);
  ReductionRequest request = addition(x, total);
  request.dispatch();
  request.reply.future().get();
  EXPECT_REFUSED(invalid_argument, "used already", request.dispatch());
  EXPECT_REFUSED(invalid_argument, "used already", request.fail_mock());
  EXPECT_REFUSED(invalid_argument, "used already", Queue().submit(std::move(request)));
  EXPECT_THAT(values_of(total), ElementsAre(1, 2));

  const Future dropped = addition(x, total).reply.future();
  expect_failure(dropped, GpuError::unrecoverable, "dropped");
  EXPECT_REFUSED(invalid_argument, "capacity", Queue({.capacity = 0}));
  EXPECT_REFUSED(invalid_argument, "null", Queue().submit(std::unique_ptr<TensorDispatch>()));
}

TEST_F(Queues, BuffersLiveUntilTheReply) {
  const Tensor total = Tensor::zeros({2}, DType::f32);
  std::weak_ptr<void> memory;
  bool lived = false;
  Queue queue;
  Gate gate(queue);
  {
    const Tensor x = filled({2}, {1, 2});
    memory = x.owner();
    queue.submit(addition(x, total, Reply([&](const QueueError*) { lived = !memory.expired(); })));
  }
  gate.open();
  queue.synchronize();
  EXPECT_TRUE(lived);
  EXPECT_TRUE(memory.expired());
  EXPECT_THAT(values_of(total), ElementsAre(1, 2));
}

TEST_F(Queues, AFullQueueMakesTheSenderWait) {
  Queue queue({.capacity = 2});
  Gate gate(queue);
  int runs = 0;
  const auto count = [&] { ++runs; };
  {
    // Only a call that waits is asked whether to stop.
    const InterruptScope scope([] { return true; });
    queue.submit(count);
    queue.submit(count);
    Reply reply;
    const Future third = reply.future();
    EXPECT_REFUSED(interrupted, "waiting", queue.submit(count, std::move(reply)));
    expect_failure(third, GpuError::unrecoverable, "dropped");
    EXPECT_REFUSED(interrupted, "waiting", queue.synchronize());
  }
  bool is_open = false;
  const InterruptScope scope([&] {
    if (!std::exchange(is_open, true)) gate.open();
    return false;
  });
  queue.submit(count).get();
  EXPECT_EQ(runs, 3);
}

TEST_F(Queues, ClosingRunsWhatWaitsAndCancellingDoesNot) {
  std::vector<int> order;
  {
    Queue queue({.capacity = 3});
    for (int n = 0; n < 100; ++n) queue.submit([&order, n] { order.push_back(n); });
  }
  std::vector<int> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);

  const Tensor huge = Tensor::zeros({1 << 21}, DType::f32).view({1 << 20, 1 << 20}, {1, 1});
  std::latch started(1);
  Queue queue;
  const Future running = queue.submit([&] {
    started.count_down();
    einsum("ij,ij", huge, huge);
  });
  const Future waiting = queue.submit([&] { order.clear(); });
  started.wait();
  queue.cancel();
  expect_failure(running, GpuError::unrecoverable, "unspecified");
  expect_failure(waiting, GpuError::unrecoverable, "cancelled");
  expect_failure(queue.submit([&] { order.clear(); }), GpuError::unrecoverable, "closed");
  EXPECT_EQ(order, expected);
}

TEST_F(Queues, ACallbackMayPostToCloseAndDestroyItsOwnQueue) {
  auto queue = std::make_unique<Queue>(QueueOptions{.capacity = 1});
  std::vector<Future> later;
  std::latch submitted(1);
  std::latch destroyed(1);
  queue->submit([] {}, Reply([&](const QueueError*) {
                  submitted.wait();
                  for (int n = 0; n < 3; ++n) later.push_back(queue->submit([] {}));
                  EXPECT_REFUSED(invalid_argument, "its own queue", queue->synchronize());
                  queue->close();
                  queue.reset();
                  destroyed.count_down();
                  throw std::runtime_error("ignored");
                }));
  submitted.count_down();
  destroyed.wait();
  ASSERT_EQ(later.size(), 3);
  for (const Future& future : later) EXPECT_FALSE(error_of(future).has_value());
}

TEST_F(Queues, AJobRoundsAsItsSenderDid) {
  Queue queue;
  std::vector<int> modes;
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    queue.submit([&] { modes.push_back(std::fegetround()); });
  }
  queue.synchronize();
  EXPECT_THAT(modes, ElementsAre(FE_UPWARD, FE_TONEAREST));
}

TEST_F(Queues, AForkedChildFindsItEmpty) {
  Queue queue({.capacity = 1});
  Gate gate(queue);
  int runs = 0;
  queue.submit([&] { runs += 1; });
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsToHang);
    queue.submit([&] { runs += 10; });
    queue.close();
    _exit(runs);
  }
  int status = 0;
  waitpid(child, &status, 0);
  gate.open();
  queue.synchronize();
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 10);
  EXPECT_EQ(runs, 1);
}

/// Every seventh request is bad, and one sender shuts the queue down halfway.
void post_from_many_threads(bool cancels) {
  constexpr int kSenders = 8;
  constexpr int kEach = 200;
  const Tensor one = filled({1}, {1});
  const Tensor bad = Tensor::zeros({3}, DType::f32);
  const Tensor total = Tensor::zeros({1}, DType::f32);
  std::vector<std::atomic<int>> replies(kSenders * kEach);
  std::vector<Future> futures(kSenders * kEach);
  Queue queue({.capacity = 4});
  {
    std::vector<std::jthread> senders;
    senders.reserve(kSenders);
    for (int sender = 0; sender < kSenders; ++sender) {
      senders.emplace_back([&, sender] {
        for (int n = sender * kEach; n < (sender + 1) * kEach; ++n) {
          if (n == kEach / 2) cancels ? queue.cancel() : queue.close();
          futures[n] = queue.submit(addition(n % 7 == 0 ? bad : one, total,
                                             Reply([&, n](const QueueError*) { ++replies[n]; })));
        }
      });
    }
  }
  int successes = 0;
  bool is_shut = false;
  for (int n = 0; n < kSenders * kEach; ++n) {
    ASSERT_EQ(replies[n], 1) << n;
    const std::optional<QueueError> error = error_of(futures[n]);
    const bool was_shut = is_shut && n % kEach != 0;
    is_shut = error && error->kind() == GpuError::unrecoverable;
    ASSERT_TRUE(is_shut || !was_shut) << n;
    ASSERT_TRUE(is_shut || error.has_value() == (n % 7 == 0)) << n;
    successes += error ? 0 : 1;
  }
  EXPECT_GE(successes, kEach / 3);
  EXPECT_LE(successes, kSenders * kEach - kEach / 2);
  EXPECT_EQ(total.at<float>({0}), successes);
}

TEST_F(Queues, ManySendersLoseNoReply) {
  for (int round = 0; round < 10; ++round) post_from_many_threads(/*cancels=*/round % 2 == 1);
}

}  // namespace
}  // namespace einsmith
