// Each routine must leave on a device what it leaves on the CPU, where netlib's testers check it.

#include <einsmith/blas.h>
#include <einsmith/queue.h>
#include <gmock/gmock.h>

#include <array>
#include <limits>
#include <random>

#include "core/refusal.h"
#include "gpu/each_device.h"

namespace einsmith::blas {
namespace {

using ::testing::ElementsAre;
using testing::on_each_device;
using T = std::complex<double>;

constexpr Index kM = 5;
constexpr Index kN = 4;
constexpr Index kK = 3;
constexpr Index kLd = 7;
constexpr Index kSize = 100;  // of each array
constexpr T kAlpha = {2, -1};
constexpr T kBeta = {-1, 3};

/// It gets three arrays of small whole numbers, and returns any result.
using Use = std::function<T(const Handle&, T* a, T* b, T* c)>;

std::vector<T> outcome(const Use& use, const Handle& handle) {
  std::mt19937 random(0);
  std::vector<T> all(3 * kSize);
  for (T& value : all)
    value = {static_cast<double>(random() % 7) - 3, static_cast<double>(random() % 7) - 3};
  const Tensor there = Tensor::empty({3 * kSize}, DType::c128, handle.device);
  T* const a = static_cast<T*>(there.data());
  set_vector(3 * kSize, sizeof(T), all.data(), 1, a, 1);
  const T result = use(handle, a, a + kSize, a + 2 * kSize);
  get_vector_async(3 * kSize, sizeof(T), a, 1, all.data(), 1, handle.stream);
  if (handle.stream != nullptr) handle.stream->synchronize();
  all.push_back(result);
  return all;
}

void compare(const Handle& handle, const char* name, const Use& use) {
  const std::vector<T> got = outcome(use, handle);
  const std::vector<T> wanted = outcome(use, {.layout = handle.layout});
  for (std::size_t n = 0; n < got.size(); ++n) {
    ASSERT_LE(std::abs(got[n] - wanted[n]), 1e-11 * (1 + std::abs(wanted[n])))
        << name << ", element " << n;
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template
#define USE(...)                                                                      \
  [&]([[maybe_unused]] const Handle& h, [[maybe_unused]] T* a, [[maybe_unused]] T* b, \
      [[maybe_unused]] T* c) -> T { __VA_ARGS__; }
#define COMPARE(routine, ...) compare(handle, #routine, USE(routine<T>(h, __VA_ARGS__); return 0))
#define COMPARE_RESULT(routine, ...) \
  compare(handle, #routine, USE(return static_cast<T>(routine<T>(h, __VA_ARGS__))))
// NOLINTEND(bugprone-macro-parentheses)

TEST(GpuBlas, ProductsAndSumsEqualTheCpus) {
  on_each_device([](Device device) {
    Queue queue({.device = device});
    for (const bool is_second : {false, true}) {
      const bool by_rows = is_second && device.kind == Device::Kind::opencl;
      const Handle handle = {.stream = is_second ? &queue : nullptr,
                             .layout = by_rows ? Layout::row_major : Layout::column_major,
                             .device = device};
      const Op op = is_second ? Op::adjoint : Op::none;
      const Op turn = is_second ? Op::none : Op::transpose;
      const Side side = is_second ? Side::right : Side::left;
      const Fill uplo = is_second ? Fill::upper : Fill::lower;
      const Index inc = is_second ? -2 : 1;
      COMPARE(gemm, op, turn, kM, kN, kK, kAlpha, a, kLd, b, kLd, is_second ? 0 : kBeta, c, kLd);
      COMPARE(gemm_strided_batched, turn, op, kM, kN, kK, kAlpha, a, kLd, 40, b, kLd, 0, kBeta, c,
              kLd, 45, 2);
      COMPARE(gemm_batched, op, turn, kM, kN, kK, kAlpha, std::vector<const T*>{a, b}, kLd,
              std::vector<const T*>{b, a + 1}, kLd, kBeta, {c, c + 50}, kLd);
      COMPARE(symm, side, uplo, kM, kN, kAlpha, a, kLd, b, kLd, kBeta, c, kLd);
      COMPARE(hemm, side, uplo, kM, kN, kAlpha, a, kLd, b, kLd, kBeta, c, kLd);
      COMPARE(syrk, uplo, turn, kN, kK, kAlpha, a, kLd, kBeta, c, kLd);
      COMPARE(herk, uplo, op, kN, kK, 2, a, kLd, 3, c, kLd);
      COMPARE(syr2k, uplo, turn, kN, kK, kAlpha, a, kLd, b, kLd, kBeta, c, kLd);
      COMPARE(her2k, uplo, op, kN, kK, kAlpha, a, kLd, b, kLd, 3, c, kLd);
      COMPARE(herkx, uplo, op, kN, kK, 2, a, kLd, a, kLd, 0, c, kLd);
      COMPARE(trmm, side, uplo, op, is_second ? Diag::unit : Diag::non_unit, kM, kN, kAlpha, a, kLd,
              b, kLd, is_second ? b : c, kLd);
      COMPARE(geam, op, Op::none, kM, kN, kAlpha, a, kLd, kBeta, c, kLd, c, kLd);
      COMPARE(dgmm, side, kM, kN, a, kLd, b, inc, c, kLd);
      COMPARE(gemv, op, kM, kN, kAlpha, a, kLd, b, inc, kBeta, c, 3);
      COMPARE_RESULT(dotu, kM, a, inc, b, 3);
      COMPARE_RESULT(dotc, kM, a, 2, b, inc);
      COMPARE_RESULT(nrm2, kM, a, inc);
      COMPARE_RESULT(asum, kM, a, 2 * inc);
    }
  });
}

TEST(GpuBlas, AnInfinityReachesOnlyTheElementsWhoseSumsHoldIt) {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  on_each_device([](Device device) {
    const auto run = [&](std::vector<double> all, const auto& routine) {
      const Tensor there = Tensor::empty({std::ssize(all)}, DType::f64, device);
      set_vector(there.size(), 8, all.data(), 1, there.data(), 1);
      routine(create(device), static_cast<double*>(there.data()));
      get_vector(there.size(), 8, there.data(), 1, all.data(), 1);
      return std::vector(all.end() - 4, all.end());
    };
    const auto by_triangle = [&](Side side, Diag diag) {
      return run({2, 3, kInfinity, 4, 1, 2, 3, kInfinity}, [&](const Handle& handle, double* a) {
        dtrmm(handle, side, Fill::lower, side == Side::left ? Op::none : Op::transpose, diag, 2, 2,
              1, a, 2, a + 4, 2, a + 4, 2);
      });
    };
    EXPECT_THAT(by_triangle(Side::left, Diag::non_unit), ElementsAre(2, 11, 6, kInfinity));
    EXPECT_THAT(by_triangle(Side::right, Diag::unit), ElementsAre(1, 2, 6, kInfinity));
    const auto add_by_complex_ones = [](const Handle& handle, double* parts) {
      T* const a = reinterpret_cast<T*>(parts);
      zgeam(handle, Op::none, Op::none, 2, 1, 1, a, 2, 1, a + 2, 2, a + 2, 2);
    };
    EXPECT_THAT(run({kInfinity, 1, 2, 3, 4, 5, 6, kInfinity}, add_by_complex_ones),
                ElementsAre(kInfinity, 6, 8, kInfinity));
  });
}

TEST(GpuBlas, TheOtherRoutinesRunOnlyOnCuda) {
  on_each_device([](Device device) {
    const Handle handle = create(device);
    if (device.kind != Device::Kind::cuda) {
      EXPECT_REFUSED(unsupported, "axpy: it does not run on opencl",
                     outcome(USE(axpy<T>(h, kM, 1, a, 1, b, 1); return 0), handle));
      return;
    }
    COMPARE(axpy, kM, kAlpha, a, -1, b, 2);
    COMPARE(rscal, kM, 3, a, 2);
    COMPARE(rot, kM, a, 1, b, 2, 0.6, T(0, 0.8));
    COMPARE(gbmv, Op::none, kM, kN, 1, 2, kAlpha, a, kLd, b, 1, kBeta, c, 1);
    COMPARE(hpr, Fill::upper, kN, 2, a, 1, b);
    COMPARE(trsm, Side::left, Fill::upper, Op::none, Diag::unit, kM, kN, kAlpha, a, kLd, b, kLd);
    compare(handle, "iamax", USE(return static_cast<double>(iamax<T>(h, kSize, a, 1))));
    compare(handle, "rotg",
            USE(T x = 3; T y = 4; double cosine = 0; T sine = 0; rotg<T>(h, &x, &y, &cosine, &sine);
                return sine + cosine));
    compare(handle, "getrs_batched",
            USE(const Tensor integers = Tensor::empty({kN + 1}, DType::i32, h.device);
                int* const pivots = static_cast<int*>(integers.data());
                getrf_batched<T>(h, kN, {a}, kLd, pivots, pivots + kN); getrs_batched<T>(
                    h, Op::none, kN, 2, std::vector<const T*>{a}, kLd, pivots, {b}, kLd);
                geam<T>(h, Op::none, Op::none, kN, kN, 0, c, kLd, 0, c, kLd, a, kLd); return 0));
    EXPECT_REFUSED(unsupported, "32 bits",
                   outcome(USE(scal<T>(h, 1LL << 31, 1, a, 1); return 0), handle));
  });
}

TEST(GpuBlas, BadArgumentsAreRefusedBeforeTheDeviceSeesThem) {
  on_each_device([](Device device) {
    T here = 1;
    EXPECT_REFUSED(invalid_argument, "argument 4 is not in the memory of " + name_of(device),
                   outcome(USE(return dotu<T>(h, 1, a, 1, &here, 1)), create(device)));
    EXPECT_REFUSED(invalid_argument, "argument 4 is not in the memory of " + name_of(device),
                   outcome(USE(return dotu<T>(h, 1, a, 1, nullptr, 1)), create(device)));
    EXPECT_REFUSED(invalid_argument, "gemv: lda is 2",
                   outcome(USE(gemv<T>(h, Op::none, kM, kN, 1, a, 2, b, 1, 0, c, 1); return 0),
                           create(device)));
  });
}

TEST(GpuBlas, AnotherDevicesMemoryIsRefused) {
  on_each_device([](Device device) {
    const Tensor here = Tensor::zeros({1}, DType::c128, device);
    const T* const own = static_cast<const T*>(here.data());
    for (const DeviceList::Entry& other : list_devices().present) {
      if (other.device == device) continue;
      const Tensor there = here.to(other.device);
      EXPECT_REFUSED(invalid_argument, "argument 4 is not in the memory of " + name_of(device),
                     dotu<T>(create(device), 1, own, 1, static_cast<const T*>(there.data()), 1));
    }
  });
}

TEST(GpuBlas, AVectorIsCopiedWithinOneBlockAtAnyIncrements) {
  on_each_device([](Device device) {
    std::array<double, 9> values = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const Tensor block = Tensor::empty({9}, DType::f64, device);
    auto* const there = static_cast<double*>(block.data());
    set_vector(9, 8, values.data(), 1, there, 1);
    set_vector(3, 8, there, 1, there + 4, 2);
    get_vector(9, 8, there, 1, values.data(), 1);
    EXPECT_THAT(values, ElementsAre(1, 2, 3, 4, 1, 6, 2, 8, 3));
  });
}

TEST(GpuBlas, TheCInterfaceTakesScalarsListsAndResultsOnTheDevice) {
  on_each_device([](Device device) {
    esblasHandle_t handle = nullptr;
    esblasStream_t stream = nullptr;
    EXPECT_EQ(esblasCreateOnDevice(&handle, "cuda:99"), ESBLAS_STATUS_NOT_SUPPORTED);
    ASSERT_EQ(esblasCreateOnDevice(&handle, name_of(device).c_str()), ESBLAS_STATUS_SUCCESS);
    ASSERT_EQ(esblasStreamCreateOnDevice(&stream, name_of(device).c_str()), ESBLAS_STATUS_SUCCESS);
    void* memory = nullptr;
    EXPECT_EQ(esblasMalloc(handle, &memory, SIZE_MAX), ESBLAS_STATUS_ALLOC_FAILED);
    ASSERT_EQ(esblasMalloc(handle, &memory, 256), ESBLAS_STATUS_SUCCESS);
    auto* const a = static_cast<double*>(memory);
    double* const c = a + 8;
    double* const scalars = a + 16;
    const auto* const lists = reinterpret_cast<double**>(a + 20);
    const std::array<double, 6> values = {1, 2, -9, 3, 4, -9};
    const std::array<double, 2> factors = {2, 0};
    const std::array pointers = {a, c};
    EXPECT_EQ(esblasSetMatrix(2, 2, 8, values.data(), 3, a, 4), ESBLAS_STATUS_SUCCESS);
    EXPECT_EQ(esblasSetVector(2, 8, factors.data(), 1, scalars, 1), ESBLAS_STATUS_SUCCESS);
    EXPECT_EQ(esblasSetVector(2, 8, pointers.data(), 1, a + 20, 1), ESBLAS_STATUS_SUCCESS);

    esblasSetStream(handle, stream);
    esblasSetPointerMode(handle, ESBLAS_POINTER_MODE_DEVICE);
    EXPECT_EQ(esblasDgemmBatched(handle, ESBLAS_OP_N, ESBLAS_OP_N, 2, 2, 2, scalars, lists, 4,
                                 lists, 4, scalars + 1, lists + 1, 2, 1),
              ESBLAS_STATUS_SUCCESS);
    EXPECT_EQ(esblasDdot(handle, 4, c, 1, c, 1, c + 4), ESBLAS_STATUS_SUCCESS);
    EXPECT_EQ(esblasStreamSynchronize(stream), ESBLAS_STATUS_SUCCESS) << esblasGetLastError();
    std::array<double, 9> got = {};
    EXPECT_EQ(esblasGetVector(5, 8, c, 1, got.data(), 2), ESBLAS_STATUS_SUCCESS);
    EXPECT_THAT(got, ElementsAre(14, 0, 20, 0, 30, 0, 44, 0, 3432));
    EXPECT_EQ(esblasDswap(handle, 2, a, 1, c, 1), device.kind == Device::Kind::cuda
                                                      ? ESBLAS_STATUS_SUCCESS
                                                      : ESBLAS_STATUS_NOT_SUPPORTED);
    EXPECT_EQ(esblasFree(handle, c), ESBLAS_STATUS_INVALID_VALUE);
    EXPECT_EQ(esblasFree(handle, memory), ESBLAS_STATUS_SUCCESS);
    EXPECT_EQ(esblasStreamDestroy(stream), ESBLAS_STATUS_SUCCESS);
    esblasDestroy(handle);
  });
}

}  // namespace
}  // namespace einsmith::blas
