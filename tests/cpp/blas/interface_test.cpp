// The C interface, streams, and what is refused.

#include <einsmith/blas.h>
#include <einsmith/queue.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <array>
#include <chrono>
#include <functional>
#include <future>
#include <thread>
#include <utility>
#include <vector>

namespace einsmith::blas {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr auto kN = ESBLAS_OP_N;
constexpr auto kLower = ESBLAS_FILL_MODE_LOWER;
constexpr auto kSuccess = ESBLAS_STATUS_SUCCESS;
constexpr auto kInvalid = ESBLAS_STATUS_INVALID_VALUE;
constexpr double kOne = 1;
constexpr double kZero = 0;

class Interface : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(esblasCreate(&handle), kSuccess); }
  void TearDown() override { EXPECT_EQ(esblasDestroy(handle), kSuccess); }

  /// Gives the handle a stream, which nothing leaves until `gate` is set.
  void hold_stream() {
    queue.submit([open = gate.get_future().share()] { open.wait(); });
    ASSERT_EQ(esblasSetStream(handle, &queue), kSuccess);
  }

  esblasHandle_t handle = nullptr;
  Queue queue;
  std::promise<void> gate;
  std::array<double, 4> a = {1, 2, 3, 4};
  std::array<double, 4> c = {7, 7, 7, 7};
};

TEST(Scalars, MayBeElementsOfTheOutput) {
  using T = std::complex<float>;
  using V = Views<T>;
  constexpr Index kOrder = 300;
  const T start = {2, 1};
  std::vector<T> identity(kOrder * kOrder);
  for (Index n = 0; n < kOrder; ++n) identity[n * (kOrder + 1)] = 1;
  const std::vector<T> ones(kOrder * kOrder, 1);
  const auto square = [&](auto* data) { return dense_view(data, kOrder, kOrder, kOrder); };
  const V::ConstMatrix a = square(std::as_const(identity).data());
  const V::ConstMatrix triangle = a.as(Structure::triangular, Fill::upper);
  const V::ConstVector x = {ones.data(), kOrder};
  const auto check = [&](Index count, T expected, const std::function<void(T*)>& call) {
    std::vector<T> output(count, start);
    call(output.data());
    EXPECT_THAT(output, ::testing::Each(expected));
  };
  const T sum = start + start * start;
  check(kOrder, start * start, [&](T* y) { V::scale(*y, {y, kOrder}); });
  check(kOrder, start + start, [&](T* y) { V::add(*y, x, {y, kOrder}); });
  check(kOrder, sum, [&](T* y) { V::multiply(*y, a, x, *y, V::Vector{y, kOrder}); });
  const Index all = kOrder * kOrder;
  check(all, start + start, [&](T* c) { V::update(*c, x, x, square(c)); });
  check(all, sum, [&](T* c) { V::multiply(*c, a, square(ones.data()), *c, square(c)); });
  check(all, start * start, [&](T* c) { V::solve(*c, triangle, square(c)); });
  check(all, start * start, [&](T* c) { V::multiply_in_place(*c, triangle, square(c)); });
}

