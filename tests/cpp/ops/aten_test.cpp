// What only C++ can reach. tests/python compares each operator with PyTorch.

#include <einsmith/error.h>
#include <einsmith/ops.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <random>

#include "ops/values.h"

namespace einsmith::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

Tensor counting(const Dims& shape) {
  Tensor x = Tensor::empty(shape, DType::f32);
  std::iota(static_cast<float*>(x.data()), static_cast<float*>(x.data()) + x.size(), 0);
  return x;
}

TEST(Aten, TheManualsExample) {
  const Tensor x = counting({2, 2, 3});
  Tensor out = Tensor::empty({0}, DType::f64);
  const Tensor variance = ops::var(x, {.dim = {0, 2}, .correction = 2, .keepdim = true});
  ops::sub(x, 1, /*alpha=*/2, &out);
  EXPECT_EQ(variance.shape(), (Dims{1, 2, 1}));
  EXPECT_THAT(values_of<float>(variance), ElementsAre(14.5, 14.5));
  EXPECT_EQ(out.shape(), x.shape());
  EXPECT_EQ(out.at<double>({1, 1, 2}), 9);
}

TEST(Aten, OutKeepsItsMemoryUnlessItsShapeDiffers) {
  Tensor out = Tensor::zeros({3}, DType::f32);
  const Tensor before = out;
  EXPECT_EQ(ops::sub(counting({3}), 1, 1, &out).data(), before.data());
  EXPECT_THROW(ops::sub(counting({4}), counting({2}), 1, &out), Error);
  EXPECT_EQ(out.data(), before.data());
  ops::sub(counting({4}), 5, 1, &out);
  EXPECT_THAT(values_of<float>(out), ElementsAre(-5, -4, -3, -2));
  EXPECT_THAT(values_of<float>(before), ElementsAre(-1, 0, 1));
}

TEST(Aten, NamesFollowTheAxes) {
  Tensor x = counting({2, 3});
  x.set_axis_names({"row", "column"});
  const Tensor norms = ops::norm(x, {.p = 1, .dim = {"row"}});
  EXPECT_THAT(norms.axis_names(), ElementsAre("column"));
  EXPECT_THAT(values_of<float>(norms), ElementsAre(3, 5, 7));
}

TEST(Aten, TensorsWithoutMemoryAreRefused) {
  const Tensor x = Tensor::placeholder({2, 2}, DType::f32);
  EXPECT_THROW(ops::clone(x), Error);
  EXPECT_THROW(ops::zero_(x), Error);
  EXPECT_THROW(ops::var(x), Error);
  EXPECT_THROW(ops::unique(x), Error);
  EXPECT_THROW(ops::where(x), Error);
  EXPECT_THROW(ops::nuclear_norm(x), Error);
}

TEST(Aten, UnalignedInput) {
  const std::vector<double> values = {4, -3, 4};
  std::vector<std::byte> bytes(1 + sizeof(double) * values.size());
  std::memcpy(&bytes[1], values.data(), bytes.size() - 1);
  const Tensor x = Tensor::borrow(&bytes[1], DType::f64, {3});
  EXPECT_THAT(values_of<double>(ops::unique(x).values), ElementsAre(-3, 4));
  EXPECT_EQ(ops::norm(x).at<double>({}), std::sqrt(41));
}

TEST(Aten, NuclearNormAndFrexp) {
  // The singular values of this matrix are sqrt(45) and sqrt(5).
  const Tensor x = tensor_of<float>({3, 0, 4, 5}, {2, 2});
  EXPECT_THAT(ops::nuclear_norm(x).at<float>({}), FloatEq(4 * std::sqrt(5.0F)));
  const auto [mantissa, exponent] = ops::frexp(x);
  EXPECT_THAT(values_of<float>(mantissa), ElementsAre(0.75, 0, 0.5, 0.625));
  EXPECT_THAT(values_of<int>(exponent), ElementsAre(2, 0, 3, 3));
}

TEST(Aten, UniqueEqualsAMap) {
  std::mt19937_64 bits(0);
  for (const int count : {1, 63, 64, 65, 70'001}) {
    for (const std::uint64_t distinct : {5, 3000, 1'000'000}) {
      for (const std::uint64_t spread : {std::uint64_t{1}, std::uint64_t{0x9e3779b97f4a7c15}}) {
        std::vector<std::int64_t> x(count);
        std::map<std::int64_t, std::int64_t> tally;
        for (std::int64_t& one : x)
          ++tally[one = static_cast<std::int64_t>(bits() % distinct * spread)];
        const ops::Unique found = ops::unique(tensor_of(x), {true, true});
        const auto values = values_of<std::int64_t>(found.values);
        const auto counts = values_of<std::int64_t>(found.counts);
        const auto inverse = values_of<std::int64_t>(found.inverse);
        ASSERT_EQ(values.size(), tally.size());
        auto wanted = tally.begin();
        for (std::size_t n = 0; n < values.size(); ++n, ++wanted) {
          ASSERT_EQ(values[n], wanted->first);
          ASSERT_EQ(counts[n], wanted->second);
        }
        for (int n = 0; n < count; ++n) ASSERT_EQ(values.at(inverse[n]), x[n]);
      }
    }
  }
}

TEST(Aten, BlockedWeightsConvertBack) {
  const Tensor weight = counting({38, 21, 2, 3});
  for (const int groups : {1, 2, 38}) {
    const ops::BlockedWeight blocked =
        ops::mkldnn_reorder_conv2d_weight(weight, {.groups = groups});
    EXPECT_EQ(blocked.blocks().rank(), 8);
    EXPECT_EQ(values_of<float>(blocked.to_dense()), values_of<float>(weight));
  }
}

}  // namespace
}  // namespace einsmith::testing
