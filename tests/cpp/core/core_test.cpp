#include <einsmith/tensor.h>
#include <gtest/gtest.h>

#include <array>
#include <complex>
#include <random>
#include <set>
#include <vector>

#include "core/casting.h"
#include "core/refusal.h"
#include "core/strides.h"

namespace einsmith {
namespace {

using enum DType;

TEST(Dims, KeepsItsValuesPastTheLocalOnes) {
  Dims dims;
  std::vector<std::int64_t> expected;
  for (int n = 0; n < 20; ++n) {
    dims.push_back(n * n);
    expected.push_back(n * n);
    const Dims copy = dims;
    EXPECT_EQ(std::vector(copy.begin(), copy.end()), expected);
  }
}

TEST(Casting, FollowsNumPy) {
  // `numpy.can_cast` from a row's type to a column's: s is safe, and k is of the same kind.
  constexpr std::array kTable = {
      "sssssssssssss",  // bool
      ".ssss....ssss",  // int8
      ".ksss....ssss",  // int16
      ".kkss....ksks",  // int32
      ".kkks....ksks",  // int64
      ".ksssssssssss",  // uint8
      ".kkssksssssss",  // uint16
      ".kkkskkssksks",  // uint32
      ".kkkkkkksksks",  // uint64
      ".........ssss",  // float32
      ".........ksks",  // float64
      "...........ss",  // complex64
      "...........ks",  // complex128
  };
  for (std::size_t row = 0; row < kTable.size(); ++row) {
    for (std::size_t column = 0; column < kTable.size(); ++column) {
      const auto from = static_cast<DType>(row);
      const auto to = static_cast<DType>(column);
      SCOPED_TRACE(std::string(name_of(from)).append(" to ").append(name_of(to)));
      EXPECT_EQ(core::can_cast(from, to, Casting::no), row == column);
      EXPECT_EQ(core::can_cast(from, to, Casting::equiv), row == column);
      EXPECT_EQ(core::can_cast(from, to, Casting::safe), kTable[row][column] == 's');
      EXPECT_EQ(core::can_cast(from, to, Casting::same_kind), kTable[row][column] != '.');
      EXPECT_TRUE(core::can_cast(from, to, Casting::unsafe));
    }
  }
}

TEST(Casting, PromotesAsNumPy) {
  EXPECT_EQ(core::promote(std::array{boolean, boolean}), boolean);
  EXPECT_EQ(core::promote(std::array{i8, u8}), i16);
  EXPECT_EQ(core::promote(std::array{u32, i8}), i64);
  EXPECT_EQ(core::promote(std::array{i64, u64}), f64);
  EXPECT_EQ(core::promote(std::array{i16, f32}), f32);
  EXPECT_EQ(core::promote(std::array{i32, f32}), f64);
  EXPECT_EQ(core::promote(std::array{u32, c64}), c128);
  EXPECT_EQ(core::promote(std::array{f64, c64}), c128);
  EXPECT_EQ(core::promote(std::array{i16, u16, f32}), f32);
}

TEST(Tensor, BorrowsMemoryWithStridesOfAnySign) {
  std::array values = {0, 1, 2, 3, 4, 5};
  EXPECT_EQ(Tensor::borrow(values.data(), {2, 3}).at<int>({1, 0}), 3);
  const Tensor mirrored = Tensor::borrow(&values[5], {2, 3, 4}, {-1, -2, 0});
  EXPECT_EQ(mirrored.size(), 24);
  EXPECT_EQ(&mirrored.at<int>({1, 1, 3}), &values[2]);
}

TEST(Tensor, ViewsKeepTheOwnerAndTheFlags) {
  std::optional<Tensor> source = Tensor::zeros({2, 3}, c64);
  source->set_conjugated(true);
  source->set_negated(true);
  source->set_read_only(true);
  const std::weak_ptr<void> memory = source->owner();
  std::optional<Tensor> view = source->view({3}, {2});
  source.reset();
  EXPECT_TRUE(view->conjugated() && view->negated() && view->read_only());
  EXPECT_EQ(view->at<const std::complex<float>>({2}), 0.0F);
  EXPECT_FALSE(memory.expired());
  view.reset();
  EXPECT_TRUE(memory.expired());
}

TEST(Tensor, RefusesImpossibleLayouts) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 61;
  EXPECT_EQ(Tensor::empty(std::vector<std::int64_t>(64, 1), f32).rank(), 64);
  EXPECT_REFUSED(limit, "65 axes; the limit is 64",
                 Tensor::empty(std::vector<std::int64_t>(65, 1), f32));
  EXPECT_REFUSED(shape, "(2, -3) has a negative size", Tensor::empty({2, -3}, f32));
  EXPECT_REFUSED(out_of_memory, "address space", Tensor::empty({kHuge, kHuge}, f32));
  EXPECT_REFUSED(out_of_memory, "2305843009213693952 bytes", Tensor::empty({kHuge}, u8));
  EXPECT_REFUSED(shape, "(1,) do not fit shape (2, 3)", Tensor::placeholder({2, 3}, f32, {1}));
  EXPECT_REFUSED(shape, "address space", Tensor::placeholder({3}, f32, {-kHuge}));
  EXPECT_REFUSED(dtype, "no dtype number 99", Tensor::empty({2}, static_cast<DType>(99)));
  EXPECT_REFUSED(dtype, "cannot negate bool", Tensor::empty({2}, boolean).set_negated(true));
  EXPECT_REFUSED(shape, "1 name for shape", Tensor::empty({2, 2}, f32).set_axis_names({"row"}));
}

TEST(Tensor, ChecksEachAccess) {
  const std::array values = {1.0, 2.0};
  const Tensor tensor = Tensor::borrow(values.data(), {2});
  EXPECT_EQ(tensor.at<const double>({1}), 2);
  EXPECT_REFUSED(invalid_argument, "read-only", tensor.at<double>({1}));
  EXPECT_REFUSED(dtype, "float64, not float32", tensor.at<const float>({1}));
  EXPECT_REFUSED(shape, "(2,) is outside", tensor.at<const double>({2}));
  EXPECT_REFUSED(shape, "(-1,) is outside", tensor.at<const double>({-1}));
  EXPECT_REFUSED(shape, "(0, 0) is outside", tensor.at<const double>({0, 0}));
  EXPECT_REFUSED(invalid_argument, "no memory", Tensor::placeholder({2}, f64).at<double>({0}));
}

TEST(Strides, OverlapIsJudgedByTheByte) {
  std::array<std::byte, 64> bytes{};
  const Tensor middle = Tensor::borrow(&bytes[24], f64, {2}, {-1});  // bytes 16 to 31
  for (int start = 0; start < 60; ++start) {
    const Tensor other = Tensor::borrow(&bytes[start], f32, {});
    EXPECT_EQ(core::may_overlap(middle, other), start > 12 && start < 32) << start;
  }
  EXPECT_FALSE(core::may_overlap(middle, Tensor::borrow(&bytes[24], f64, {0})));
}

TEST(Strides, SelfOverlapAgreesWithCountingOffsets) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<std::int64_t>(random() % end); };
  for (int trial = 0; trial < 3000; ++trial) {
    const Dims shape = {below(5), below(4) + 1, below(4) + 1};
    const Dims strides = {below(25) - 12, below(13) - 6, below(9) - 4};
    const std::int64_t size = shape[0] * shape[1] * shape[2];
    std::set<std::int64_t> offsets;
    for (std::int64_t n = 0; n < size; ++n) {
      offsets.insert(n % shape[0] * strides[0] + n / shape[0] % shape[1] * strides[1] +
                     n / shape[0] / shape[1] * strides[2]);
    }
    ASSERT_EQ(core::overlaps_itself(shape, strides), std::ssize(offsets) < size) << trial;
  }
}

}  // namespace
}  // namespace einsmith