TEST_F(Interface, BadArgumentsGiveAStatusAndChangeNothing) {
  const auto gemm = [&](int op, int m, const double* alpha, const double* left, int lda, int ldc) {
    return esblasDgemm_v2(handle, static_cast<esblasOperation_t>(op), kN, m, 2, 2, alpha, left, lda,
                          a.data(), 2, &kZero, c.data(), ldc);
  };
  EXPECT_EQ(gemm(3, 2, &kOne, a.data(), 2, 2), kInvalid);
  EXPECT_EQ(gemm(0, -1, &kOne, a.data(), 2, 2), kInvalid);
  EXPECT_EQ(gemm(0, 2, nullptr, a.data(), 2, 2), kInvalid);
  EXPECT_EQ(gemm(0, 2, &kOne, nullptr, 2, 2), kInvalid);
  EXPECT_EQ(gemm(0, 2, &kOne, a.data(), 1, 2), kInvalid);
  EXPECT_STREQ(esblasGetLastError(), "gemm: lda is 1, but must be at least 2");
  EXPECT_EQ(gemm(0, 0, &kOne, nullptr, 1, 0), kInvalid);
  EXPECT_EQ(gemm(0, 0, &kOne, nullptr, 1, 1), kSuccess);
  EXPECT_EQ(esblasDgemv(handle, kN, 2, 2, &kOne, a.data(), 2, a.data(), 0, &kZero, c.data(), 1),
            kInvalid);
  EXPECT_EQ(esblasDgeam(handle, ESBLAS_OP_T, kN, 2, 2, &kOne, c.data(), 2, &kOne, a.data(), 2,
                        c.data(), 2),
            kInvalid);
  EXPECT_EQ(esblasDdgmm(handle, ESBLAS_SIDE_LEFT, 1, 2, c.data(), 1, a.data(), 1, c.data(), 2),
            kInvalid);
  EXPECT_EQ(esblasDtrmm(handle, ESBLAS_SIDE_LEFT, kLower, kN, ESBLAS_DIAG_UNIT, 2, 2, &kOne,
                        nullptr, 2, a.data(), 2, c.data(), 2),
            kInvalid);
  EXPECT_EQ(esblasDdot(handle, 2, a.data(), 1, a.data(), 1, nullptr), kInvalid);
  EXPECT_EQ(esblasDscal(nullptr, 4, &kZero, c.data(), 1), ESBLAS_STATUS_NOT_INITIALIZED);
  EXPECT_EQ(esblasSetPointerMode(handle, static_cast<esblasPointerMode_t>(2)), kInvalid);
  EXPECT_EQ(esblasSetAtomicsMode(handle, static_cast<esblasAtomicsMode_t>(-1)), kInvalid);
  EXPECT_EQ(esblasSetVector(2, 8, a.data(), 0, c.data(), 1), kInvalid);
  EXPECT_EQ(esblasGetMatrix(2, 2, 0, a.data(), 2, c.data(), 2), kInvalid);
  EXPECT_THAT(c, ElementsAre(7, 7, 7, 7));
}

TEST_F(Interface, BadBatchesChangeNothing) {
  const std::array<const double*, 2> inputs = {a.data(), a.data()};
  const std::array<double*, 2> outputs = {c.data(), nullptr};
  const std::array<int, 2> pivots = {1, 3};
  int info = 9;
  EXPECT_EQ(esblasDgemmBatched(handle, kN, kN, 2, 2, 2, &kOne, inputs.data(), 2, inputs.data(), 2,
                               &kZero, outputs.data(), 2, 2),
            kInvalid);
  EXPECT_EQ(esblasDgetrfBatched(handle, 2, outputs.data(), 2, nullptr, &info, -1), kInvalid);
  EXPECT_EQ(esblasDmatinvBatched(handle, 33, inputs.data(), 33, outputs.data(), 33, &info, 1),
            kInvalid);
  EXPECT_EQ(
      esblasDgetriBatched(handle, 2, inputs.data(), 2, pivots.data(), outputs.data(), 2, &info, 1),
      kInvalid);
  EXPECT_THAT(esblasGetLastError(), HasSubstr("pivot 1 of matrix 0 is 3"));
  EXPECT_EQ(info, 9);
  EXPECT_EQ(
      esblasDgetrsBatched(handle, kN, 2, 2, inputs.data(), 1, nullptr, outputs.data(), 2, &info, 1),
      kInvalid);
  EXPECT_EQ(info, -5);
  const auto refused_info = [&](const double* const* factors, double* const* sides, int count) {
    EXPECT_EQ(esblasDgetrsBatched(handle, kN, 2, 2, factors, 2, nullptr, sides, 2, &info, count),
              kInvalid);
    return info;
  };
  EXPECT_EQ(refused_info(inputs.data(), outputs.data(), -1), -10);
  EXPECT_EQ(refused_info(nullptr, outputs.data(), 1), -4);
  EXPECT_EQ(refused_info(inputs.data(), nullptr, 1), -7);
  EXPECT_EQ(refused_info(inputs.data(), outputs.data(), 2), 0);
  EXPECT_THAT(c, ElementsAre(7, 7, 7, 7));
}

TEST_F(Interface, AHandleKeepsItsSettings) {
  esblasStream_t stream = &queue;
  auto pointers = ESBLAS_POINTER_MODE_DEVICE;
  auto atomics = ESBLAS_ATOMICS_ALLOWED;
  const auto settings = [&] {
    EXPECT_EQ(esblasGetStream(handle, &stream), kSuccess);
    EXPECT_EQ(esblasGetPointerMode(handle, &pointers), kSuccess);
    EXPECT_EQ(esblasGetAtomicsMode(handle, &atomics), kSuccess);
    return std::array<int, 3>{stream == &queue, pointers, atomics};
  };
  EXPECT_THAT(settings(), ElementsAre(0, 0, 0));
  esblasSetStream_v2(handle, &queue);
  esblasSetPointerMode_v2(handle, ESBLAS_POINTER_MODE_DEVICE);
  esblasSetAtomicsMode(handle, ESBLAS_ATOMICS_ALLOWED);
  EXPECT_THAT(settings(), ElementsAre(1, 1, 1));
  int version = 0;
  EXPECT_EQ(esblasGetVersion(handle, &version), kSuccess);
  EXPECT_EQ(std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
                std::to_string(version % 100),
            EINSMITH_VERSION);
}

