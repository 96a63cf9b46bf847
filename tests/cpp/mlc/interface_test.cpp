#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "mlc/support.h"

namespace mlc::testing {
namespace {

constexpr const char* kProduct = "[0,1],[1,2]->[0,2]";

TEST(Tensor, OwnsZerosOrBorrows) {
  const Tensor owner = Shape{3, 4, 5};
  EXPECT_TRUE(owner.ownsData);
  EXPECT_EQ(owner.strides, (Shape{20, 5, 1}));
  EXPECT_EQ(values(owner), Values(60, 0));
  EXPECT_EQ(Tensor(Shape{}).size(), 1U);
  EXPECT_THROW(Tensor({uint64_t{1} << 32, uint64_t{1} << 32}), std::bad_alloc);

  const Tensor borrower(owner.data, {60});
  EXPECT_FALSE(borrower.ownsData);
  EXPECT_EQ(Tensor(borrower).data, owner.data);
}

TEST(Tensor, KeepsItsBufferWhenMovedOrReshaped) {
  Tensor first = sample({6});
  const float* buffer = first.data;
  Tensor second = std::move(first);
  second = Tensor(second.data, {2, 3});
  EXPECT_EQ(second.data, buffer);
  EXPECT_TRUE(second.ownsData);
  EXPECT_EQ(values(second), values(sample({6})));
}

TEST(Tensor, AViewTakesOverFromItsOwner) {
  Tensor owner = sample({6});
  Tensor view(owner.data, {2, 3});
  view = std::move(owner);
  ASSERT_TRUE(view.ownsData);
  EXPECT_EQ(values(view), values(sample({6})));
}

TEST(Tensor, TextForm) {
  Tensor tensor({2, 2, 1});
  fill_counting_up(tensor, 1, 1);
  EXPECT_EQ(tensor.to_string(),
            "tensor(\n[[[1.000000],\n  [2.000000]],\n [[3.000000],\n  [4.000000]]])");
  Tensor transposed(tensor.data, {2, 2});
  transposed.strides = {1, 2};
  EXPECT_EQ(transposed.to_string("t"), "t(\n[[1.000000, 3.000000],\n [2.000000, 4.000000]])");
  EXPECT_EQ(Tensor(nullptr, {2, 2}).to_string("x"), "x(\n[[-, -],\n [-, -]])");
  EXPECT_EQ(Tensor(Shape{}).to_string(), "tensor(\n[])");
}

TEST(Fill, GoesByTheFlatIndex) {
  Tensor tensor({2, 2});
  fill_number(tensor, 7);
  EXPECT_EQ(values(tensor), Values(4, 7));
  fill_counting_down(tensor, 1, 0.5);
  EXPECT_EQ(values(tensor), (Values{1, 0.5, 0, -0.5}));
  fill_lambda(tensor, [](const Tensor& t, size_t i) { return static_cast<float>(t.size() * i); });
  EXPECT_EQ(values(tensor), (Values{0, 4, 8, 12}));
  // A running sum would never leave 2^24.
  fill_counting_up(tensor, 16777216, 1);
  EXPECT_EQ(tensor.data[2], 16777218);

  Tensor scalar(Shape{});
  fill_number(scalar, 7);
  EXPECT_EQ(values(scalar), Values{0});
}

TEST(Fill, RandomDividesTheSecondDrawByTheFirst) {
  Tensor tensor({50});
  std::srand(1);
  fill_random(tensor);
  std::srand(1);
  for (const float value : values(tensor)) {
    const auto denominator = static_cast<float>(std::rand());
    EXPECT_EQ(value, static_cast<float>(std::rand()) / denominator);
  }
}

TEST(Unary, ReluKeepsANan) {
  Values data(40, -1);
  data[3] = NAN;
  Tensor tensor(data.data(), {40});
  EXPECT_SUCCESS(unary_relu(tensor, tensor));
  EXPECT_TRUE(std::isnan(data[3]));
  EXPECT_EQ(std::ranges::count(data, 0), 39);
}

TEST(Gemm, IsColumnMajorAndAdds) {
  Tensor a({5, 3});
  Tensor b({2, 5});
  Tensor out({2, 3});
  fill_counting_up(a, 0, 1);
  fill_counting_up(b, 0, 1);
  EXPECT_SUCCESS(gemm(a, b, out));
  EXPECT_EQ(values(out), (Values{90, 100, 110, 240, 275, 310}));
  EXPECT_SUCCESS(gemm(a, b, out));
  EXPECT_EQ(values(out), (Values{180, 200, 220, 480, 550, 620}));
}

TEST(Einsum, AContractionAtTheRootAdds) {
  Tensor a = sample({2, 3});
  Tensor b = sample({4, 2}, 1);
  Tensor c = sample({3, 5}, 2);
  Tensor out = sample({4, 5}, 3);
  const Values expected = plus_product({out, "23"}, {{a, "01"}, {b, "20"}, {c, "13"}});
  EXPECT_SUCCESS(
      einsum(std::vector{&a, &b, &c}, out, "[ [[0, 10]->[10,0]], [2,0] ->[2,10]],[10,3]->[2,3]"));
  EXPECT_EQ(values(out), expected);
}

TEST(Einsum, APermutationAtTheRootOverwrites) {
  const Tensor a = sample({2, 3});
  const Tensor b = sample({3, 4}, 1);
  Tensor out = sample({4, 2}, 2);
  EXPECT_SUCCESS(einsum({a, b}, out, "[[0,1],[1,2]->[0,2]]->[2,0]"));
  EXPECT_EQ(values(out), plus_product({Tensor({4, 2}), "20"}, {{a, "01"}, {b, "12"}}));
}

TEST(Einsum, AnEmptySumAddsNothing) {
  Tensor out = sample({2, 4});
  EXPECT_SUCCESS(contraction(Tensor({2, 0}), Tensor({0, 4}), out, kProduct));
  EXPECT_EQ(values(out), values(sample({2, 4})));
}

TEST(Contraction, EveryPairOfTouches) {
  const auto touch = [](UnaryType type, float x) {
    return type == UnaryType::Zero || (type == UnaryType::ReLU && x < 0) ? 0 : x;
  };
  const Tensor a = sample({5, 3});
  const Tensor b = sample({3, 7}, 1);
  for (int64_t pair = 0; pair < 16; ++pair) {
    const UnaryType first{pair / 4};
    const UnaryType last{pair % 4};
    Tensor out = sample({5, 7}, 2);
    Tensor touched = out;
    fill_lambda(touched, [&](const Tensor& t, size_t i) { return touch(first, t.data[i]); });
    Values expected = plus_product({touched, "02"}, {{a, "01"}, {b, "12"}});
    for (float& value : expected) value = touch(last, value);
    if (first == UnaryType::Zero) out.data[0] = NAN;
    EXPECT_SUCCESS(contraction(a, b, out, kProduct, first, last));
    EXPECT_EQ(values(out), expected) << pair;
  }
}

TEST(Overlap, TheOutputGetsWhatASeparateOneWould) {
  const Tensor a = sample({3, 4});
  for (const UnaryType first : {UnaryType::None, UnaryType::Zero}) {
    const Tensor b = sample({4, 5}, 1);
    Tensor out(b.data + 1, {3, 5});
    const Values expected = plus_product({first == UnaryType::Zero ? Tensor({3, 5}) : out, "02"},
                                         {{a, "01"}, {b, "12"}});
    EXPECT_SUCCESS(contraction(a, b, out, kProduct, first, UnaryType::None));
    EXPECT_EQ(values(out), expected);
  }

  Values data{1, -2, 3, 4, 5};
  Tensor square(data.data(), {2, 2});
  EXPECT_SUCCESS(EinsumOperation({square}, square, "[0,1]->[1,0]").execute({square}, square));
  EXPECT_EQ(data, (Values{1, 3, -2, 4, 5}));
  Tensor shifted(data.data() + 1, {2, 2});
  EXPECT_SUCCESS(unary_relu(square, shifted));
  EXPECT_EQ(data, (Values{1, 1, 3, 0, 4}));
}

TEST(Operation, KeepsAddingOnAnyTensorsOfItsShapes) {
  const std::unique_ptr<TensorOperation> operation(
      einsum_operation({{2, 3}, {3, 4}}, {2, 4}, kProduct));
  EXPECT_SUCCESS(operation->getSetupError());
  Tensor out({2, 4});
  for (std::size_t seed = 0; seed < 3; ++seed) {
    const Tensor a = sample({2, 3}, seed);
    const Tensor b = sample({3, 4}, seed + 1);
    const Values expected = plus_product({out, "02"}, {{a, "01"}, {b, "12"}});
    EXPECT_SUCCESS(operation->execute({a, b}, out));
    EXPECT_EQ(values(out), expected);
  }
}

TEST(Operation, TakesVectorsOfTensorsOrPointers) {
  std::vector<Tensor> inputs{sample({2, 3}), sample({3, 4}, 1)};
  Tensor out({2, 4});
  const Values expected = plus_product({out, "02"}, {{inputs[0], "01"}, {inputs[1], "12"}});
  EinsumOperation operation({inputs[0], inputs[1]}, out, kProduct);
  EXPECT_SUCCESS(operation.hasSameDimensions(inputs, out));
  EXPECT_CODE(102, "output", operation.hasSameDimensions(inputs, inputs[0]));
  EXPECT_SUCCESS(operation.execute(std::vector{&inputs[0], &inputs[1]}, out));
  EXPECT_EQ(values(out), expected);
}

}  // namespace
}  // namespace mlc::testing
