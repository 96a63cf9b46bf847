#include <einsmith/einsmith.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "core/refusal.h"
#include "gpu/devices.h"
#include "gpu/each_device.h"

namespace einsmith::testing {
namespace {

using ::testing::ElementsAre;

/// 0, 1, 2 and so on.
Tensor counting(const Dims& shape, Device device) {
  const Tensor tensor = Tensor::empty(shape, DType::f32);
  for (std::int64_t n = 0; n < tensor.size(); ++n)
    static_cast<float*>(tensor.data())[n] = static_cast<float>(n);
  return tensor.to(device);
}

std::vector<float> values_of(const Tensor& tensor) {
  const Tensor here = compute("y[...] = x[...]", {{"x", tensor.to("cpu")}});
  const auto* const first = static_cast<const float*>(here.data());
  return {first, first + here.size()};
}

TEST(Devices, HaveNames) {
  EXPECT_EQ(device_named(" CUDA : 1"), (Device{Device::Kind::cuda, 1}));
  EXPECT_EQ(name_of(device_named("opencl:0")), "opencl");
  for (const char* name : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu:1", "cuda:99999999999"}) {
    EXPECT_REFUSED(invalid_argument, "is no device", device_named(name));
  }
  EXPECT_REFUSED(unsupported,
                 "there is no device 'cuda:99': ", counting({2}, device_named("cuda:99")));
}

TEST(Devices, TensorsMoveInAnyLayout) {
  on_each_device([](Device device) {
    const Tensor x = counting({2, 3}, device);
    EXPECT_EQ(x.device(), device);
    EXPECT_EQ(x.to(device).data(), x.data());
    EXPECT_THAT(values_of(transpose(x)), ElementsAre(0, 3, 1, 4, 2, 5));
    Tensor gaps = x.view({2, 2}, {0, 2});
    gaps.set_negated(true);
    gaps.set_axis_names({"i", "j"});
    EXPECT_THAT(values_of(gaps), ElementsAre(0, -2, 0, -2));
    EXPECT_THAT(gaps.to("cpu").axis_names(), ElementsAre("i", "j"));
    EXPECT_THAT(values_of(Tensor::zeros({3}, DType::f32, device)), ElementsAre(0, 0, 0));
    EXPECT_EQ(counting({0, 3}, device).to("cpu").shape(), Dims({0, 3}));
    EXPECT_REFUSED(invalid_argument, "it is on " + name_of(device), x.at<float>({0, 0}));
  });
}

TEST(Devices, MixedOperandsAreRefusedByName) {
  on_each_device([](Device device) {
    const Tensor there = counting({4}, device);
    const Tensor here = counting({4}, {});
    const std::string name = name_of(device);
    EXPECT_REFUSED(invalid_argument, "operand 0 is on cpu, but operand 1 is on " + name,
                   einsum("i,i", here, there));
    EXPECT_REFUSED(invalid_argument, "but out is on cpu", einsum("i->i", {there}, {.out = here}));
    EXPECT_REFUSED(invalid_argument, "'x' is on " + name + ", but 'y' is on cpu",
                   compute("y[i] = x[i]", {{"x", there}, {"y", here}}));
    EXPECT_REFUSED(invalid_argument, "A is on cpu, but B is on " + name,
                   permute({here, {'i'}}, {there, {'i'}}, 1));
    const Tensor odd =
        Tensor::borrow(static_cast<char*>(there.data()) + 2, DType::f32, {2}, {}, nullptr, device);
    EXPECT_REFUSED(invalid_argument, "must be a multiple of 4", einsum("i->", odd));
    EXPECT_THAT(values_of(here), ElementsAre(0, 1, 2, 3));
  });
}

TEST(Devices, RunningOutOfMemoryOrFailingToCompileLeavesThemUsable) {
  on_each_device([](Device device) {
    gpu::Context& context = gpu::context_of(device);
    const auto all = static_cast<std::int64_t>(context.driver().memory_bytes);
    EXPECT_REFUSED(out_of_memory, " bytes on " + name_of(device),
                   Tensor::empty({all + 1}, DType::u8, device));
    const Tensor wide = counting({1}, device).view({1 << 22}, {0});
    EXPECT_REFUSED(out_of_memory, "for a result of shape", einsum("i,j->ij", wide, wide));
    if (device.kind == Device::Kind::cuda) {  // OpenCL may promise more than it has
      const Tensor most = Tensor::empty({all / 10 * 6}, DType::u8, device);
      EXPECT_REFUSED(out_of_memory, "cannot allocate",
                     Tensor::empty({all / 10 * 6}, DType::u8, device));
    }
    EXPECT_REFUSED(device, "nonsense", context.kernel_for({"nonsense here;"}));
    EXPECT_THAT(values_of(einsum("i,i", counting({4}, device), counting({4}, device))),
                ElementsAre(14));
  });
}

TEST(Devices, FreedMemoryIsUsedAgain) {
  on_each_device([](Device device) {
    const void* const first = Tensor::empty({12'345}, DType::f32, device).data();
    EXPECT_EQ(Tensor::empty({12'340}, DType::f32, device).data(), first);
  });
}

TEST(Devices, LongSumsOfOnesAreExact) {
  on_each_device([](Device device) {
    const Tensor one = compute("y[] = x[] + 1", {{"x", counting({}, device)}});
    const Tensor ones = one.view({20'000'002}, {0});
    EXPECT_THAT(values_of(einsum("i->", ones)), ElementsAre(20'000'002));
  });
}

TEST(Devices, AQueueRunsJobsInOrderAfterEarlierCalls) {
  on_each_device([](Device device) {
    Queue queue({.device = device});
    const Tensor x = counting({3}, device);
    const Plan twice = plan("y[i] = 2 * x[i]", {{"x", x}});
    const Tensor total = twice({x});  // not yet done, perhaps
    for (int n = 0; n < 3; ++n) {
      queue.submit(ElementwiseBinaryRequest({x, {'i'}}, {total, {'i'}}, {total, {'i'}}, 1, 2,
                                            Operator::add));
    }
    EXPECT_THAT(values_of(queue.submit(twice, std::vector{total}).get()), ElementsAre(0, 46, 92));
    try {
      queue.submit(PermutationRequest({counting({3}, {}), {'i'}}, {total, {'i'}}, 1)).get();
      ADD_FAILURE() << "it did not fail";
    } catch (const QueueError& error) {
      EXPECT_EQ(error.kind(), GpuError::gpu_ref_stale);
      EXPECT_THAT(error.what(),
                  ::testing::HasSubstr("A is on cpu, but the job is for " + name_of(device)));
    }
  });
}

TEST(Devices, ThreadsShareThem) {
  on_each_device([](Device device) {
    std::vector<std::jthread> threads(3);
    for (float scale = 1; std::jthread & thread : threads) {
      thread = std::jthread([device, own = scale++] {
        for (int n = 0; n < 20; ++n) {
          EXPECT_THAT(
              values_of(compute("y[i] = s * x[i]", {{"s", own}, {"x", counting({3}, device)}})),
              ElementsAre(0, own, 2 * own));
        }
      });
    }
  });
}

TEST(Devices, AForkedChildIsToldThatItCannotUseThem) {
  on_each_device([](Device device) {
    std::optional<Tensor> x = counting({3}, device);
    const pid_t child = fork();
    if (child == 0) {
      const bool is_told = refuses([&] { static_cast<void>(x->to("cpu")); }, ErrorCode::unsupported,
                                   "before a fork");
      x.reset();
      _exit(is_told && values_of(einsum("i->", counting({3}, {}))).front() == 3 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

}  // namespace
}  // namespace einsmith::testing