TEST_F(Interface, HostScalarsAreCapturedAndResultsAwaited) {
  hold_stream();
  double alpha = 2;
  const std::array<const double*, 1> inputs = {a.data()};
  const std::array<double*, 1> outputs = {c.data()};
  EXPECT_EQ(esblasDscal(handle, 4, &alpha, a.data(), 1), kSuccess);
  EXPECT_EQ(esblasDgemmBatched(handle, kN, kN, 1, 1, 1, &alpha, inputs.data(), 1, inputs.data(), 1,
                               &kZero, outputs.data(), 1, 1),
            kSuccess);
  alpha = 100;
  EXPECT_THAT(a, ElementsAre(1, 2, 3, 4));
  gate.set_value();
  double sum = 0;
  EXPECT_EQ(esblasDasum(handle, 4, a.data(), 1, &sum), kSuccess);
  EXPECT_EQ(sum, 20);
  EXPECT_EQ(c[0], 8);
}

TEST_F(Interface, DeviceScalarsAndListsAreReadInStreamOrder) {
  hold_stream();
  esblasSetPointerMode(handle, ESBLAS_POINTER_MODE_DEVICE);
  double sum = -1;
  int largest = -1;
  double* const wanted_list = c.data();
  double* list = nullptr;
  int info = -1;
  EXPECT_EQ(esblasDdot(handle, 2, a.data(), 1, a.data(), 1, &sum), kSuccess);
  EXPECT_EQ(esblasDscal(handle, 4, &sum, a.data(), 1), kSuccess);
  EXPECT_EQ(esblasIdamax(handle, 4, a.data(), 1, &largest), kSuccess);
  EXPECT_EQ(esblasSetMatrixAsync(2, 2, sizeof(double), a.data(), 2, c.data(), 2, &queue), kSuccess);
  EXPECT_EQ(esblasSetVectorAsync(1, sizeof(list), &wanted_list, 1, &list, 1, &queue), kSuccess);
  EXPECT_EQ(esblasDgetrfBatched(handle, 2, &list, 2, nullptr, &info, 1), kSuccess);
  EXPECT_EQ(esblasDgetrfBatched(handle, 2, &list, 1, nullptr, &info, 1), kInvalid);
  EXPECT_EQ(sum, -1);
  gate.set_value();
  EXPECT_EQ(esblasStreamSynchronize(&queue), kSuccess);
  EXPECT_EQ(largest, 4);
  EXPECT_EQ(info, 0);
  EXPECT_THAT(c, ElementsAre(5, 2, 15, -10));
}

TEST_F(Interface, ALateFailureIsReportedOnce) {
  esblasStream_t stream = nullptr;
  ASSERT_EQ(esblasStreamCreate(&stream), kSuccess);
  esblasSetStream(handle, stream);
  EXPECT_EQ(esblasDcopy(handle, 4, nullptr, 1, c.data(), 1), kSuccess);
  EXPECT_EQ(esblasStreamSynchronize(stream), kInvalid);
  EXPECT_THAT(esblasGetLastError(), HasSubstr("x is a null pointer"));
  EXPECT_EQ(esblasStreamDestroy(stream), kSuccess);
}

TEST_F(Interface, MemoryMayBeFreedAfterTheStreamIsDestroyed) {
  esblasStream_t stream = nullptr;
  void* memory = nullptr;
  ASSERT_EQ(esblasStreamCreate(&stream), kSuccess);
  ASSERT_EQ(esblasMalloc(handle, &memory, sizeof a), kSuccess);
  esblasSetStream(handle, stream);
  EXPECT_EQ(esblasStreamDestroy(stream), kSuccess);
  EXPECT_EQ(esblasFree(handle, memory), kSuccess);
  EXPECT_EQ(esblasStreamDestroy(stream), kInvalid);
  EXPECT_EQ(esblasStreamDestroy(&queue), kInvalid);
}

TEST_F(Interface, AHandlesMemoryOutlastsTheCallsInItsStream) {
  esblasHandle_t brief = nullptr;
  esblasStream_t stream = nullptr;
  void* memory = nullptr;
  ASSERT_EQ(esblasCreate(&brief), kSuccess);
  ASSERT_EQ(esblasStreamCreate(&stream), kSuccess);
  ASSERT_EQ(esblasMalloc(brief, &memory, sizeof a), kSuccess);
  esblasSetStream(brief, stream);
  stream->post([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
  EXPECT_EQ(esblasDcopy(brief, 4, a.data(), 1, static_cast<double*>(memory), 1), kSuccess);
  EXPECT_EQ(esblasDcopy(brief, 4, static_cast<double*>(memory), 1, c.data(), 1), kSuccess);
  EXPECT_EQ(esblasDestroy(brief), kSuccess);
  EXPECT_THAT(c, ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(esblasStreamDestroy(stream), kSuccess);
}

TEST_F(Interface, CopiesFollowTheirStrides) {
  EXPECT_EQ(esblasGetVector(2, sizeof(double), a.data(), 2, c.data(), 3), kSuccess);
  EXPECT_THAT(c, ElementsAre(1, 7, 7, 3));
  EXPECT_EQ(esblasSetMatrix(1, 2, sizeof(double), &a[1], 2, &c[1], 1), kSuccess);
  EXPECT_THAT(c, ElementsAre(1, 2, 4, 3));
}

TEST(Xerbla, NamesTheRoutineAndTheArgument) {
  ::testing::internal::CaptureStderr();
  esblasXerbla("DGEMM ", 8);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            "einsmith: argument 8 of DGEMM has an illegal value\n");
}

TEST(Typed, TheManualsExample) {
  const std::vector<double> a = {1, 2, 3, 4};
  std::vector<double> c(4);
  const Handle handle = create();
  gemm(handle, Op::transpose, Op::none, 2, 2, 2, 1, a.data(), 2, a.data(), 2, 0, c.data(), 2);
  const double length = dnrm2(handle, 2, c.data(), 1);
  EXPECT_THAT(c, ElementsAre(5, 11, 11, 25));
  EXPECT_EQ(length, std::sqrt(146.0));

  c.assign(4, 0);
  const auto by_rows = dense_view(a.data(), 2, 2, 2, Layout::row_major);
  const auto by_columns = dense_view(a.data(), 2, 2, 2);
  Views<double>::multiply(1, by_rows, by_columns, 0, dense_view(c.data(), 2, 2, 2));
  EXPECT_THAT(c, ElementsAre(5, 11, 11, 25));
}

// Only the pages that are touched take memory.
TEST(Typed, OffsetsMayPassTwoToThe31) {
  constexpr int kFar = (1 << 30) + 16;
  constexpr std::size_t kBytes = (std::size_t{4} * kFar + 64) * sizeof(float);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* const far = static_cast<float*>(memory);
  float* const last = far + std::size_t{4} * kFar;
  const std::vector<float> ones(25, 1);
  const auto last_column = [&] { return std::vector(last, last + 5); };
  sgemm({}, Op::none, Op::none, 5, 5, 5, 1, ones.data(), 5, ones.data(), 5, 0, far, kFar);
  sger({}, 5, 5, 1, ones.data(), 1, ones.data(), 1, far, kFar);
  EXPECT_EQ(last_column(), std::vector<float>(5, 6));
  sgemm({}, Op::transpose, Op::transpose, 5, 5, 5, 1, far, kFar, far, kFar, 0, far + 8, kFar);
  EXPECT_EQ(last[12], 180);
  strmm({}, Side::left, Fill::lower, Op::none, Diag::unit, 5, 5, 1, far + 8, kFar, far, kFar, far,
        kFar);
  EXPECT_EQ(last[4], 6 + 4 * 180 * 6);
  strsm({}, Side::left, Fill::lower, Op::none, Diag::unit, 5, 5, 1, far + 8, kFar, far, kFar);
  sgemv({}, Op::none, 5, 5, 1, far, kFar, far + 1, -kFar, 0, far + 16, kFar);
  EXPECT_EQ(last[16], 180);
  EXPECT_EQ(sdot({}, 5, far, kFar, far, -kFar), 180);
  munmap(memory, kBytes);
}

}  // namespace
}  // namespace einsmith::blas
